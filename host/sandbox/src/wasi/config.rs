//! `wasi:config/store`.
//!
//! Invariant: a node reads its configuration once, so it never sees half of a change.

use plane_graph::{
    call::Reply,
    effect::{Effect, EffectReply},
};
use wasmtime::{
    Result,
    component::{ComponentType, Lower},
};

use crate::{
    link::Links,
    state::{State, unexpected},
};

/// A pre-release links only to its very own name.
const VERSIONS: [&str; 3] = ["0.2.0-draft", "0.2.0-rc.1", "0.2.0"];

#[derive(ComponentType, Lower)]
#[component(variant)]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    #[expect(dead_code, reason = "the guest's type has it")]
    Io(String),
}

async fn entries(state: &mut State) -> Result<Result<&[(String, String)], ConfigError>> {
    if state.wasi.config.is_none() {
        match state.call(Effect::Config).await? {
            Reply::Effect(EffectReply::Config(entries)) => state.wasi.config = Some(entries),
            Reply::Failed(failure) => return Ok(Err(ConfigError::Upstream(failure.message))),
            other => return Err(unexpected(other)),
        }
    }
    Ok(Ok(state.wasi.config.as_deref().unwrap_or_default()))
}

pub fn link(links: &mut Links) -> Result<()> {
    for version in VERSIONS {
        let mut api = links.interface(format!("wasi:config/store@{version}"))?;
        api.recorded("get", async |state: &mut State, (key,): (String,)| {
            let found = entries(state).await?.map(|entries| entries.iter().find(|(name, _)| *name == key));
            Ok((found.map(|entry| entry.map(|(_, value)| value.clone())),))
        })?;
        api.recorded("get-all", async |state: &mut State, (): ()| Ok((entries(state).await?.map(<[_]>::to_vec),)))?;
    }
    Ok(())
}
