use std::{fs, path::Path};

use super::last;
use crate::{
    sandbox::{command, files::tree},
    support::TestHome,
};

fn lines(home: &TestHome, start: &[&str], operations: &[&str]) -> Vec<String> {
    home.plane(&[start, &["--"], operations].concat()).ok().stdout.lines().map(String::from).collect()
}

fn with_files() -> TestHome {
    let home = TestHome::new();
    for (path, text) in [("d/a", "one"), ("d/b", "two"), ("d/sub/c", "three"), ("d/sub/deep/e", "four")] {
        home.write(path, text);
    }
    std::os::unix::fs::symlink("sub/c", home.work.join("d/link")).unwrap();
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
