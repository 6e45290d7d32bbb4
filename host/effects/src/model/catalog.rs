//! Turns the name that a node gives into the models that may answer.
//!
//! Invariant: only the operator says where a request goes. A node chooses among names.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use plane_graph::{
    Failure,
    grants::{Origin, SecretGrant, Target},
    pack,
    text::{shorten, suggest},
    usage::Price,
};
use serde_json::{Map, Value};

use super::providers::{Api, PROVIDERS, Provider};

/// One model at one provider.
#[derive(Clone, Debug)]
pub struct Model {
    pub provider: &'static Provider,
    /// The provider's own name for it.
    pub name: String,
    /// In place of the provider's. It does not end in `/`.
    pub base_url: Option<String>,
    pub key: Key,
    pub region: Option<String>,
    /// The replies of a scripted model.
    pub file: Option<PathBuf>,
    pub price: Option<Price>,
    pub max_tokens: Option<u32>,
    /// How often a call is tried while the provider is busy or out of reach.
    pub attempts: u32,
    /// Merged into the body of each request to chat.
    pub extra: Map<String, Value>,
    /// The names of the models that are tried, in order, if it gives no answer.
    pub fallbacks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    /// The provider's usual variable, if it is set.
    Usual,
    Variable(String),
    /// A file or a command.
    Secret(SecretGrant),
    None,
}

impl Model {
    pub fn new(provider: &'static Provider, name: &str) -> Self {
        Self {
            provider,
            name: name.into(),
            base_url: None,
            key: Key::Usual,
            region: None,
            file: None,
            price: (provider.api == Api::Scripted).then(Price::default),
            max_tokens: None,
            attempts: 4,
            extra: Map::new(),
            fallbacks: Vec::new(),
        }
    }

    /// Checks a base URL, and gives it as [`Self::base_url`] holds it.
    pub fn read_url(text: &str) -> Result<String, Failure> {
        let url = Target::new("POST", text.trim())?.url;
        if url.query().is_some() {
            return Err(Failure::invalid("a base URL has no query").hint("write it like `http://127.0.0.1:8080/v1`"));
        }
        Ok(url.as_str().trim_end_matches('/').into())
    }

    /// `PROVIDER/MODEL`.
    pub fn title(&self) -> String {
        format!("{}/{}", self.provider.name, shorten(&self.name, 200))
    }

    /// Whether the two may be one model, whatever their dates and whoever serves them.
    pub(super) fn resembles(&self, other: &Self) -> bool {
        let (this, that) = (family(&self.name), family(&other.name));
        // Bedrock puts a region and a maker first.
        this.ends_with(&that) || that.ends_with(&this)
    }

    /// The same model at a base URL or, if it is scripted, in a file.
    pub(super) fn at(&self, place: &str) -> Result<Self, Failure> {
        Ok(match self.provider.api {
            Api::Scripted if !place.starts_with('/') => {
                return Err(Failure::invalid("a script's path in a grant must start with `/`"));
            }
            Api::Scripted => Self { file: Some(place.into()), ..self.clone() },
            _ => Self { base_url: Some(Self::read_url(place)?), ..self.clone() },
        })
    }
}

/// The words of a model's name, without its owner, its tag, and all from its date or revision on.
fn family(name: &str) -> Vec<String> {
    let name = name.rsplit('/').next().and_then(|own| own.split([':', '@']).next()).unwrap_or_default();
    let is_revision = |word: &str| {
        matches!(word, "latest" | "preview" | "exp" | "0" | "v1" | "v2")
            || (word.len() >= 3 && word.bytes().all(|it| it.is_ascii_digit()))
    };
    let words = name.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).enumerate();
    words.take_while(|(place, word)| *place == 0 || !is_revision(word)).map(|(_, word)| word).collect()
}

pub(super) fn origin_of(base_url: &str) -> Result<Origin, Failure> {
    Ok(Target::new("POST", base_url)?.origin)
}

#[derive(Clone, Debug)]
pub enum Alias {
    Model(Arc<Model>),
    /// Another alias, or a provider's model.
    SameAs(String),
}

pub type Aliases = BTreeMap<String, Alias>;

/// All the aliases of the configuration. The narrowest that has a name counts.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub everywhere: Aliases,
    /// By plugin or pack, and by node type or none.
    pub narrower: BTreeMap<(String, Option<String>), Aliases>,
}

impl Catalog {
    /// The model that `name` means to a node, and then its fallbacks and theirs.
    pub fn resolve(&self, name: &str, plugin: &str, node: Option<&str>) -> Result<Vec<Arc<Model>>, Failure> {
        let owners = [(plugin, node), (pack::pack_of(plugin), node), (plugin, None), (pack::pack_of(plugin), None)];
        let narrower = owners.map(|(owner, node)| self.narrower.get(&(owner.into(), node.map(String::from))));
        let layers: Vec<&Aliases> = narrower.into_iter().flatten().chain([&self.everywhere]).collect();
        let (mut models, mut seen, mut unvisited) = (Vec::new(), Vec::new(), vec![name.to_owned()]);
        while let Some(name) = unvisited.pop() {
            if seen.contains(&name) {
                continue;
            }
            match layers.iter().find_map(|aliases| aliases.get(&name)) {
                Some(Alias::SameAs(other)) => unvisited.push(other.clone()),
                Some(Alias::Model(model)) => {
                    unvisited.extend(model.fallbacks.iter().rev().cloned());
                    models.push(model.clone());
                }
                None => {
                    let (provider, own_name) = Provider::of_model(&name).ok_or_else(|| unknown(&name, &layers))?;
                    models.push(Arc::new(Model::new(provider, own_name)));
                }
            }
            seen.push(name);
        }
        if models.is_empty() {
            return Err(
                Failure::invalid(format!("the alias `{name}` leads back to itself")).hint("have it name a model")
            );
        }
        Ok(models)
    }

    /// The files and commands that hold keys.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretGrant> {
        let aliases = self.narrower.values().chain([&self.everywhere]).flat_map(Aliases::values);
        aliases.filter_map(|alias| match alias {
            Alias::Model(model) if let Key::Secret(grant) = &model.key => Some(grant),
            _ => None,
        })
    }
}

fn unknown(name: &str, layers: &[&Aliases]) -> Failure {
    let name = shorten(name, 100);
    let hint = match name.split_once('/') {
        Some((provider, _)) => format!("name its provider: {}", suggest(provider, PROVIDERS.iter().map(|it| it.name))),
        None => {
            let known: Vec<&str> = layers.iter().flat_map(|aliases| aliases.keys()).map(String::as_str).collect();
            let or = if known.is_empty() { String::new() } else { format!(", or {}", suggest(&name, known)) };
            format!("add `[models.{name}]` to config.toml, with its `provider` and `model`{or}")
        }
    };
    Failure::invalid(format!("there is no model `{name}`")).hint(hint)
}
