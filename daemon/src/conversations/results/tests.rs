use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use tempfile::TempDir;

use super::*;

const DAY: Duration = Duration::from_secs(86_400);
const LIMITS: StoredResults = StoredResults { max_bytes: 10 * BLOCK_BYTES, max_age: DAY };

fn store() -> (TempDir, Results) {
    let dir = TempDir::new().unwrap();
    let store = Results::new(dir.path().join("results"), dir.path().join("conversations"));
    (dir, store)
}

fn result(call_id: &str, subject: &str, text: &str) -> Original {
    let [call_id, subject, tool, text] = [call_id, subject, "Read", text].map(String::from);
    Original { reference: Reference::of(&text), text, call_id, tool, subject }
}

const NOBODY: Owner = ("", None);

/// The text of the call with this id.
fn found(store: &Results, id: &str) -> Option<String> {
    store.text("p", store.origins("p", &[id]).unwrap().last()?.reference).unwrap()
}

fn on_disk_still(store: &Results, words: &str) -> bool {
    list(&store.root).any(|file| fs::read_to_string(file.path).unwrap().contains(words))
}

fn path(store: &Results, text: &str) -> PathBuf {
    store.root.join("p").join(Reference::of(text).to_string())
}

#[test]
fn a_batch_is_one_file_and_a_text_cannot_pose_as_another() {
    let (_dir, store) = store();
    let posing = format!("\n{} 5\nwrong", Reference::of("right"));
    store
        .put("p", NOBODY, &[result("c1", "a", &posing), result("c2", "b", "right"), result("c3", "c", "right")])
        .unwrap();
    assert_eq!(fs::metadata(path(&store, "right")).unwrap().nlink(), 2);
    assert_eq!(["c1", "c2", "c3"].map(|call| found(&store, call).unwrap()), [&posing, "right", "right"]);
}

#[test]
fn results_are_private() {
    let (_dir, store) = store();
    store.put("p", NOBODY, &[result("c", "a", "text")]).unwrap();
    for entry in walkdir::WalkDir::new(&store.root) {
        assert_eq!(entry.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn a_damaged_file_is_never_returned_and_can_be_stored_again() {
    let (_dir, store) = store();
    let original = [result("c", "a", "text")];
    store.put("p", NOBODY, &original).unwrap();
    fs::write(path(&store, "text"), "te").unwrap();
    assert_eq!((found(&store, "c"), store.deletions()), (None, 1));
    assert!(!store.renew("p", &[Reference::of("text")])[0]);
    store.put("p", NOBODY, &original).unwrap();
    assert_eq!(found(&store, "c").as_deref(), Some("text"));
}

#[test]
fn over_the_cap_the_least_recently_used_go() {
    let (_dir, store) = store();
    let now = clock::file_time();
    for n in 0..12 {
        store.put("p", NOBODY, &[result(&format!("c{n}"), "a", &n.to_string())]).unwrap();
        File::open(path(&store, &n.to_string())).unwrap().set_modified(now - Duration::from_hours(20 - n)).unwrap();
    }
    assert!(store.renew("p", &[Reference::of("0")])[0] && store.is_over_cap(LIMITS));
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
        store.put(project, NOBODY, &[result("c", "a", "text")]).unwrap();
    }
    assert_eq!(store.purge(Some("q")).unwrap(), Purged { results: 1, bytes: BLOCK_BYTES });
    store.sweep(LIMITS, clock::file_time()).unwrap();
    assert!(found(&store, "c").is_some());
    store.sweep(LIMITS, clock::file_time() + 2 * DAY).unwrap();
    assert_eq!(found(&store, "c"), None);
}

#[test]
fn a_reference_works_in_its_project_and_for_its_own_session_anywhere() {
    let (_dir, store) = store();
    let original = result("c", "src/a.rs", "text");
    store.put("p", ("first", None), std::slice::from_ref(&original)).unwrap();
    let found = |project, session| store.find(project, session, original.reference).unwrap();
    assert_eq!([found("p", "second"), found("q", "first")], [Some(original.clone()), Some(original.clone())]);
    assert_eq!([found("q", "second"), found("q", "")], [None, None]);
}

#[test]
fn a_result_that_is_used_again_keeps_neither_its_batch_nor_its_command_line() {
    let (_dir, store) = store();
    let now = clock::file_time();
    store.put("p", NOBODY, &[result("c1", ".env", "a token"), result("c2", "curl -u me:password", "a page")]).unwrap();
    File::open(path(&store, "a page")).unwrap().set_modified(now - DAY / 2).unwrap();
    assert_eq!(store.renew("p", &[Reference::of("a page")]), [true]);

    store.sweep(LIMITS, now + DAY * 3 / 4).unwrap();
    assert!(!on_disk_still(&store, "a token") && !on_disk_still(&store, ".env") && on_disk_still(&store, "password"));

    File::open(path(&store, "a page")).unwrap().set_modified(now + DAY).unwrap();
    store.sweep(LIMITS, now + DAY * 3 / 2).unwrap();
    assert!(!on_disk_still(&store, "password"));
    assert_eq!((found(&store, "c2").as_deref(), store.check().unwrap().len()), (Some("a page"), 0));
}

#[test]
fn a_check_deletes_only_the_damaged_results_of_a_batch() {
    let (_dir, store) = store();
    store.put("p", NOBODY, &[result("c1", "a", "first"), result("c2", "b", "second")]).unwrap();
    let file = path(&store, "first");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("first", "fjrst")).unwrap();
    assert!(store.check().unwrap()[0].contains("damaged results (1)"));
    assert_eq!((file.exists(), found(&store, "c2").as_deref()), (false, Some("second")));
}
