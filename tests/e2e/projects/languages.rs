//! Go and C.

use std::fs;

use serde_json::json;

use super::{blocks, building};
use crate::support::{TestHome, repository};

/// The template, a compile error, the manual's example, the benchmark, and a plain command.
fn go_through(language: &str, main: &str, sent_name: &str, command: &str) -> TestHome {
    let (home, file) = (TestHome::new(), format!("app/{main}"));
    home.plane(&["init", "app", "--lang", language]).ok();
    assert_eq!(building(&home, &["run", "app", "--name", "a \"}, \\ ✓"]).ok().json(), "Hello, a \"}, \\ ✓!");
    assert_eq!(home.json(&["show", "last"])["nodes"][1]["name"], "compose");
    let again = building(&home, &["run", "app"]).ok();
    assert_eq!(again.json(), "Hello, World!");
    assert!(!again.stderr.contains("ing app"), "it was built again: {}", again.stderr);
    building(&home, &["test", "app"]).ok().says("ok: greets");

    let template = fs::read_to_string(home.work.join(&file)).unwrap();
    home.write(&file, format!("{template}nonsense here\n"));
    building(&home, &["run", "app"]).exits(1).says(&format!("{main}:{}:", template.lines().count() + 1));

    home.write(&file, &blocks("other-languages.md", language)[0]);
    let (input, long) = (json!({ "url": "https://example.com/" }), "é".repeat(200_000));
    let name = json!({ "to": "name", "answer": "Ada" });
    let ordered = json!({
        "input": input,
        "answers": [name, { "to": "order", "approve": true }],
        "http": [{ "request": "POST https://example.com/", "body": sent_name, "response": json!(long).to_string() }],
        "result": if language == "go" { json!(long).to_string() } else { long },
    });
    home.write("app/cases/greets.json", ordered.to_string());
    let declined =
        json!({ "input": input, "answers": [name, { "to": "order", "approve": false }], "error": "rejected" });
    home.write("app/cases/declined.json", declined.to_string());
    building(&home, &["test", "app"]).ok();

    home.write(&file, fs::read(repository().join("plugins/bench").join(language).join(main)).unwrap());
    for (workload, result) in [("chain", 4), ("fanout", 10)] {
        assert_eq!(building(&home, &["run", "app", workload, "--input", r#"{"n": 4}"#]).ok().json(), result);
    }

    home.write(&format!("plain/{main}"), command);
    home
}

fn asks_a_model(home: &TestHome) {
    home.configure(&home.scripted("default", &json!(["You said {last}"])));
    let say = ["run", "app", "say", "--input", r#"{"text": "a \"}, ✓"}"#];
    building(home, &say).exits(1).says("--allow-model default");
    assert_eq!(building(home, &[&say[..], &["--allow-model", "default"]].concat()).ok().json(), "You said a \"}, ✓");
}

#[test]
fn go() {
    let home = go_through("go", "main.go", "Ada", "package main\nfunc main() { println(\"plain\") }\n");
    home.write("plain/go.mod", "module plain\n");
    building(&home, &["run", "plain"]).ok().says("plain\n");

    let crashing = "package main\nimport \"plane\"\nfunc init() {\n\
        plane.Node(\"crash\", \"\", func(struct{}) (int, error) { panic(\"out of cheese\") })\n\
        plane.Node(\"say\", \"\", func(it struct{ Text string `json:\"text\"` }) (string, error) {\n\
        return plane.Prompt(it.Text) })\n}\nfunc main() {}\n";
    home.write("app/main.go", crashing);
    building(&home, &["run", "app"]).exits(1).says("out of cheese").says("main.go:4");
    asks_a_model(&home);
}

#[test]
fn c() {
    let home =
        go_through("c", "main.c", "\"Ada\"", "#include <stdio.h>\nint main(void) { puts(\"plain\"); return 7; }\n");
    assert_eq!(building(&home, &["run", "plain"]).exits(7).stdout, "plain\n");

    let saying = r#"#include <plane.h>
        const char plane_description[] = PLANE_JSON({"name": "app", "nodes": [{"name": "say"}]});
        plane_result plane_run(plane_text node, plane_text input) { return plane_prompt(plane_field(input, "text")); }"#;
    home.write("app/main.c", saying);
    asks_a_model(&home);
}
