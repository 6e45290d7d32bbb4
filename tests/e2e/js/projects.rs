use std::fs;

use super::{home, patiently};
use crate::support::{TestHome, blocks};

/// A project without dependencies, whose main file is `main`.
fn project(home: &TestHome, main: &str) {
    home.write("app/package.json", "\u{feff}{}");
    home.write("app/index.js", format!("import {{ node }} from \"plane\";\n{main}\n"));
}

#[test]
fn a_new_project_runs_passes_its_test_and_follows_edits() {
    let home = home();
    for language in ["js", "ts"] {
        home.plane(&["init", language, "--lang", language]).ok();
        assert_eq!(home.run(&[language, "--name", "World"]), "Hello, World!");
        assert!(!home.plane(&["test", language]).ok().stderr.contains("Bundling"));
    }
    let main = fs::read_to_string(home.work.join("ts/src/index.ts")).unwrap();
    home.write("ts/src/index.ts", main.replace("Hello", "Goodbye").replace('\n', "\r\n"));
    assert_eq!(home.run(&["ts"]), "Goodbye, World!");

    // The project's copy of the SDK gives the types.
    home.write("ts/src/index.ts", main.replace("compose, { name }", "compose, { name: 1 }"));
    home.plane(&["run", "ts"])
        .exits(1)
        .says("src/index.ts(10,")
        .says("Type 'number' is not assignable to type 'string'");
}

#[test]
fn the_manuals_examples_compile_and_run() {
    let home = home();
    home.plane(&["init", "manual", "--lang", "ts"]).ok();
    home.write("manual/src/index.ts", blocks("js-sdk.md", "ts").concat());
    assert_eq!(home.run(&["manual", "shout", "--words", "one", "--words", "two"]), "ONE TWO");
}

#[test]
fn an_edit_outside_the_project_is_seen() {
    let home = home();
    project(&home, "import { word } from \"../shared.js\";\nexport const say = node(() => word);");
    for word in ["one", "two"] {
        home.write("shared.js", format!("export const word = await Promise.resolve({word:?});"));
        assert_eq!(home.run(&["app"]), word);
    }
}

#[test]
fn what_cannot_run_in_a_node_is_named_at_build_time() {
    let home = home();
    home.write("app/node_modules/mailer/index.js", "require(\"net\");");
    home.write("app/node_modules/imager/index.js", "require(\"./addon.node\");");
    home.write("app/node_modules/imager/addon.node", "");
    home.write("app/node_modules/modest/index.js", "try { require(\"tls\") } catch { module.exports = \"alone\" }");
    for (main, complaints) in [
        ("import \"mailer\";", ["the package `mailer` needs Node's `net`", "use `fetch`"]),
        ("import \"imager\";", ["the package `imager` needs native code", "another language"]),
        ("import \"node:worker_threads\";", ["index.js:2:", "start child nodes"]),
        ("import \"absent\";", ["index.js:2:", "npm install"]),
        ("import { watch } from \"node:fs\"; watch();", ["index.js:2:", "needs `watch` of Node's `fs`"]),
        ("const = 1;", ["index.js:2:", "Expected identifier"]),
    ] {
        project(&home, main);
        home.plane(&["run", "app"]).exits(1).says(complaints[0]).says(complaints[1]);
    }
    project(&home, "null.field;");
    home.plane(&["run", "app"]).exits(1).says("TypeError").says("index.js:2");
    project(&home, "import word from \"modest\";\nexport const say = node(() => word);");
    assert_eq!(home.run(&["app"]), "alone");
}

#[test]
fn a_snapshot_freezes_neither_chance_nor_time() {
    let home = home();
    let drawn = "try { globalThis.id ??= crypto.randomUUID(); } catch { globalThis.id = \"frozen\"; }";
    let others = "const [dice, born] = [Math.random(), new Date().getTime()];";
    project(&home, &format!("{drawn}\n{others}\nexport const draw = node(() => [id, dice, born]);"));
    let [plugin, said] = patiently(&home, &["build", "app"]);
    assert!(said.contains("draws random numbers") && said.contains("index.js:2"), "{said}");
    patiently(&home, &["inspect", &plugin]);
    let (first, second) = (home.run(&[&plugin]), home.run(&[&plugin]));
    assert!((0..3).all(|index| first[index] != second[index]), "{first} {second}");
    home.plane(&["replay", "last"]).ok();
}
