use std::fs;
use std::path::Path;

use super::*;

fn key(part: &str) -> Key {
    Key::new("table").with(part)
}

fn put(store: &Store, part: &str, value: &str) -> Result<(), StoreError> {
    let mut batch = Batch::default();
    batch.put(key(part), &value);
    store.commit(batch).wait()
}

fn filled(dir: &Path) -> PathBuf {
    let path = dir.join("store");
    let store = Store::open(path.clone()).unwrap();
    for n in 0..50 {
        put(&store, &n.to_string(), &"x".repeat(500)).unwrap();
    }
    path
}

fn contents(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(path).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    files.map(|entry| (entry.path().to_owned(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn values_of_any_size_survive_reopening_without_side_files() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    let (long, shorter) = ("é".repeat(200_000), "y".repeat(9000));
    put(&store, "a", &long).unwrap();
    put(&store, "b", &long).unwrap();
    put(&store, "b", &shorter).unwrap();
    drop(store);

    let store = Store::open(dir.path().join("store")).unwrap();
    assert_eq!(store.get(&key("a")).unwrap(), Some(long));
    assert_eq!(store.get(&key("b")).unwrap(), Some(shorter));
    assert_eq!(fs::read_dir(dir.path().join("store/sled/blobs")).unwrap().count(), 0);
}

#[test]
fn a_scan_sees_queued_writes_in_order_and_only_its_prefix() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    let mut batch = Batch::default();
    for n in 0..1000 {
        batch.put(key(&format!("{n:04}")), &n);
    }
    batch.put(Key::new("table2").with("0001"), &-1);
    store.commit(batch).wait().unwrap();

    let mut batch = Batch::default();
    batch.delete(key("0000")).put(key("1000"), &1000);
    let _unawaited = store.commit(batch);
    let found: Vec<i32> = store.scan(&Key::new("table")).map(|row| row.unwrap().1).collect();
    assert_eq!(found, (1..=1000).collect::<Vec<_>>());
}

#[test]
fn a_damaged_store_is_refused_and_untouched_until_it_is_restored() {
    let damages: [fn(&mut Vec<u8>); 4] =
        [|db| db.fill(0x5a), |db| db.truncate(9000), |db| db[9000..9100].fill(0), |db| db.clear()];
    for damage in damages {
        let dir = tempfile::tempdir().unwrap();
        let path = filled(dir.path());
        let sound = fs::read(path.join("sled/db")).unwrap();
        let mut broken = sound.clone();
        damage(&mut broken);
        fs::remove_file(path.join("sled/db")).unwrap();
        fs::write(path.join("sled/db"), broken).unwrap();
        // Keeps the modification time from matching within the clock's tick.
        let file = fs::File::open(path.join("sled/db")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        let before = contents(&path);

        let store = Store::open(path.clone()).unwrap();
        assert!(matches!(put(&store, "new", "kept"), Err(StoreError::Damaged { .. })));
        assert_eq!(contents(&path), before);

        fs::write(path.join("sled/db"), sound).unwrap();
        store.commit(Batch::default()).wait().unwrap();
        assert_eq!(store.scan::<String>(&Key::new("table")).count(), 51);
    }
}

#[test]
fn a_store_from_a_newer_version_is_refused_and_untouched() {
    let dir = tempfile::tempdir().unwrap();
    let path = filled(dir.path());
    fs::write(path.join("FORMAT"), "3\n").unwrap();
    let before = contents(&path);
    assert!(matches!(Store::open(path.clone()).unwrap().failure(), Some(StoreError::Newer { found: 3, .. })));
    assert_eq!(contents(&path), before);
}

#[test]
fn no_lost_seal_hides_a_store_that_was_cut_short() {
    for (emptied, is_cut) in [(1, true), (2, true), (1, false), (2, false)] {
        let dir = tempfile::tempdir().unwrap();
        let path = filled(dir.path());
        let seals = ["seal", "spare-seal"].map(|name| path.join(name));
        seals[..emptied].iter().for_each(|seal| fs::write(seal, "").unwrap());
        if is_cut {
            fs::OpenOptions::new().write(true).open(path.join("sled/db")).unwrap().set_len(20_000).unwrap();
        }
        if is_cut || emptied == 2 {
            let before = contents(&path);
            assert!(matches!(Store::open(path.clone()).unwrap().failure(), Some(StoreError::Damaged { .. })));
            assert_eq!(contents(&path), before);
            seals.iter().for_each(|seal| fs::remove_file(seal).unwrap());
        }
        let rows = Store::open(path).unwrap().scan::<String>(&Key::new("table")).count();
        assert_eq!(rows < 50, is_cut, "the cut loses rows, which is why it is refused");
    }
}
