//! A daemon that lives and answers nothing.

use std::thread;

use forge_testkit::sandbox;
use rustix::process::{Pid, Signal, kill_process};

#[test]
fn no_command_hangs_on_a_stuck_daemon_and_stop_ends_it_with_nothing_lost() {
    let forge = sandbox!();
    forge.ok(&["start", "plan-slice"]);
    forge.ok(&["finish", "--ok", "--cost", "2"]);
    let pid = forge.pid().unwrap();
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::STOP).unwrap();
    thread::scope(|scope| {
        for command in ["status", "budget", "report", "watch", "export", "gateway", "doctor"] {
            let forge = &forge;
            scope.spawn(move || {
                let output = forge.run(&[command]);
                assert_ne!(output.code, Some(0), "{command}");
                assert!((output.stdout + &output.stderr).contains("`forgectl stop` ends it"), "{command}");
            });
        }
    });
    assert_eq!(forge.json(&["stop"])["pid"], pid);
    assert_eq!(forge.pid(), None);
    assert_eq!(forge.json(&["budget"])["spent_usd"], 2.0);
}
