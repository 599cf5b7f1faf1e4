//! Made-up transcripts, played through the real policy.

mod bookmark;
mod claude;
mod codex;
mod damage;
mod levers;
mod once;
mod opencode;
mod pi;
mod saving;
mod unused;

use std::ops::ControlFlow;

use forge_context::Settings;
use forge_models::{Catalog, Usage};
use forge_replay::{Allowed, Player, RECORDING_MODEL, Reading, Summary, Tally};
use jiff::{Timestamp, tz::TimeZone};
use serde_json::Value;

const EXAMPLE: &str = include_str!("../../../../examples/transcripts/made-up-session.jsonl");

fn time(seconds: i64) -> String {
    Timestamp::from_second(1_780_000_000 + seconds).unwrap().to_string()
}

fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn replay_with(settings: &Settings, files: &[&[u8]]) -> (Summary, Vec<Reading>) {
    let settings = Settings { compact_by_price: false, keep_alive: false, ..settings.clone() };
    replay_allowing(Allowed { login: None, gateway: true }, &settings, files)
}

fn replay_allowing(allowed: Allowed, settings: &Settings, files: &[&[u8]]) -> (Summary, Vec<Reading>) {
    let (catalog, mut tally) = (Catalog::default(), Tally::new(TimeZone::UTC, None));
    let mut player = Player::new(settings, &catalog, RECORDING_MODEL, allowed);
    let readings = files.iter().enumerate().map(|(number, file)| {
        player.play(*file, |call| {
            tally.add(number, &call);
            ControlFlow::Continue(())
        })
    });
    let readings = readings.collect();
    (tally.finish(), readings)
}

/// Replays files that must be undamaged.
fn replay(files: &[&str]) -> Summary {
    let files: Vec<_> = files.iter().map(|file| file.as_bytes()).collect();
    let (summary, readings) = replay_with(&Settings::default(), &files);
    assert!(readings.iter().all(|reading| reading.damaged_lines == 0), "{readings:?}");
    summary
}

/// Input, cache reads, short writes, long writes and output.
fn buckets(usage: Usage) -> [u64; 5] {
    [usage.input, usage.cache_read, usage.cache_write_short, usage.cache_write_long, usage.output]
        .map(|tokens| tokens.0)
}

/// About 9,000 characters that share no line or name with those of another `number`.
fn listing(number: usize) -> String {
    (0..200).map(|line| format!("let value_{number}_{line} = compute(input, {line}, true);\n")).collect()
}
