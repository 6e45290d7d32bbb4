//! What `docker login` has stored. Invariant: no message holds any of it.

use std::{
    collections::BTreeMap,
    env,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use data_encoding::BASE64;
use plane_graph::Failure;
use serde::Deserialize;

use super::reference::DOCKER_HUB;
use crate::read_text;

pub enum Credential {
    /// `USER:PASSWORD` in Base64.
    Basic(String),
    /// An OAuth refresh token.
    Identity(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: BTreeMap<String, Stored>,
    creds_store: String,
    cred_helpers: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    auth: String,
    identitytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Helped {
    username: String,
    secret: String,
}

pub fn find(host: &str) -> Result<Option<Credential>, Failure> {
    let directory = env::var_os("DOCKER_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
    let Some(directory) = directory.or_else(|| Some(env::home_dir()?.join(".docker"))) else { return Ok(None) };
    let path = directory.join("config.json");
    let Some(text) = read_text(&path)? else { return Ok(None) };
    let config: Config = serde_json::from_str(&text).map_err(|error| {
        Failure::invalid(format!("`{}` is malformed at line {}", path.display(), error.line())).hint("log in again")
    })?;
    let server = if host == DOCKER_HUB { "https://index.docker.io/v1/" } else { host };
    let helper = config.cred_helpers.get(server).unwrap_or(&config.creds_store);
    if !helper.is_empty() {
        return ask_helper(&format!("docker-credential-{helper}"), server);
    }
    let host_of = |key: &str| key.rsplit("://").next().and_then(|rest| rest.split('/').next()).map(str::to_lowercase);
    Ok(config.auths.into_iter().find(|(key, _)| host_of(key) == host_of(server)).and_then(|(_, stored)| {
        let identity = Some(stored.identitytoken).filter(|token| !token.is_empty()).map(Credential::Identity);
        identity.or(Some(stored.auth).filter(|auth| !auth.is_empty()).map(Credential::Basic))
    }))
}

/// A helper fails if it has nothing for the server.
fn ask_helper(program: &str, server: &str) -> Result<Option<Credential>, Failure> {
    let spawned = Command::new(program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let output = spawned.and_then(|mut child| {
        // One that answers without reading has closed the pipe.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(server.as_bytes()));
        child.wait_with_output()
    });
    let output = output.map_err(|error| {
        Failure::error(format!("cannot run `{program}`, which Docker's `config.json` names: {error}"))
            .hint("install it, or set DOCKER_CONFIG to another directory")
    })?;
    let helped = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
    Ok(helped.map(|Helped { username, secret }| match &*username {
        "<token>" => Credential::Identity(secret),
        _ => Credential::Basic(BASE64.encode(format!("{username}:{secret}").as_bytes())),
    }))
}
