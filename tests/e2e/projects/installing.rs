//! The release archive.

use std::{fs, process::Command};

use super::finish;
use crate::support::{TestHome, guest, repository};

#[test]
fn the_archive_has_a_binary_that_needs_no_checkout_with_its_completions_and_manual() {
    let home = TestHome::new();
    let mut release = Command::new(repository().join("scripts/release"));
    // The archive's size does not matter here, and packing it tightly takes long.
    let archive = finish(release.arg(&home.work).arg(&home.program).env("GZIP", "-1")).ok().stdout;
    finish(Command::new("tar").args(["-xzf", archive.trim(), "--strip-components", "1"]).current_dir(&home.work)).ok();

    let installed = |args: &[&str]| {
        let mut plane = Command::new(home.work.join("bin/plane"));
        finish(plane.args(args).current_dir(&home.work).env("PLANE_HOME", &home.path)).ok()
    };
    assert_eq!(installed(&["run", guest("hello"), "--foreground"]).json(), "Hello, World!");
    for language in ["rust", "python", "js", "ts", "c", "go"] {
        installed(&["init", language, "--lang", language]);
        assert!(fs::read_dir(home.work.join(language).join("plane-sdk")).unwrap().count() > 0);
        let mut grep = Command::new("grep");
        finish(grep.arg("-rF").arg(format!("{}/", repository().display())).arg(home.work.join(language))).exits(1);
    }
    for file in ["man/man1/plane-run.1", "bash-completion/completions/plane", "zsh/site-functions/_plane"] {
        let text = fs::read_to_string(home.work.join("share").join(file)).unwrap();
        assert!(text.replace('\\', "").contains("--allow-net"), "{file}");
    }
    let notices =
        String::from_utf8_lossy(&fs::read(home.work.join("share/doc/plane/THIRD-PARTY")).unwrap()).into_owned();
    assert!(notices.contains("==== wasmtime v") && notices.contains("LLVM Exceptions"));
}
