//! Finds what proves to a provider who is asking.
//!
//! Invariant: a key is held only in memory, and no message holds one.

use std::{collections::BTreeMap, fmt, sync::Arc};

use plane_graph::{
    Failure,
    grants::{Origin, address},
    seam::Denial,
};
use serde::{Deserialize, Serialize};

use super::{
    aws,
    catalog::{Key, Model, origin_of},
    providers::Api,
};
use crate::{SecretValue, http::Client, run::Run};

/// The variables that hold providers' keys, and those that AWS's chain reads.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyVariables(pub BTreeMap<String, String>);

impl fmt::Debug for KeyVariables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl KeyVariables {
    pub const SUFFIX: &str = "_API_KEY";

    pub fn from_env() -> Self {
        let all = std::env::vars_os();
        let text = all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_wanted = |name: &str| name.ends_with(Self::SUFFIX) || name.starts_with("AWS_");
        Self(text.filter(|(name, value)| is_wanted(name) && !value.trim().is_empty()).collect())
    }
}

pub(super) enum Proof {
    None,
    Key {
        value: SecretValue,
        /// Where a person finds it.
        source: String,
    },
    Aws(Box<aws::Identity>),
}

/// Where a model's requests go, and what they carry.
pub(super) struct Access {
    pub base_url: String,
    pub origin: Origin,
    pub proof: Proof,
}

/// `variables` is none if nobody has supplied the run's, as after a crash. `wants_key` says that the
/// server has turned down a request without one.
pub(super) async fn access(
    model: &Model,
    variables: Option<Arc<KeyVariables>>,
    wants_key: bool,
    client: &Arc<Client>,
    run: &Arc<Run>,
) -> Result<Access, Denial> {
    let (provider, title) = (model.provider, model.title());
    let names = match &model.key {
        Key::Variable(name) => vec![name.as_str()],
        _ => provider.key_variables.to_vec(),
    };
    let first = names.first().copied().unwrap_or_default();
    let unsupplied = || Denial::NeedsSecret {
        name: first.into(),
        why: format!("the key for {title} comes from your variables, whose values plane keeps only in memory"),
    };
    let aws = match (provider.api, &variables) {
        (Api::Bedrock, Some(variables)) => Some(run.aws.chain(variables, client, run)),
        (Api::Bedrock, None) if model.region.is_none() || !matches!(model.key, Key::Secret(_)) => {
            return Err(unsupplied());
        }
        _ => None,
    };
    let region = match (&model.region, &aws) {
        (None, Some(chain)) => chain.region().await.map_err(Denial::Refused)?,
        (region, _) => region.clone().unwrap_or_default(),
    };
    let base_url = match (&model.base_url, provider.api) {
        (Some(url), _) => url.clone(),
        (None, Api::Bedrock) => aws::base_url(&region),
        (None, _) => provider.base_url.into(),
    };
    let origin = origin_of(&base_url).map_err(Denial::Refused)?;

    let is_exposed = model.key == Key::Usual && !origin.tls && !address::is_loopback(&origin.host);
    let needs_key = wants_key || model.key != Key::Usual || (provider.needs_key && model.base_url.is_none());
    let found = names.iter().find_map(|&name| Some((name, variables.as_ref()?.0.get(name)?)));
    let proof = match (&model.key, found, aws) {
        (Key::None, ..) => Proof::None,
        (Key::Secret(grant), ..) => Proof::Key { value: run.keyring.value(grant).await?, source: "its `key`".into() },
        _ if is_exposed && wants_key => {
            let message = format!("{title} wants a key, and `{first}` is not sent to {origin} in the clear");
            let hint = format!("use `https://`, or set `key = \"env:{first}\"` if the network is yours");
            return Err(Denial::Refused(Failure::error(message).hint(hint)));
        }
        _ if is_exposed => Proof::None,
        (_, Some((name, value)), _) => {
            let unusable = |why| Denial::Refused(Failure::invalid(format!("`{name}` holds no key: {why}")));
            Proof::Key { value: SecretValue::new(value.as_bytes()).map_err(unusable)?, source: format!("`{name}`") }
        }
        (Key::Usual, None, Some(chain)) => Proof::Aws(chain.identity(&region).await.map_err(Denial::Refused)?.into()),
        _ if !needs_key => Proof::None,
        _ if variables.is_none() => return Err(unsupplied()),
        _ => {
            let hint = match run.keyring.reads_variables {
                true => "set it for each worker, since keys do not travel, or give the model a `key` in config.toml",
                false => "export it, or give the model a `key` in config.toml",
            };
            return Err(Denial::Refused(
                Failure::error(format!("{title} needs a key, and `{first}` is not set")).hint(hint),
            ));
        }
    };
    Ok(Access { base_url, origin, proof })
}

impl Proof {
    /// What a server might echo.
    pub fn secrets(&self) -> Vec<&str> {
        match self {
            Self::None => Vec::new(),
            Self::Key { value, .. } => vec![value.text()],
            Self::Aws(identity) => identity.secrets(),
        }
    }
}
