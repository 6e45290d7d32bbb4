//! Each kind of file that people type, as their editors and shells save it, under awkward paths.

use std::{fs, process::Stdio};

use serde_json::json;

use crate::{
    projects::{building, pin_crates},
    support::{Output, Response, Running, TestHome, TestServer, full, guest},
};

const DIRECTORY: &str = "Zoë's 100% #1 (copy)";

fn wide(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

/// What must give the same as `clean`.
fn readable(clean: &str) -> [(&str, Vec<u8>); 5] {
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    [
        ("as it is", clean.into()),
        ("with blank lines, and no last line end", format!("\n \n{}", clean.replace('\n', " \n\n").trim_end()).into()),
        ("from PowerShell", wide(&windows, u16::to_le_bytes)),
        ("in big-endian UTF-16", wide(&windows, u16::to_be_bytes)),
        ("from Notepad", windows.into()),
    ]
}

/// What must be refused, with the cause.
fn unreadable(clean: &str) -> [(&str, Vec<u8>); 2] {
    let latin = format!("{clean}é").chars().map(|it| u8::try_from(it).unwrap()).collect();
    [("in a code page", latin), ("in UTF-16 without its mark", wide(clean, u16::to_le_bytes))]
}

fn awkward_home() -> TestHome {
    let mut home = TestHome::named(&format!("home of {DIRECTORY}"));
    home.work.push(DIRECTORY);
    fs::create_dir(&home.work).unwrap();
    home
}

/// `command` reads `file`, and prints `expected` if it has understood `clean`.
#[track_caller]
fn check(home: &TestHome, file: &str, clean: &str, expected: &str, command: impl Fn() -> Output) {
    let try_all = |forms: &[(&str, Vec<u8>)], expected: &str| {
        for (form, bytes) in forms {
            home.write(file, bytes);
            let Output { stdout, stderr, .. } = command();
            assert!(stdout.contains(expected) || stderr.contains(expected), "{file} {form}: {stdout}{stderr}");
        }
    };
    try_all(&unreadable(clean), "is not UTF-8 text");
    try_all(&readable(clean), expected);
}

#[test]
fn input_and_cases() {
    let (home, input) = (awkward_home(), "{\n\"customer\": \"Zoë\"\n}\n");
    let receipt = |input| home.command(&["run", guest("shop"), "receipt", "--input", input]);
    check(&home, "my input.json", input, "thank you, Zoë", || Running::start(&mut receipt("@my input.json")).finish());
    check(&home, "piped", input, "thank you, Zoë", || {
        Running::start(receipt("-").stdin(Stdio::from(fs::File::open(home.work.join("piped")).unwrap()))).finish()
    });
    let case = json!({ "node": "receipt", "input": { "customer": "Zoë" }, "result": "thank you, Zoë" });
    check(&home, "cases/Für Zoë.JSON", &format!("{case:#}\n"), "1 passed", || {
        home.plane(&["test", "--plugin", guest("shop")])
    });
}

#[test]
fn configuration_and_scripted_replies() {
    let home = awkward_home();
    let config = home.path.join("config.toml");
    let settings = "[config]\nname = \"Zoë\"\n[tools.kit]\ncommand = \"/opt/my tools/kit\"\n";
    check(&home, config.to_str().unwrap(), settings, "Zoë", || home.plane(&["config"]));
    let script = json!(home.work.join("my replies.json"));
    home.configure(&format!("[models.default]\nprovider = \"scripted\"\nfile = {script}\n"));
    check(&home, "my replies.json", "[\n\"Grüß dich\"\n]\n", "Grüß dich", || {
        home.plane(&["run", guest("conformance"), "prompt", "--text", "Hi", "--allow-model", "default"])
    });
}

#[test]
fn a_manifest() {
    let home = awkward_home();
    fs::copy(guest("shop"), home.work.join("the shop.wasm")).unwrap();
    let manifest = "name = \"shop\"\ndescription = \"Zoë's shop\"\n[plugins]\nshop = \"the shop.wasm\"\n";
    check(&home, "plane.toml", manifest, "Zoë's shop", || {
        let packed = home.plane(&["pack", ".", "-o", "my shop.pack"]);
        if packed.code == Some(0) { home.plane(&["inspect", "my shop.pack"]) } else { packed }
    });
}

#[test]
fn secrets() {
    let bank = TestServer::start(|request| match request.header("authorization") {
        Some("Bearer open-sesame") => Response::ok("welcome"),
        _ => Response::new(401, ""),
    });
    let (home, url, host) = (awkward_home(), bank.url("/"), bank.host());
    let secret = format!("TOKEN=file:my token.txt@{host}");
    let charge = ["charge", "--customer", "Ann", "--url", &url, "--allow-net", &host, "--secret", &secret];
    check(&home, "my token.txt", "open-sesame\n", "welcome", || {
        home.plane(&[&["run", guest("shop")], &charge[..]].concat())
    });
    let hook = ["hook", "start", "orders", guest("shop"), "receipt", "--signature-key", "hook secret"];
    check(&home, "hook secret", "whsec_b2xk\nwhsec_bmV3\n", "/hooks/orders", || {
        home.plane(&["hook", "remove", "orders"]);
        home.plane(&hook)
    });
}

#[test]
fn a_signing_key() {
    let home = awkward_home();
    home.plane(&["key", "new", "mine"]).ok();
    let (listed, file) = (home.json(&["key", "list"]), home.path.join("keys/mine.key"));
    for (form, bytes) in readable(&fs::read_to_string(&file).unwrap().to_uppercase()) {
        fs::write(&file, bytes).unwrap();
        assert_eq!(home.json(&["key", "list"]), listed, "{form}");
    }
}

#[test]
fn projects_build_under_awkward_paths() {
    let home = awkward_home();
    // The tools must lie under such a path too, so they are installed anew.
    fs::remove_file(home.path.join("cache")).unwrap();
    home.plane(&["init", "in C", "--lang", "c"]).ok();
    home.plane(&["build", "in C"]).exits(1).says("whose path holds a `%`");
    for language in ["rust", "python", "ts", "go"].into_iter().filter(|_| full()) {
        let project = format!("in {language}");
        home.plane(&["init", &project, "--lang", language]).ok();
        if language == "rust" {
            pin_crates(&home.work.join(&project));
        }
        assert_eq!(building(&home, &["run", &project, "--name", "Zoë"]).ok().json(), "Hello, Zoë!");
    }
}
