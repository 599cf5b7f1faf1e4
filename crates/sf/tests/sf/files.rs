use std::fs;
use std::os::unix::fs::symlink;

use forge_sf::{FileError, MAX_ARTIFACT_BYTES, SfDir};
use tempfile::TempDir;

/// A project in `project/`, with a file beside it that it must not reach.
fn project() -> (TempDir, SfDir) {
    let top = tempfile::tempdir().unwrap();
    fs::create_dir_all(top.path().join("project/.sf")).unwrap();
    fs::write(top.path().join("secret"), "secret").unwrap();
    let sf = SfDir::new(top.path().join("project"));
    (top, sf)
}

#[test]
fn text_arrives_the_same_however_it_was_saved() {
    let (_top, sf) = project();
    let utf16: Vec<u8> = "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in ["é\nb\n".as_bytes(), "\u{feff}é\r\nb\r\n".as_bytes(), "é\rb\r".as_bytes(), &utf16] {
        fs::write(sf.path().join("a.md"), bytes).unwrap();
        assert_eq!(sf.read("a.md").unwrap().as_deref(), Some("é\nb\n"));
    }
}

#[test]
fn a_name_is_found_in_another_letter_case() {
    let (_top, sf) = project();
    sf.write("Milestones/m001/m001-roadmap.md", "text").unwrap();
    assert_eq!(sf.read("milestones/M001/M001-ROADMAP.md").unwrap().as_deref(), Some("text"));
    sf.write("milestones/M001/note.md", "").unwrap();
    assert_eq!(sf.list("").unwrap(), ["Milestones"]);
}

#[test]
fn what_is_missing_is_not_an_error() {
    let sf = SfDir::new("/no/such/project");
    assert_eq!(sf.read("a/b.md").unwrap(), None);
    assert!(sf.list("").unwrap().is_empty());
}

#[test]
fn neither_a_path_nor_a_link_reaches_outside() {
    let (top, sf) = project();
    symlink(top.path().join("secret"), sf.path().join("file.md")).unwrap();
    symlink(top.path(), sf.path().join("folder")).unwrap();
    for path in ["file.md", "FILE.md", "folder/secret", "../../secret", "/etc/hosts"] {
        assert!(matches!(sf.read(path), Err(FileError::Outside { .. })), "{path}");
    }
    assert!(matches!(sf.list("folder"), Err(FileError::Outside { .. })));
    assert!(matches!(sf.write("folder/new/file", "x"), Err(FileError::Outside { .. })));
    assert!(!top.path().join("new").exists());

    sf.write("file.md", "replaced").unwrap();
    assert_eq!(fs::read_to_string(top.path().join("secret")).unwrap(), "secret");
}

#[test]
fn a_link_within_the_project_is_followed_and_the_folder_may_be_one() {
    let top = tempfile::tempdir().unwrap();
    let sf = SfDir::new(top.path().join("project"));
    fs::create_dir_all(top.path().join("state")).unwrap();
    fs::create_dir_all(sf.project_root()).unwrap();
    symlink(top.path().join("state"), sf.path()).unwrap();
    fs::write(sf.project_root().join("README.md"), "read me").unwrap();
    symlink(sf.project_root().join("README.md"), sf.path().join("PROJECT.md")).unwrap();
    sf.write("own.md", "own").unwrap();
    assert_eq!(sf.read("PROJECT.md").unwrap().as_deref(), Some("read me"));
    assert_eq!(sf.read("own.md").unwrap().as_deref(), Some("own"));
}

#[test]
fn an_oversized_file_is_refused_with_its_limit() {
    let (_top, sf) = project();
    fs::File::create(sf.path().join("big.md")).unwrap().set_len(MAX_ARTIFACT_BYTES + 1).unwrap();
    assert!(sf.read("big.md").unwrap_err().to_string().contains("16 MiB"));
}
