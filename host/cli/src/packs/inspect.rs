//! Describes a pack to people. Nothing here grants anything.

use std::collections::BTreeSet;

use plane_graph::key::PublicKey;
use plane_pack::{
    consent::{Consent, Decision, defeated_by},
    request::{self, Request},
    shelf::Label,
};
use serde_json::{Value, json};

use super::open::{Packed, qualified};
use crate::{
    commands::inspect::describe_node,
    context::{Context, Result},
    target::Target,
};

/// `path` is how the person named it.
pub fn print(context: &Context, path: &str, target: &Target, pack: &Packed) -> Result {
    let Packed { label, consents, is_installed } = pack;
    let imports = BTreeSet::from_iter(target.plugins().flat_map(|plugin| &plugin.description.imports));
    let mut whole = summary(context, label)?;
    whole["nodes"] = json!(Vec::from_iter(target.entries().map(|(_, node)| node)));
    whole["imports"] = json!(imports);
    whole["plugins"] = json!(Vec::from_iter(target.plugins().map(|plugin| &plugin.pin)));
    whole["config"] = json!(target.main.description.config);

    let mut lines = heading(context, label)?;
    lines.extend(entries(path, target));
    lines.push(String::new());
    let offered = Vec::from_iter(label.about.grants.iter().flatten().map(|it| Consent::offered(it, "")));
    lines.extend(requests(if *is_installed { consents } else { &offered }, &[]));
    if label.about.grants.is_none() {
        lines.push("It lists no grants, so it takes any that a flag or a calling pack gives it.".into());
    }
    lines.push(String::new());
    if !target.others.is_empty() {
        lines.push(format!("Plugins: {}", Vec::from_iter(target.plugins().map(|it| &*it.pin.name)).join(", ")));
    }
    lines.extend(target.main.description.config.as_ref().map(|config| format!("Configuration: {config}")));
    let packages = Vec::from_iter(BTreeSet::from_iter(imports.iter().filter_map(|it| it.split(['/', '@']).next())));
    lines.push(format!("Imports: {}", if packages.is_empty() { "nothing".into() } else { packages.join(", ") }));
    context.print(&whole, || lines)
}

/// How to run each entry node, after a blank line.
pub fn entries(path: &str, target: &Target) -> Vec<String> {
    let mut lines = Vec::new();
    for (plugin, node) in target.entries() {
        let mut node = node.clone();
        if target.entries().filter(|(_, other)| other.name == node.name).count() > 1 {
            node.name = qualified(plugin, &node);
        }
        lines.push(String::new());
        lines.extend(describe_node(path, &node, false));
    }
    lines
}

pub fn summary(context: &Context, label: &Label) -> Result<Value> {
    let Label { about, digest, signer, dependencies } = label;
    let known = signer.map(|key| context.keys().knows(key)).transpose()?.flatten();
    let requests = Vec::from_iter(about.grants.iter().flatten());
    let dependencies = dependencies.iter().map(|label| summary(context, label)).collect::<Result<Vec<_>>>()?;
    Ok(json!({
        "name": about.name, "version": about.version, "description": about.description, "digest": digest,
        "signer": signer, "trusted": known.is_some(), "grants": requests, "dangers": request::dangers(&requests),
        "dependencies": dependencies,
    }))
}

pub fn heading(context: &Context, label: &Label) -> Result<Vec<String>> {
    let mut lines = vec![label.about.title()];
    // On one line, so that none of it passes for what follows.
    let description = label.about.description.as_ref().map(|text| Vec::from_iter(text.split_whitespace()).join(" "));
    lines.extend(description.map(|text| format!("  \"{text}\"")));
    if let Some(digest) = &label.digest {
        lines.extend([format!("Digest: {digest}"), format!("Signer: {}", signer(context, label.signer)?)]);
    }
    let mut dependencies = Vec::from_iter(&label.dependencies);
    while let Some(dependency) = dependencies.pop() {
        lines.push(format!("Includes: {}, signer {}", dependency.about.title(), signer(context, dependency.signer)?));
        dependencies.extend(&dependency.dependencies);
    }
    Ok(lines)
}

pub fn signer(context: &Context, key: Option<PublicKey>) -> Result<String> {
    let Some(key) = key else { return Ok("none, it is not signed".into()) };
    Ok(match context.keys().knows(key)? {
        Some(known) if known.own => format!("{key} (your key `{}`)", known.name),
        Some(known) => format!("{key} (trusted as `{}`)", known.name),
        None => format!("{key} (not a key that you trust)"),
    })
}

/// The numbered requests, and what is dangerous in those that are on. `new` marks some.
pub fn requests(consents: &[Consent], new: &[bool]) -> Vec<String> {
    if consents.is_empty() {
        return vec!["It asks for nothing.".into()];
    }
    let mut lines = vec!["It asks to:".to_owned()];
    for (index, consent) in consents.iter().enumerate() {
        let state = match consent.decision {
            Decision::Allowed => "",
            Decision::Ask => " [ask each time]",
            Decision::Denied if defeated_by(consents, consent).is_some() => " [off, but another request allows it]",
            Decision::Denied if consent.request.optional => " [optional, off]",
            Decision::Denied => " [denied]",
        };
        let mark = if new.get(index) == Some(&true) { "NEW: " } else { "" };
        lines.push(format!("{:>3}. {mark}{}{state}", index + 1, consent.granted().words()));
        lines.extend(consent.narrowed.as_ref().map(|_| format!("     narrowed from `{}`", consent.request.what)));
        lines.push(format!("     Its reason: \"{}\"", consent.request.reason));
    }
    let on: Vec<Request> = consents.iter().filter(|it| it.decision != Decision::Denied).map(Consent::granted).collect();
    lines.extend(request::dangers(&Vec::from_iter(&on)).iter().map(|danger| format!("DANGER: {danger}")));
    lines
}
