//! `docs/tutorial.md`, typed into a shell in each of its languages.

use std::{fs, process::Command};

use super::{blocks, finish, pin_crates, with_tools};
use crate::support::TestHome;

fn follow(language: &str, file: &str) {
    let home = TestHome::new();
    let (mut directory, mut printed) = (home.work.clone(), String::new());
    for (step, block) in blocks("tutorial.md", "sh").iter().enumerate() {
        if step == 1 {
            assert!(printed.contains("\"Hello, World!\""), "{printed}");
            super::building(&home, &["test", "tally"]).ok().says("ok: greets");
            fs::write(directory.join(file), &blocks("tutorial.md", language)[0]).unwrap();
        }
        for line in block.replace("--lang python", &format!("--lang {language}")).lines() {
            if let Some(name) = line.strip_prefix("cd ") {
                directory.push(name);
                if language == "rust" {
                    pin_crates(&directory);
                }
                continue;
            }
            let mut shell = Command::new("sh");
            shell.args(["-c", line]).current_dir(&directory).env("PLANE_HOME", &home.path);
            let output = finish(with_tools(&mut shell, &home));
            printed += &match line.rsplit_once(" # ") {
                Some((_, "fails")) => output.exits(1).says("--allow-read").stdout,
                Some((_, "waits")) => output.exits(3).stdout,
                _ => output.ok().stdout,
            };
        }
    }
    for part in ["--files", "write the report", "5 words\n", "1 passed, 0 failed"] {
        assert!(printed.contains(part), "no `{part}` in: {printed}");
    }
}

#[test]
fn in_rust() {
    follow("rust", "src/lib.rs");
}

#[test]
fn in_python() {
    follow("python", "main.py");
}

#[test]
fn in_typescript() {
    follow("ts", "src/index.ts");
}
