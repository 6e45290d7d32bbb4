//! Workflows of several plugins.

use serde_json::{Value, json};

use super::building;
use crate::support::{TestHome, guest, python};

/// Gives what it reads, as a plain command.
const CAT: &str = r#"(module
    (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
    (memory (export "memory") 1)
    (data (i32.const 0) "\10\00\00\00\00\10\00\00")
    (func (export "_start")
        (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
        (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#;

#[test]
fn python_calls_rust_which_calls_typescript_and_a_command() {
    let home = TestHome::new();
    let cat = home.write("cat.wasm", wat::parse_str(CAT).unwrap());
    let (rust, typescript) = (guest("conformance"), crate::js::conformance());
    let manifest = format!("[plugins]\nin-rust = {rust:?}\nin-ts = {typescript:?}\ntool = {cat:?}\n");
    let main = "import plane\n\n@plane.node\ndef top(node: str, value: dict):\n    \
        return plane.named('in-rust/relay')(node=node, input=value)\n";
    let project = python::project("mixed", &[("main.py", main), ("plane.toml", &manifest)]);
    let run = |node: &str, value: Value| {
        building(&home, &["run", project, "--input", &json!({ "node": node, "value": value }).to_string()])
    };
    assert_eq!(run("in-ts/greet", json!({ "name": "all" })).ok().json(), "Hello, all!");
    let nodes = home.json(&["show", "last"])["nodes"].take();
    assert_eq!(
        Vec::from_iter(nodes.as_array().unwrap().iter().map(|node| &node["parent"])),
        [&json!(null), &json!(0), &json!(1)]
    );
    home.plane(&["replay", "last"]).ok();

    run("in-ts/greet", json!({ "name": 7 })).exits(1).says("the input of `greet` is wrong").says("`name`");
    run("in-st/greet", json!({})).exits(1).says("did you mean `in-ts`?");
    assert_eq!(run("tool/main", json!({ "any": [1] })).ok().json(), json!({ "any": [1] }));
}

#[test]
fn a_mistake_in_a_manifest_names_its_place() {
    let home = TestHome::new();
    for name in ["a", "b", "c"] {
        home.write(&format!("{name}/main.c"), "");
    }
    home.write("b/plane.toml", "[plugins]\nshared = \"../c\"\n");
    for (manifest, complaints) in [
        ("\u{feff}name = \"a\"\r\n\r\n[plugin]\r\n", ["plane.toml:3", "did you mean `plugins`?"]),
        ("[plugins]\nb = \"../absent\"\n", ["plane.toml:2", "absent"]),
        ("[plugins]\n\"b/c\" = \"../b\"\n", ["plane.toml:2", "`b-c`"]),
        ("[plugins]\nb = \"../b\"\nshared = \"../b\"\n", ["the plugin `shared` is both", "another name"]),
    ] {
        home.write("a/plane.toml", manifest);
        home.plane(&["run", "a"]).exits(1).says(complaints[0]).says(complaints[1]);
    }
}
