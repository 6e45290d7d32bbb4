//! `plugins/script`.

use serde_json::{Value, json};

use crate::{
    projects::building,
    support::{Output, Response, TestHome, TestServer, python},
};

/// A home in which the pack is installed.
pub fn installed() -> TestHome {
    python::source("plugins/script");
    let home = crate::js::home();
    building(&home, &["install", "script", "--yes"]).ok();
    home
}

fn attempt(home: &TestHome, node: &str, input: Value, flags: &[&str]) -> Output {
    home.plane(&[&["run", "script", node, "--input", &input.to_string()], flags].concat())
}

#[test]
fn a_script_gives_its_last_expression_and_its_output_or_names_its_line() {
    let home = installed();
    let run = |node, source: &str| attempt(&home, node, json!({ "source": source, "data": [1, 2, 3] }), &[]);
    for (node, source, result, output) in [
        (
            "python",
            "\u{feff}import statistics\r\nprint('é', len(data))\r\nstatistics.mean(data)\r\n",
            json!(2),
            "é 3\n",
        ),
        ("python", "def f(): return {1}\nf()", json!("{1}"), ""),
        ("python", "import sys\nprint('done')\nsys.exit(0)", json!(null), "done\n"),
        ("javascript", "const n = data.length; console.log('é', { n })\nn * 2", json!(6), "é {\"n\":3}\n"),
        ("javascript", "await null; return new Set([2n ** 70n]) // big", json!(["1180591620717411303424"]), ""),
    ] {
        assert_eq!(run(node, source).ok().json(), json!({ "result": result, "output": output }), "{source}");
        home.plane(&["replay", "last"]).ok();
    }
    for (node, source, complaint, output) in [
        ("python", "print('so far')\n1 / 0", "line 2: ZeroDivisionError", "so far\n"),
        ("python", "x = 1\n\ndef (", "line 3: SyntaxError", ""),
        ("javascript", "console.log('so far')\nJSON.parse('{')", "line 2: SyntaxError", "so far\n"),
        ("javascript", "let x\n\nlet = = 1", "line 3: SyntaxError", ""),
    ] {
        run(node, source).exits(1).says(complaint);
        assert_eq!(home.json(&["show", "last"])["error"]["data"]["output"], output);
    }
}

#[test]
fn a_script_has_only_the_grants_that_are_passed_on_and_ends_in_time() {
    let (home, server) = (installed(), TestServer::start(|_| Response::ok("fetched")));
    home.write("data/note.txt", "private");
    let granted = ["--allow-read", "data", "--allow-net", &server.host()];
    for (language, reading, fetching) in [
        ("python", "open('data/note.txt').read()", "import plane\nplane.http.get(data).text"),
        ("javascript", "fs.readFile('data/note.txt', 'utf8')", "return (await fetch(data)).text()"),
    ] {
        let run = |source: &str, grants: &[&str]| {
            let input = json!({ "language": language, "source": source, "data": server.url("/"), "grants": grants });
            attempt(&home, "run", input, &granted)
        };
        assert_eq!(run(reading, &["read=data"]).ok().json()["result"], "private");
        let unlisted = attempt(&home, language, json!({ "source": reading }), &granted);
        for refused in [run(reading, &[]), run(fetching, &["read=data"]), unlisted] {
            refused.exits(1).says("refused: ").says("only the `grants` that `run` is given");
        }
        attempt(&home, language, json!({ "source": reading, "grants": ["read=data"] }), &granted)
            .exits(1)
            .says("'grants' was unexpected");
    }
    assert!(server.requests().is_empty());

    attempt(&home, "run", json!({ "source": "while True: pass", "seconds": 0.2 }), &[]).exits(1);
    assert_eq!(home.json(&["show", "last"])["error"]["kind"], "timeout");
    let spawning = "import plane\nplane.named('python')(source='1')";
    attempt(&home, "python", json!({ "source": spawning }), &[]).exits(1).says("`nodes` limit");
}
