//! What calls leave behind: results to recall, and the record that `explain` reads.

use std::fs;

use crate::Rig;
use crate::talk::{self, LONG, reference, stubs};

#[test]
fn an_agent_recalls_its_result_from_any_folder_and_nobody_else_does() {
    let mut rig = Rig::new();
    rig.url = rig.open(&["--session", "desk"]);
    let sent = rig.send(&talk::messages("a", LONG)).json();
    rig.restart_after_kill();
    let (elsewhere, reference) = (rig.forge.user_home().display().to_string(), reference(stubs(&sent)[0]));
    assert_eq!(rig.forge.ok(&["-C", &elsewhere, "--session", "desk", "recall", reference]), talk::file("a", 0));
    assert!(rig.forge.fails(&["-C", &elsewhere, "--session", "other", "recall", reference]).contains("no stored"));
}

#[test]
fn explain_outlives_the_daemon_and_a_torn_line() {
    let rig = Rig::new();
    rig.send(&talk::messages("a", LONG));
    let before = rig.last_call();
    rig.forge.kill();
    let file = rig.forge.forge_home().join("calls.jsonl");
    fs::write(&file, [fs::read(&file).unwrap(), b"\n{\"id\":\"ff".to_vec()].concat()).unwrap();
    assert_eq!(rig.last_call(), before);

    rig.send(&talk::messages("a", LONG + 1));
    let both = rig.forge.json(&["explain", "--last", "5"]);
    assert_eq!(both["calls"].as_array().unwrap().len(), 2);
    rig.restart_after_kill();
    assert_eq!(rig.forge.json(&["explain", "--last", "5"]), both);
}

#[test]
fn a_purge_takes_one_project_and_a_purge_of_all_reaches_a_deleted_one() {
    let mut rig = Rig::new();
    let gone = rig.forge.root().join("gone");
    fs::create_dir_all(gone.join(".git")).unwrap();
    rig.send(&talk::messages("here", LONG));
    rig.url = rig.open(&["-C", gone.to_str().unwrap()]);
    rig.send(&talk::messages("secret", LONG));
    fs::remove_dir_all(gone).unwrap();

    let holds = |path| rig.forge.program("grep").args(["-rq", path]).arg(rig.forge.forge_home()).status().unwrap();
    let held = || ["/repo/here/", "/repo/secret/"].map(|path| holds(path).success());
    assert_eq!(held(), [true, true]);
    rig.forge.ok(&["purge"]);
    assert_eq!(held(), [false, true]);
    rig.forge.ok(&["purge", "--all"]);
    assert_eq!(held(), [false, false]);
}
