//! Aliases, the scripted provider, and the manual's page.

use serde_json::json;

use super::{run, say};
use crate::support::{TestHome, blocks, repository};

#[test]
fn the_narrowest_alias_counts() {
    let home = TestHome::new();
    let model = |section: &str, says: &str| {
        let file = home.write(&format!("{says}.json"), json!([says]).to_string());
        format!("[{section}]\nprovider = 'Scripted'\nfile = '{file}'\n")
    };
    let mut config = model("models.default", "everywhere") + &model("models.quick", "quick");
    let mut twice = |more: &str| {
        config += more;
        home.configure(&config);
        run(&home, "model_twice", &[]).ok().json()
    };
    assert_eq!(twice(""), json!(["everywhere", "everywhere"]));
    assert_eq!(twice(&model("plugins.guests.models.default", "pack")), json!(["pack", "pack"]));
    assert_eq!(twice("[plugins.guests.nodes.model_say.models]\ndefault = 'quick'"), json!(["pack", "quick"]));
}

#[test]
fn a_mistake_in_an_alias_is_named() {
    let home = TestHome::new();
    say(&home, "hi").exits(1).says("add `[models.default]` to config.toml");
    for (text, expected) in [
        ("[models.default]\nprovider = 'opnai'\nmodel = 'x'", "did you mean `openai`?"),
        ("[models.default]\nmodel = 'unheard-of'", "needs a `provider` and a `model`"),
        ("[models.default]\nmodel = 'gpt-5'\nbase-url = 'x'", "did you mean `base_url`?"),
        ("[models.default]\nmodel = 'gpt-5'\nbase_url = 'localhost:8080'", "must start with `https://`"),
        ("[models.default]\nmodel = 'gpt-5'\nprice = { input = 1 }", "needs `input` and `output`"),
        ("[models.default]\nmodel = 'gpt-5'\nfallbacks = ['spare']", "there is no model `spare`"),
        ("[models.gpt-4.1]\nmax_tokens = 5", "needs quotes"),
        ("[models]\ndefault = 'other'\nother = 'default'", "leads back to itself"),
        ("[models.default]\nprovider = 'scripted'", "`file`"),
    ] {
        home.configure(text);
        home.plane(&["config"]).says(expected);
    }
}

#[test]
fn the_manuals_script_and_configuration_work_and_it_lists_every_provider() {
    let home = TestHome::new();
    for block in blocks("models.md", "toml") {
        home.configure(&block);
        home.plane(&["config"]).ok();
    }
    let page = std::fs::read_to_string(repository().join("docs/models.md")).unwrap();
    for provider in &plane_effects::model::PROVIDERS {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{}` |", provider.name))).expect(provider.name);
        assert!(provider.key_variables.iter().chain(provider.prefixes).all(|it| row.contains(it)), "{row}");
    }

    let file = home.write("replies.json", format!("\u{feff}{}", blocks("models.md", "json")[0].replace('\n', "\r\n")));
    home.configure(&format!("[models.default]\nprovider = 'scripted'\nmodel = 'demo'\nfile = '{file}'"));
    let chat = |texts: &[&str]| {
        let message = |(turn, text)| json!({ "role": if turn % 2 == 0 { "user" } else { "assistant" }, "text": text });
        let request = json!({ "messages": Vec::from_iter(texts.iter().enumerate().map(message)) });
        run(&home, "model_chat", &["--input", &request.to_string()])
    };
    let first = chat(&["hi"]).ok().json();
    assert_eq!([&first["message"]["text"], &first["provider"], &first["model"]], ["Hello.", "scripted", "demo"]);
    assert_eq!(chat(&["a", "b", "c", "d", "e"]).ok().json()["message"]["text"], "You said: e");
    assert_eq!(chat(&["The WEATHER?"]).ok().json()["message"]["tool_calls"][0]["arguments"], json!({ "city": "Oslo" }));
    chat(&["break"]).exits(1).says("overloaded");
    let vectors = run(&home, "model_embed", &["--input", r#"{"texts": ["red fox", "Fox, red", "tax"]}"#]).ok().json();
    assert!(vectors["vectors"][0] == vectors["vectors"][1] && vectors["vectors"][0] != vectors["vectors"][2]);

    home.write("replies.json", r#"["a", {"txt": "b"}]"#);
    say(&home, "hi").exits(1).says("reply 2: unknown field `txt`");
}
