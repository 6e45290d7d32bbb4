//! `[models]`: the aliases by which nodes name models.

use std::sync::Arc;

use plane_effects::model::{Alias, Aliases, Api, Catalog, Key, KeyVariables, Model, PROVIDERS, Provider};
use plane_graph::{
    Failure,
    grants::{SecretGrant, Service},
    usage::{Money, Price},
};

use super::{Config, document::Entry, pace::parse_count, standing::whole_path};

const KEYS: [&str; 11] =
    ["provider", "model", "base_url", "key", "region", "file", "price", "max_tokens", "attempts", "fallbacks", "extra"];

pub fn read(table: &Entry) -> Result<Aliases, Failure> {
    let alias = |entry: &Entry| {
        let name = Service::Model.parse_name(entry.name).map_err(|failure| entry.blame(failure))?;
        let alias = match entry.is_table() {
            true => Alias::Model(Arc::new(read_model(entry)?)),
            false => Alias::SameAs(entry.read(|text| Service::Model.parse_name(text))?),
        };
        Ok((name, alias))
    };
    table.table()?.iter().map(alias).collect()
}

fn read_model(table: &Entry) -> Result<Model, Failure> {
    let entries = table.table()?;
    if let Some(unknown) = entries.iter().find(|entry| !KEYS.contains(&entry.name)) {
        let quotes = Failure::invalid("a name with dots needs quotes").hint("write it like `[models.\"gpt-4.1\"]`");
        let is_split = unknown.is_table() && unknown.name.starts_with(|c: char| c.is_ascii_digit());
        return Err(if is_split { unknown.blame(quotes) } else { unknown.unknown(KEYS) });
    }
    let find = |name: &str| entries.iter().find(|entry| entry.name == name);
    let name = find("model").map(|entry| entry.read(trimmed)).transpose()?;
    let provider = find("provider").map(|entry| entry.read(provider)).transpose()?;
    let mut model = match (provider, name.as_deref(), Provider::of_model(name.as_deref().unwrap_or(table.name))) {
        (Some(provider), Some(name), _) => Model::new(provider, name),
        (Some(provider), None, Some((routed, name))) if routed == provider => Model::new(provider, name),
        (Some(provider), None, _) if provider.api == Api::Scripted => Model::new(provider, table.name),
        (None, _, Some((provider, name))) => Model::new(provider, name),
        _ => {
            let failure = Failure::invalid("it needs a `provider` and a `model`");
            return Err(table.blame(failure.hint("write them like `provider = \"openai\"` and `model = \"gpt-5\"`")));
        }
    };
    for entry in &entries {
        match entry.name {
            "base_url" => model.base_url = Some(entry.read(Model::read_url)?),
            "key" => model.key = entry.read(key)?,
            "region" => model.region = Some(entry.read(trimmed)?),
            "file" => model.file = Some(entry.read(|text| whole_path(text.trim()))?.into()),
            "price" => model.price = Some(read_price(entry)?),
            "max_tokens" => model.max_tokens = Some(entry.read(parse_count)?.get()),
            "attempts" => model.attempts = entry.read(parse_count)?.get(),
            "fallbacks" => {
                let name = |item: &Entry| item.read(|text| Service::Model.parse_name(text));
                model.fallbacks = entry.items().iter().map(name).collect::<Result<_, _>>()?;
            }
            "extra" => {
                let field = |field: &Entry| Ok((field.name.into(), field.json()?));
                model.extra = entry.table()?.iter().map(field).collect::<Result<_, Failure>>()?;
            }
            _ => {}
        }
    }
    if (model.provider.api == Api::Scripted) != model.file.is_some() {
        return Err(table.blame(Failure::invalid("a scripted model, and no other, has the `file` of its replies")));
    }
    Ok(model)
}

fn trimmed(text: &str) -> Result<String, Failure> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or_else(|| Failure::invalid("it is empty"))
}

fn provider(text: &str) -> Result<&'static Provider, Failure> {
    Provider::named(text.trim()).ok_or_else(|| Failure::unknown("provider", text, PROVIDERS.iter().map(|it| it.name)))
}

/// No message repeats the text, which may be the key itself.
fn key(text: &str) -> Result<Key, Failure> {
    let secret = |source: String| SecretGrant::parse(&format!("MODEL_KEY={source}@model.invalid"), "/".as_ref());
    match text.trim().split_once(':') {
        None if text.trim().eq_ignore_ascii_case("none") => Ok(Key::None),
        Some(("env", name)) if name.ends_with(KeyVariables::SUFFIX) => Ok(Key::Variable(name.trim().into())),
        Some(("env", _)) => Err(Failure::invalid(format!("a key's variable must end in `{}`", KeyVariables::SUFFIX))
            .hint("rename it, since plane reads no other variable of yours")),
        Some(("file", path)) => secret(format!("file:{}", whole_path(path.trim())?)).map(Key::Secret),
        Some(("cmd", line)) => secret(format!("cmd:{line}")).map(Key::Secret),
        _ => Err(Failure::invalid("it must say where the key is, and not hold it")
            .hint("write `env:NAME`, `file:PATH`, `cmd:PROGRAM` or `none`")),
    }
}

fn read_price(table: &Entry) -> Result<Price, Failure> {
    const KINDS: [&str; 4] = ["input", "output", "cache_read", "cache_write"];
    let mut prices = [None; KINDS.len()];
    for entry in table.table()? {
        let index = KINDS.iter().position(|kind| *kind == entry.name).ok_or_else(|| entry.unknown(KINDS))?;
        prices[index] = Some(entry.read(str::parse::<Money>)?);
    }
    let [Some(input), Some(output), cache_read, cache_write] = prices else {
        let failure = Failure::invalid("it needs `input` and `output`, each for a million tokens");
        return Err(table.blame(failure.hint("write it like `price = { input = 1.25, output = 10 }`")));
    };
    Ok(Price { input, output, cache_read: cache_read.unwrap_or(input), cache_write: cache_write.unwrap_or(input) })
}

impl Config {
    pub fn catalog(&self) -> Catalog {
        let mut catalog = Catalog { everywhere: self.everywhere.models.clone(), ..Catalog::default() };
        for (name, plugin) in &self.plugins {
            let nodes = plugin.nodes.iter().map(|(node, section)| (Some(node.clone()), &section.models));
            let given = nodes.chain([(None, &plugin.own.models)]).filter(|(_, aliases)| !aliases.is_empty());
            catalog.narrower.extend(given.map(|(node, aliases)| ((name.clone(), node), aliases.clone())));
        }
        catalog
    }

    /// Finds an alias or a fallback that leads nowhere, before a call depends on it.
    pub(super) fn check_models(&self) -> Result<(), Failure> {
        let catalog = self.catalog();
        let narrower =
            catalog.narrower.iter().map(|((plugin, node), aliases)| (plugin.as_str(), node.as_deref(), aliases));
        for (plugin, node, aliases) in narrower.chain([("", None, &catalog.everywhere)]) {
            for name in aliases.keys() {
                catalog
                    .resolve(name, plugin, node)
                    .map_err(|failure| failure.context(format_args!("`models.{name}`")))?;
            }
        }
        Ok(())
    }
}
