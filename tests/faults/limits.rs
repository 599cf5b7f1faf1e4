//! Oversized and deeply nested input is refused by a daemon with little memory, which then carries on.

use std::fs::File;

use forge_testkit::{Sandbox, sandbox};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

const MEMORY_CAP: u64 = 1 << 30;
const PLAN: &str = ".sf/milestones/M001/slices/S01/tasks/T01-PLAN.md";

fn under_a_memory_cap(test: impl FnOnce(&Sandbox)) {
    let forge = sandbox!();
    forge.ok(&["status"]);
    let pid = forge.pid().unwrap();
    let cap = Rlimit { current: Some(MEMORY_CAP), maximum: Some(MEMORY_CAP) };
    prlimit(Pid::from_raw(pid.cast_signed()), Resource::Data, cap).unwrap();
    test(&forge);
    assert_eq!(forge.json(&["status"])["pid"], pid);
}

/// Sparse, so it takes no disk.
fn write_four_gigabytes(forge: &Sandbox, path: &str) {
    forge.write(path, "");
    File::options().write(true).open(forge.project().join(path)).unwrap().set_len(4 << 30).unwrap();
}

#[test]
fn requests() {
    under_a_memory_cap(|forge| {
        for command in ["optimize", "inspect", "compact"] {
            assert!(forge.feed(&[command], &vec![b'['; 1 << 20]).failure().contains("nested deeper"));
            assert!(forge.feed(&[command], &vec![b' '; (64 << 20) + 1]).failure().contains("64 MiB"));
        }
    });
}

#[test]
fn preferences() {
    under_a_memory_cap(|forge| {
        forge.preferences("budget_ceiling: 5").ok(&["prefs"]);
        forge.preferences(&format!("models: {}", "[".repeat(100_000)));
        assert!(forge.fails(&["prefs"]).contains("PREFERENCES.md"));
        write_four_gigabytes(forge, ".sf/PREFERENCES.md");
        assert!(forge.fails(&["prefs"]).contains("1 MiB"));
        assert_eq!(forge.json(&["budget"])["ceiling_usd"], 5.0);
    });
}

#[test]
fn plans_and_metrics() {
    under_a_memory_cap(|forge| {
        forge.write(PLAN, format!("# T01\n\n{}", "> - ".repeat(100_000)));
        assert_eq!(forge.json(&["route", "execute-task", "M001/S01/T01"])["tier"], "standard");
        write_four_gigabytes(forge, PLAN);
        assert!(forge.ok(&["route", "execute-task", "M001/S01/T01"]).contains("16 MiB"));

        forge.write(".sf/metrics.json", "[".repeat(1 << 20));
        assert!(forge.ok(&["status"]).contains("metrics.json"));
        write_four_gigabytes(forge, ".sf/metrics.json");
        assert!(forge.ok(&["status"]).contains("16 MiB"));
    });
}
