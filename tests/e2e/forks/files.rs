use std::{fs, os::unix::fs::symlink, path::Path};

use super::last;
use crate::{
    sandbox::{command, files::tree},
    support::{TestHome, stored_under},
};

fn lines(home: &TestHome, start: &[&str], operations: &[&str]) -> Vec<String> {
    home.plane(&[start, &["--"], operations].concat()).ok().stdout.lines().map(String::from).collect()
}

fn holds(directory: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&stored_under(directory)).contains(text)
}

fn with_files() -> TestHome {
    let home = TestHome::new();
    for (path, text) in [("d/a", "one"), ("d/b", "two"), ("d/sub/c", "three"), ("d/sub/deep/e", "four")] {
        home.write(path, text);
    }
    symlink("sub/c", home.work.join("d/link")).unwrap();
    home
}

#[test]
fn a_fork_sees_its_changes_as_a_run_would_and_the_disk_sees_none() {
    let operations = "read d/a;append d/a +;read d/a;write d/link via;read d/sub/c;list d;remove d/b;read d/b;list d;\
        mkdir d/new/x;write d/new/x/f five;remove d/sub;rename d/sub d/moved;list d/sub;read d/moved/deep/e;\
        read d/moved/c;read d/link;link d/a d/hard;append d/hard !;read d/a;truncate d/moved/c;size d/moved/c;\
        remove-all d/moved;mkdir d/sub;list d/sub;copy d/a d/b;read d/new/../b;list d;write outside x";
    let operations = Vec::from_iter(operations.split(';'));
    let (real, home, program) = (with_files(), with_files(), command("files"));
    let expected = lines(&real, &["run", &program, "--allow-write", "d"], &operations);

    lines(&home, &["run", &program, "--allow-write", "d"], &["read d/a", "list d", "read d/b", "read d/link"]);
    let before = tree(&home.work);
    assert_eq!(lines(&home, &["fork", "last"], &operations), expected);
    assert_eq!(tree(&home.work), before);
    home.plane(&["replay", "last"]).ok();

    let shown = home.json(&["show", "last"]);
    let files = Path::new(shown["fork_files"].as_str().unwrap());
    assert_eq!(fs::read_to_string(files.join(home.work.strip_prefix("/").unwrap()).join("d/a")).unwrap(), "one+!");
    home.plane(&["purge", &last(&home), "--yes"]).ok();
    assert!(!files.exists());
}

#[test]
fn the_record_answers_a_read_until_either_run_changes_the_path() {
    let (home, program) = (with_files(), command("files"));
    let operations = ["read d/a", "read d/b", "write d/b new", "read d/b"];
    lines(&home, &["run", &program, "--allow-write", "d"], &operations);
    let run = last(&home);
    home.write("d/a", "changed since");
    home.write("d/sub/c", "today");
    let operations = ["read d/a", "read d/b", "read d/b", "read d/sub/c", "write d/a own", "read d/a"];
    assert_eq!(lines(&home, &["fork", &run], &operations), ["one", "two", "two", "today", "ok", "own"]);
    home.plane(&["fork", &run]).ok().says("the files that it changed are under");
    home.plane(&["diff", &run, "last", "--exit-code"]).ok();
}

#[test]
fn a_backup_has_a_forks_files_and_follows_none_of_their_links() {
    let (home, copy) = (with_files(), TestHome::new());
    let outside = home.write("private/key", "never granted");
    symlink(Path::new(&outside).parent().unwrap(), home.work.join("d/sub/out")).unwrap();
    lines(&home, &["run", &command("files"), "--allow-write", "d"], &["list d"]);
    lines(&home, &["fork", "last"], &["rename d/sub d/moved"]);
    home.plane(&["store", "backup", "backup"]).ok();
    assert!(!holds(&home.work.join("backup/forks"), "never granted"));

    copy.plane(&["store", "restore", home.work.join("backup").to_str().unwrap()]).ok();
    let moved = copy.path.join("forks").join(last(&home)).join("files").join(home.work.strip_prefix("/").unwrap());
    assert_eq!(fs::read_to_string(moved.join("d/moved/c")).unwrap(), "three");
    assert!(moved.join("d/moved/out").is_symlink());
}

#[test]
fn erasing_takes_in_a_forks_files_and_its_copy_of_an_export() {
    let (home, program) = (with_files(), command("files"));
    // The text lies across two blocks of the search, and in no value, since the fork only appends.
    home.write("d/big", format!("{}Cyrus", " ".repeat((1 << 20) - 2)));
    lines(&home, &["run", &program, "--allow-write", "d"], &["read d/b"]);
    home.plane(&["export", "last", "-o", "run.plane"]).ok();
    let operations = ["append d/big .", "write d/a Zoe", "write d/kept other"];
    lines(&home, &["fork", "run.plane", "--allow-write", "d"], &operations);
    let (fork, kept) = (last(&home), home.path.join("forks"));
    let erase = |flags: &[&str]| home.plane(&[&["store", "erase"], flags].concat()).ok().stdout;

    assert!(erase(&["--containing", "zoe", "--dry-run"]).contains("d/a") && holds(&kept, "Zoe"));
    erase(&["--containing", "cyrus"]);
    erase(&["--containing", "zoe"]);
    assert_eq!(["Cyrus", "Zoe", "other", "plane-export"].map(|text| holds(&kept, text)), [false, false, true, true]);
    erase(&["--containing", "read d/b"]);
    assert!(!holds(&kept, "plane-export"));
    erase(&[&fork, "--all"]);
    assert!(stored_under(&kept).is_empty());
    assert_eq!(fs::read_to_string(home.work.join("d/a")).unwrap(), "one");
    home.plane(&["verify"]).ok();
}
