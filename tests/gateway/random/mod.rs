//! Random calls, crashes and jumps of the clock, against a provider that keeps its own bill.

mod provider;

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use forge_testkit::{Output, Sandbox, eventually};
use serde_json::{Value, json};

use self::provider::{APIS, Bill, Dice, MOST_OUTPUT};
use crate::ceilings::repository;
use crate::{Rig, client};

/// Of both projects together, of the first, and of the second in one day.
const CEILINGS: [f64; 3] = [9.0, 5.0, 1.5];
const ROUNDS: usize = 14;
/// Many times what the daemon takes to write down a call that is under way.
const WRITTEN_DOWN: Duration = Duration::from_millis(750);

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

/// A call in any API, whole or streamed, with or without a limit. It returns whether the gateway refused it.
fn random_call<'a>(dice: &mut Dice, urls: &'a [String; 2], stalls: bool) -> impl FnOnce() -> bool + use<'a> {
    let (api, project, seed) = (&APIS[dice.roll(APIS.len() as u64) as usize], dice.roll(2), dice.roll(u64::MAX));
    let text =
        format!("Sum up order {seed}. {}", "Two lines of the cart cost five each. ".repeat(dice.roll(400) as usize));
    let mut request = json!({"model": api.model, "stream": dice.roll(2) == 0});
    request[api.history] = json!([match api.history {
        "contents" => json!({"role": "user", "parts": [{"text": text}]}),
        _ => json!({"role": "user", "content": text}),
    }]);
    if dice.roll(2) == 0 {
        request["max_tokens"] = MOST_OUTPUT.into();
    }
    if dice.roll(4) == 0 && !stalls {
        (request["speed"], request["service_tier"]) = ("fast".into(), "priority".into());
    }
    move || {
        let (url, script) = (format!("{}{}", urls[project as usize], api.path), format!("{project} {seed} {stalls}"));
        client::try_post(&url, &[("x-script", &script)], &request).is_some_and(|(_, body)| body.contains("ceiling"))
    }
}

#[track_caller]
fn check_ledger(forge: &Sandbox, bill: &Bill, when: &str) {
    let dollars = |value: &Value| value.as_f64().unwrap_or_default();
    let (total, budget) = (forge.json(&["report", "--all"])["total"].take(), forge.json(&["budget"]));
    let (booked, estimated) = (dollars(&total["cost_usd"]), dollars(&total["estimated_usd"]));
    assert!((booked - estimated - bill.answered()).abs() < 1e-6, "{when}: {total} for {bill:?}");
    // Of a call that a crash cut off, only the request is known.
    assert!((bill.cut_off / 2.0..=bill.cut_off * 2.0).contains(&estimated), "{when}: {total} for {bill:?}");
    assert!((dollars(&budget["others"][0]["spent_usd"]) - booked).abs() < 1e-6, "{when}: {budget}");
    assert_eq!(budget["reserved_usd"], 0.0, "{when}");
}

#[test]
fn the_ledger_equals_the_bill_and_no_ceiling_is_passed_by_more_than_one_call() {
    for seed in [1, 2, 3] {
        let bill = Arc::new(Mutex::new(Bill::default()));
        let rig = Rig::with(provider::keeping(Arc::clone(&bill)));
        let (forge, mut dice, blog) = (&rig.forge, Dice(seed), repository(&rig.forge, "blog"));
        forge.user_preferences(&format!("budget_ceiling: {}", CEILINGS[0]));
        forge.preferences(&format!("budget_ceiling: {}", CEILINGS[1]));
        let daily = format!("---\nbudget_ceiling: {}\nbudget_period: day\n---\n", CEILINGS[2]);
        forge.write(format!("{blog}/.sf/PREFERENCES.md"), daily);
        let urls = [rig.url.clone(), rig.open(&["-C", &blog])];
        let (mut days_off, mut on_earlier_days, mut refused) = (0, 0.0, 0);

        for round in 0..ROUNDS {
            refused += thread::scope(|scope| {
                let calls = (0..2 + dice.roll(14)).map(|_| scope.spawn(random_call(&mut dice, &urls, false)));
                calls.collect::<Vec<_>>().into_iter().map(|call| usize::from(call.join().unwrap())).sum::<usize>()
            });
            let (now, when) = (bill.lock().unwrap().clone(), format!("seed {seed}, round {round}"));
            let spent = [now.answered(), now.by_project[0], now.by_project[1] - on_earlier_days];
            let holds = |(spent, ceiling): (f64, f64)| spent <= ceiling + now.dearest;
            assert!(spent.into_iter().zip(CEILINGS).all(holds), "{when}: {spent:?} for {now:?}");

            if dice.roll(2) == 0 {
                thread::scope(|scope| {
                    if dice.roll(3) == 0 {
                        let call = scope.spawn(random_call(&mut dice, &urls, true));
                        eventually("the call to arrive", || {
                            call.is_finished() || bill.lock().unwrap().cut_off > now.cut_off
                        });
                        thread::sleep(WRITTEN_DOWN);
                    }
                    forge.kill();
                });
                // Only a clock that moves on starts a new day.
                let jump = [0, 1, -1, 200, -200][dice.roll(5) as usize];
                on_earlier_days = if jump > 0 { now.by_project[1] } else { on_earlier_days };
                days_off += jump;
                start_at(forge, days_off);
            }
            check_ledger(forge, &bill.lock().unwrap().clone(), &when);
        }
        assert!(refused > 0 && bill.lock().unwrap().answered() > CEILINGS[1], "seed {seed} met no ceiling");
    }
}
