//! `plane switch`, through the binary. `host/switch/tests` has the readers and the stages.

mod replay;
mod sources;

use serde_json::{Value, json};

use crate::{
    protocols::{as_documented, counterpart, program},
    support::{Output, Running, TestHome, repository},
};

fn switch(home: &TestHome, args: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut command = home.command(&[&["switch"], args].concat());
    Running::start(command.envs(variables.iter().copied())).finish()
}

fn stage(home: &TestHome, args: &[&str]) -> Value {
    home.json(&[&["switch"], args].concat())
}

fn example(name: &str) -> String {
    repository().join("examples/switch").join(name).display().to_string()
}

#[test]
fn the_demo_shows_each_outcome_and_stays_apart_from_real_traces() {
    let home = TestHome::new();
    let report = stage(&home, &["run", "--demo"])["report"].take();
    assert!(["passed", "failed", "unverified"].iter().all(|it| report["outcomes"][it].as_u64() > Some(0)), "{report}");
    assert_eq!(stage(&home, &["status"])["next"], json!(null));
    home.plane(&["replay", "last"]).ok();

    let call = home.write("call.jsonl", json!({ "model": "m", "prompt": "Hi", "response": "Hello" }).to_string());
    assert_eq!(stage(&home, &["import", "--jsonl", &call])["model_calls"], 1);
    assert!(home.work.join(".plane-switch.demo-1/report.html").exists());
    switch(&home, &["run", "--demo"], &[]).exits(1).says("holds real traces");
}

#[test]
fn the_manuals_commands_work_and_the_baseline_passes_its_own_checks() {
    let home = TestHome::new();
    std::os::unix::fs::symlink(repository().join("examples"), home.work.join("examples")).unwrap();
    assert!(as_documented(&home, "switch.md", &[]).contains("order-support"));
    let outcomes = stage(&home, &["report"])["outcomes"].take();
    assert_eq!([&outcomes["passed"], &outcomes["failed"], &outcomes["unverified"]], [28, 0, 4]);

    let shape = crate::support::blocks("switch-sources.md", "json").remove(0);
    let found = stage(&home, &["import", "--state-dir", "other", "--jsonl", &home.write("call.json", shape)]);
    assert_eq!([&found["model_calls"], &found["tool_calls"], &found["input_tokens"]], [1, 1, 182]);
}

#[test]
fn an_mcp_client_does_every_stage_offline() {
    let home = TestHome::new();
    counterpart(&home, "call_switch.py", &[program(&home), &example("traces.jsonl")]).ok();
}

#[test]
fn the_skill_is_installed_and_an_edited_one_is_not_replaced_unasked() {
    let home = TestHome::new();
    let install =
        |more: &[&str]| switch(&home, &[&["install-skill"], more].concat(), &[("HOME", home.work.to_str().unwrap())]);
    install(&[]).ok();
    let path = home.work.join(".agents/skills/plane-switch/SKILL.md");
    assert!(std::fs::read_to_string(&path).unwrap().starts_with("---\nname: plane-switch\n"));
    std::fs::write(&path, "mine").unwrap();
    install(&[]).exits(1).says("--force");
    install(&["--force"]).ok();
}
