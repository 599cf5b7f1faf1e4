use std::io::{Read, Write};

use flate2::{Compression, write::GzEncoder};
use forge_context::Settings;
use forge_models::Catalog;
use forge_replay::{Player, RECORDING_MODEL, Reading, Summary};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{EXAMPLE, claude::Session, codex::Rollout, jsonl, pi, replay, replay_with};

fn read(bytes: &[u8]) -> (Summary, Reading) {
    let (summary, mut readings) = replay_with(&Settings::default(), &[bytes]);
    (summary, readings.remove(0))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_transcript_reads_the_same_however_it_was_saved() {
    let variants: [(&str, Vec<u8>); 8] = [
        ("byte-order mark", format!("\u{feff}{EXAMPLE}").into()),
        ("CRLF", EXAMPLE.replace('\n', "\r\n").into()),
        ("stray spaces and blank lines", EXAMPLE.replace('\n', " \t\n\n  ").into()),
        ("no last line end", EXAMPLE.trim_end().into()),
        (
            "letter case",
            EXAMPLE.replace(":\"assistant\"", ":\"Assistant \"").replace("\"tool_result\"", "\"TOOL_RESULT\"").into(),
        ),
        ("UTF-16", format!("\u{feff}{EXAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gzip", gzip(EXAMPLE)),
        ("zstd", zstd::encode_all(EXAMPLE.as_bytes(), 1).unwrap()),
    ];
    let clean = replay(&[EXAMPLE]);
    for (name, bytes) in variants {
        assert_eq!(read(&bytes).0, clean, "{name}");
    }
}

#[test]
fn a_damaged_line_is_counted_and_the_history_goes_on_past_it() {
    let mut lines: Vec<_> = EXAMPLE.lines().collect();
    lines[11] = &lines[11][..60];
    let ((summary, reading), clean) = (read(lines.join("\n").as_bytes()), replay(&[EXAMPLE]));
    assert_eq!((reading.damaged_lines, reading.first_damage.as_deref()), (1, Some("line 12: it is cut short")));
    assert_eq!(summary.totals.calls, clean.totals.calls - 1);
    assert!(summary.totals.saved().unwrap() > clean.totals.saved().unwrap().times(0.8));
}

#[test]
fn a_misspelt_type_is_damage_and_a_new_kind_of_line_is_not() {
    let misspelt = EXAMPLE.replacen(r#""type":"assistant""#, r#""type":"assistent""#, 1);
    let (_, reading) = read(format!("{misspelt}{}", json!({"type": "brand-new", "uuid": "x"})).as_bytes());
    assert_eq!(reading.damaged_lines, 1);
}

#[test]
fn a_cut_archive_gives_what_it_holds_and_says_so() {
    let bytes = gzip(EXAMPLE);
    let (summary, reading) = read(&bytes[..bytes.len() / 2]);
    assert!(summary.totals.calls > 0 && reading.error.is_some());
}

#[test]
fn half_a_surrogate_pair_is_no_damage() {
    assert_eq!(replay(&[&EXAMPLE.replace("PASSED", "\\ud83d")]).totals.usage, replay(&[EXAMPLE]).totals.usage);
}

#[test]
fn deep_nesting_an_endless_line_and_an_impossible_count_cost_only_their_own_lines() {
    let deep = format!("{}{}", r#"[{"type":"tool_result","content":"#.repeat(50_000), "}]".repeat(50_000));
    let history = format!("{}{}", r#"{"replacement_history":["#.repeat(50_000), "]}".repeat(50_000));
    let bad = [
        format!(r#"{{"type":"user","message":{{"content":{deep}}}}}"#),
        format!(r#"{{"type":"compacted","payload":{history}}}"#),
        json!({"type": "assistant", "message": {"usage": {"input_tokens": u64::MAX}}}).to_string(),
    ];
    let text = format!("\n{}\n{EXAMPLE}", bad.join("\n"));
    let (settings, catalog, mut calls) = (Settings::default(), Catalog::default(), 0);
    let input = std::io::repeat(b'x').take(70 << 20).chain(text.as_bytes());
    let reading = Player::new(&settings, &catalog, RECORDING_MODEL, Default::default()).play(input, |_| {
        calls += 1;
        std::ops::ControlFlow::Continue(())
    });
    assert_eq!((reading.damaged_lines, calls), (4, replay(&[EXAMPLE]).totals.calls));
}

fn one_of_each() -> [Vec<Value>; 3] {
    let (mut claude, mut codex) = (Session::new("claude-opus-5-6"), Rollout::new());
    claude.reads(0..10);
    claude.pause(20);
    claude.chat(3);
    (0..11).for_each(|_| codex.step("shell", false));
    [claude.lines, codex.lines, pi::session(&["read"; 11])]
}

#[test]
fn files_joined_into_one_give_the_same_totals() {
    let files = one_of_each().map(|lines| jsonl(&lines));
    assert_eq!(replay(&[&files.concat()]).totals, replay(&files.each_ref().map(String::as_str)).totals);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn lines_in_any_order_give_parts_that_add_up(moves in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index, bool)>(), 1..40)) {
        let mut lines = one_of_each().concat();
        for (from, to, copy) in moves {
            let line = if copy { from.get(&lines).clone() } else { lines.remove(from.index(lines.len())) };
            lines.insert(to.index(lines.len()), line);
        }
        let Summary { totals, breakdown: parts, conversations, .. } = replay(&[&jsonl(&lines)]);
        prop_assert_eq!(Some(parts.total()), totals.cost());
        prop_assert_eq!(conversations.iter().map(|each| each.totals.calls).sum::<u64>(), totals.calls);
    }
}
