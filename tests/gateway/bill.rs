//! Random calls, crashes and jumps of the clock, against a provider that keeps its own bill.

use std::sync::{Arc, Mutex};
use std::thread;

use forge_testkit::{Output, Sandbox};
use serde_json::json;

use crate::ceilings::repository;
use crate::{Rig, client, mock, talk};

const CEILING: f64 = 6.0;
const MOST_OUTPUT: u64 = 20_000;
const USD_PER_TOKEN: f64 = 15e-6;

/// Seeded, so that a failure repeats.
struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % sides
    }
}

/// Starts the daemon with its clock this many days off. Without `faketime` only its time zone can move the date.
fn start_at(forge: &Sandbox, days: i64) {
    let mut command = forge.command(&["status"]);
    match forge.program("faketime").args(["-f", "+0", "printenv", "LD_PRELOAD"]).output() {
        Ok(found) => {
            command
                .env("LD_PRELOAD", String::from_utf8_lossy(&found.stdout).trim())
                .env("FAKETIME", format!("{days:+}d"));
            command.envs(["DONT_FAKE_MONOTONIC", "NO_FAKE_STAT", "FAKETIME_DISABLE_SHM"].map(|switch| (switch, "1")))
        }
        Err(_) => command.env("TZ", if days < 0 { "AAA+12" } else { "AAA-14" }),
    };
    Output::of(&mut command, b"").ok();
}

#[test]
fn the_ledger_equals_the_bill_and_the_ceiling_is_passed_by_one_call_at_most() {
    for seed in [1, 2, 3] {
        let bill = Arc::new(Mutex::new(0.0));
        let kept = Arc::clone(&bill);
        let rig = Rig::with(move |request, out| match request.json()["temperature"].as_u64().unwrap() {
            0 => out.error(529, "Overloaded"),
            output => {
                *kept.lock().unwrap() += output as f64 * USD_PER_TOKEN;
                let reply =
                    talk::with(mock::reply(request), "usage", json!({"input_tokens": 0, "output_tokens": output}));
                out.whole(200, "content-type: application/json\r\n", reply.to_string());
            }
        });
        let (forge, mut dice) = (&rig.forge, Dice(seed));
        forge.user_preferences(&format!("budget_ceiling: {CEILING}"));
        let urls = [rig.url.clone(), rig.open(&["-C", &repository(forge, "blog")])].map(|url| url + "/v1/messages");
        for round in 0..12 {
            thread::scope(|scope| {
                for _ in 0..2 + dice.roll(12) {
                    // The provider takes the size of its reply from here.
                    let request =
                        talk::with(talk::hello(), "temperature", dice.roll(5).min(1) * dice.roll(MOST_OUTPUT));
                    let (request, url) = (talk::with(request, "max_tokens", MOST_OUTPUT), &urls[dice.roll(2) as usize]);
                    scope.spawn(move || client::try_post(url, &[], &request).unwrap());
                }
            });
            if dice.roll(2) == 0 {
                forge.kill();
                start_at(forge, dice.roll(801) as i64 - 400);
            }
            let billed = *bill.lock().unwrap();
            let (report, budget) = (forge.json(&["report", "--all"]), forge.json(&["budget"]));
            for booked in [&report["total"]["cost_usd"], &budget["others"][0]["spent_usd"]] {
                assert!(
                    (booked.as_f64().unwrap() - billed).abs() < 0.005,
                    "seed {seed}, round {round}: {booked} for {billed}"
                );
            }
            assert!(billed <= CEILING + MOST_OUTPUT as f64 * USD_PER_TOKEN, "seed {seed}, round {round}: {billed}");
        }
        assert!(*bill.lock().unwrap() > CEILING - 0.5, "seed {seed} never came near the ceiling");
    }
}
