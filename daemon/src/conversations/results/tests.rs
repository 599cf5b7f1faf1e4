use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use tempfile::TempDir;

use super::*;

const DAY: Duration = Duration::from_secs(86_400);
const LIMITS: StoredResults = StoredResults { max_bytes: 10 * BLOCK_BYTES, max_age: DAY };

fn store() -> (TempDir, Results) {
    let dir = TempDir::new().unwrap();
    let store = Results::new(dir.path().join("results"), &Clock::default());
    (dir, store)
}

fn result(call_id: &str, subject: &str, text: &str) -> Original {
    let [call_id, subject, tool, text] = [call_id, subject, "Read", text].map(String::from);
    Original { reference: Reference::of(&text), text, call_id, tool, subject }
}

fn found(store: &Results, query: &str) -> Option<String> {
    store.find("p", "", query).unwrap().map(|result| result.text)
}

fn path(store: &Results, text: &str) -> PathBuf {
    store.root.join("p").join(Reference::of(text).to_string())
}

#[test]
fn a_result_is_found_by_reference_id_path_or_command_in_its_own_project() {
    let (_dir, store) = store();
    let results =
        [result("c1", "/r/src/a.rs", "old"), result("c2", "/r/src/a.rs", "new"), result("c3", "cat b.rs | wc", "7")];
    store.put("p", "", &results).unwrap();
    for (query, text) in
        [("c1", "old"), ("/r/src/a.rs", "new"), ("./src/a.rs", "new"), ("b.rs", "7"), ("cat  b.rs", "7")]
    {
        assert_eq!(found(&store, query).as_deref(), Some(text), "{query}");
    }
    let reference = Reference::of("old").to_string();
    assert_eq!(store.find("p", "", &reference.to_uppercase()).unwrap().as_ref(), Some(&results[0]));
    assert_eq!(store.find("q", "", &reference).unwrap(), None);
    for query in ["", "rs", "c/a.rs", "../p/index.jsonl"] {
        assert_eq!(found(&store, query), None, "{query}");
    }
}

#[test]
fn a_batch_is_one_file_and_a_text_cannot_pose_as_another() {
    let (_dir, store) = store();
    let posing = format!("\n{} 5\nwrong", Reference::of("right"));
    store.put("p", "", &[result("c1", "a", &posing), result("c2", "b", "right"), result("c3", "c", "right")]).unwrap();
    assert_eq!(fs::metadata(path(&store, "right")).unwrap().nlink(), 2);
    assert_eq!(["c1", "c2", "c3"].map(|call| found(&store, call).unwrap()), [&posing, "right", "right"]);
}

#[test]
fn results_are_private() {
    let (_dir, store) = store();
    store.put("p", "", &[result("c", "a", "text")]).unwrap();
    for entry in walkdir::WalkDir::new(&store.root) {
        assert_eq!(entry.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn a_damaged_file_is_never_returned_and_can_be_stored_again() {
    let (_dir, store) = store();
    let original = [result("c", "a", "text")];
    store.put("p", "", &original).unwrap();
    fs::write(path(&store, "text"), "te").unwrap();
    assert_eq!((found(&store, "c"), store.deletions()), (None, 1));
    assert!(!store.renew("p", Reference::of("text")));
    store.put("p", "", &original).unwrap();
    assert_eq!(found(&store, "c").as_deref(), Some("text"));
}

#[test]
fn over_the_cap_the_least_recently_used_go() {
    let (_dir, store) = store();
    let now = Clock::default().file_time();
    for n in 0..12 {
        store.put("p", "", &[result(&format!("c{n}"), "a", &n.to_string())]).unwrap();
        File::open(path(&store, &n.to_string())).unwrap().set_modified(now - Duration::from_secs(100 - n)).unwrap();
    }
    assert!(store.renew("p", Reference::of("0")) && store.is_over_cap(LIMITS));
    store.sweep(LIMITS, now).unwrap();
    assert!(!store.is_over_cap(LIMITS));
    let kept: Vec<_> = (0..12).filter(|n| found(&store, &format!("c{n}")).is_some()).collect();
    assert_eq!(kept, [0, 7, 8, 9, 10, 11]);
    assert!(!fs::read_to_string(store.root.join("p").join(index::FILE)).unwrap().contains("\"c2\""));
}

#[test]
fn results_expire_and_purge_takes_one_project() {
    let (_dir, store) = store();
    for project in ["p", "q"] {
        store.put(project, "", &[result("c", "a", "text")]).unwrap();
    }
    assert_eq!(store.purge(Some("q")).unwrap(), Purged { results: 1, bytes: BLOCK_BYTES });
    store.sweep(LIMITS, Clock::default().file_time()).unwrap();
    assert!(found(&store, "c").is_some());
    store.sweep(LIMITS, Clock::default().file_time() + 2 * DAY).unwrap();
    assert_eq!(found(&store, "c"), None);
}

#[test]
fn a_session_finds_its_own_result_first_and_from_any_project() {
    let (_dir, store) = store();
    for session in ["first", "second"] {
        store.put("p", session, &[result(session, "src/a.rs", session)]).unwrap();
    }
    store.put("q", "third", &[result("c", "src/a.rs", "third")]).unwrap();
    let found = |project, session, query: &str| store.find(project, session, query).unwrap().map(|found| found.text);
    for project in ["p", "q", "r"] {
        assert_eq!(found(project, "first", "src/a.rs").as_deref(), Some("first"));
        assert_eq!(found(project, "first", &Reference::of("first").to_string()).as_deref(), Some("first"));
    }
    assert_eq!(found("p", "resumed", "src/a.rs").as_deref(), Some("second"));
    assert_eq!([found("r", "", "src/a.rs"), found("q", "first", &Reference::of("second").to_string())], [None, None]);
}
