//! A plugin that tries whatever it is told to, and reports what came of it.

use std::{env, fs, time::Duration};

use plane::{Failure, Outcome, Result, Value, http, json, named, step};

#[plane::data]
enum Deed {
    Read(String),
    List(String),
    Write(String),
    Get(String),
    Post(String),
    /// Sends the variable `TOKEN` as a bearer token.
    Authorize(String),
    Variable(String),
    Setting,
    /// Has `node` try `deeds`.
    Call {
        node: String,
        deeds: Vec<Deed>,
        grants: Option<Vec<String>>,
    },
    /// Loads an installed pack, and has it try these.
    Load(String, Vec<Deed>),
    /// Loads the `.wasm` at this path, and has it try these.
    LoadFile(String, Vec<Deed>),
    Notify(String),
    /// Waits for a command for this many milliseconds.
    Receive(u64),
    Ask,
}

#[plane::commands]
enum Order {
    Pay,
}

#[plane::config]
struct Settings {
    #[plane(default = "own")]
    motto: String,
}

/// Tries each deed, and gives its result or the kind of its failure.
#[plane::node(entry, commands = Order)]
fn attempt(
    #[plane(default)] deeds: Vec<Deed>,
    /// A path, which is left to the deeds.
    #[plane(default = "private")]
    source: String,
    /// A site, which is left to the deeds.
    site: Option<String>,
) -> Vec<Value> {
    let _ = (source, site);
    deeds.into_iter().map(|deed| try_one(deed).unwrap_or_else(|failure| json!(failure.kind))).collect()
}

/// As `attempt`, but no entry node.
#[plane::node]
fn inner(deeds: Vec<Deed>) -> Result<Vec<Value>> {
    deeds.into_iter().map(try_one).collect()
}

/// Hands its place to `node`.
#[plane::node]
fn hand_over(node: String) -> Result<Outcome<Value>> {
    plane::next(named(node), json!({}))
}

fn try_one(deed: Deed) -> Result<Value> {
    let call = |node: String, deeds: Vec<Deed>| step(named::<Value>(node), json!({ "deeds": deeds }));
    Ok(match deed {
        Deed::Read(path) => fs::read_to_string(path)?.into(),
        Deed::List(path) => {
            let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            names.collect::<Result<Vec<_>, Failure>>()?.into()
        }
        Deed::Write(path) => fs::write(path, "written").map(|()| "ok")?.into(),
        Deed::Get(url) => http::get(url).send()?.text()?.into(),
        Deed::Post(url) => http::post(url).send()?.text()?.into(),
        Deed::Authorize(url) => http::get(url).bearer(env::var("TOKEN")?).send()?.text()?.into(),
        Deed::Variable(name) => env::var(name).ok().into(),
        Deed::Setting => plane::config::<Settings>()?.motto.into(),
        Deed::Call { node, deeds, grants: None } => call(node, deeds).call()?,
        Deed::Call { node, deeds, grants: Some(grants) } => call(node, deeds).grants(grants).call()?,
        Deed::Load(pack, deeds) => call(plane::load(&pack)? + "/attempt", deeds).call()?,
        Deed::LoadFile(path, deeds) => call(plane::load_bytes(fs::read(path)?)? + "/attempt", deeds).call()?,
        Deed::Notify(run) => plane::runs::notify(&run, Order::Pay).map(|()| "ok")?.into(),
        Deed::Receive(millis) => plane::receive_within::<Order>(Duration::from_millis(millis))?.is_some().into(),
        Deed::Ask => plane::ask("Go on?")?.into(),
    })
}
