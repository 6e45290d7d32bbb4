//! A client of the OCI distribution API.
//!
//! Invariant: whatever is fetched by digest is checked against it, and stored credentials go only
//! to their own registry, or to the token service that it names, and only once it has asked.

use bytes::Bytes;
use http::StatusCode;
use plane_graph::Failure;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{
    artifact::{self, Listing},
    credentials::{self, Credential},
    reference::{Reference, is_digest},
    web::{self, Reply, SMALL, Web},
};
use crate::{
    archive::{LARGEST_FILE, sha256},
    pack::PackFile,
};

pub struct Registry {
    web: Web,
    reference: Reference,
    /// What a token is asked for.
    actions: &'static str,
    authorization: Option<String>,
}

impl Registry {
    pub fn new(reference: Reference) -> Self {
        Self { web: Web::default(), reference, actions: "pull", authorization: None }
    }

    /// The bytes of the pack or the plugin.
    pub async fn pull(mut self) -> Result<Bytes, Failure> {
        let Reference { tag, digest, .. } = self.reference.clone();
        let mut listing = self.listing(digest.or(tag).as_deref().unwrap_or("latest")).await?;
        if let Some(digest) = listing.inner().map(|inner| inner.digest.clone()).filter(|digest| is_digest(digest)) {
            listing = self.listing(&digest).await?;
        }
        let layer = listing.layer().filter(|layer| is_digest(&layer.digest)).ok_or_else(|| {
            Failure::invalid(format!("{} is neither a pack nor a WebAssembly artifact", self.reference))
                .hint("a container image cannot be installed")
        })?;
        self.get("blobs", &layer.digest, LARGEST_FILE).await
    }

    /// Gives the reference with its tag, which is by default the pack's version, and its digest.
    pub async fn push(mut self, file: &PackFile) -> Result<Reference, Failure> {
        if self.reference.digest.is_some() {
            return Err(Failure::invalid("a push gives the digest, so it takes none").hint("name a tag"));
        }
        self.actions = "pull,push";
        let version = file.pack.about.version.as_ref().map(|version| version.replace('+', "_"));
        let tag = self.reference.tag.clone().or(version).unwrap_or_else(|| "latest".into());
        let (config, manifest) = artifact::describe(file)?;
        self.upload(config.into()).await?;
        self.upload(file.bytes.clone()).await?;
        let (url, digest) = (self.url(&format!("manifests/{tag}"))?, sha256(&manifest));
        let reply = self.send("PUT", url, ("content-type", artifact::MANIFEST), manifest.into(), SMALL).await?;
        self.succeeded(reply)?;
        Ok(Reference { tag: Some(tag), digest: Some(digest), ..self.reference })
    }

    async fn upload(&mut self, blob: Bytes) -> Result<(), Failure> {
        const BYTES: (&str, &str) = ("content-type", "application/octet-stream");
        let digest = sha256(&blob);
        let (known, uploads) = (self.url(&format!("blobs/{digest}"))?, self.url("blobs/uploads/")?);
        if self.send("HEAD", known, BYTES, Bytes::new(), SMALL).await?.status.is_success() {
            return Ok(());
        }
        let begun = self.send("POST", uploads, BYTES, Bytes::new(), SMALL).await?;
        let mut place = self.succeeded(begun)?.location()?;
        place.query_pairs_mut().append_pair("digest", &digest);
        let stored = self.send("PUT", place, BYTES, blob, SMALL).await?;
        self.succeeded(stored).map(drop)
    }

    async fn listing(&mut self, name: &str) -> Result<Listing, Failure> {
        serde_json::from_slice(&self.get("manifests", name, SMALL).await?)
            .map_err(|error| Failure::error(format!("the manifest of {} is malformed: {error}", self.reference)))
    }

    async fn get(&mut self, kind: &str, name: &str, most: u64) -> Result<Bytes, Failure> {
        let url = self.url(&format!("{kind}/{name}"))?;
        let reply = self.send("GET", url, ("accept", artifact::ACCEPTED), Bytes::new(), most).await?;
        let body = self.succeeded(reply)?.body;
        if is_digest(name) && sha256(&body) != name {
            return Err(Failure::invalid(format!("{} sent something other than {name}", self.reference.host)));
        }
        Ok(body)
    }

    fn url(&self, path: &str) -> Result<Url, Failure> {
        self.reference.api.join(path).map_err(|error| Failure::invalid(error.to_string()))
    }

    fn succeeded(&self, reply: Reply) -> Result<Reply, Failure> {
        let doing = format!("{} {}", if self.actions == "pull" { "pull" } else { "push to" }, self.reference);
        let hint = match reply.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!("log in with `docker login {}`", self.reference.host)
            }
            StatusCode::NOT_FOUND => "check the name and the tag, which is `latest` unless you give one".into(),
            _ => "try again later".into(),
        };
        reply.expect_success(&doing).map_err(|failure| failure.hint(hint))
    }

    /// Logs in and sends it again if the registry asks for that.
    async fn send(
        &mut self,
        method: &str,
        url: Url,
        header: (&str, &str),
        body: Bytes,
        most: u64,
    ) -> Result<Reply, Failure> {
        let mut has_logged_in = false;
        loop {
            let is_own = |url: &Url| url.origin() == self.reference.api.origin();
            let authorization = self.authorization.as_deref().filter(|_| is_own(&url));
            let headers =
                Vec::from_iter(authorization.map(|value| ("authorization", value)).into_iter().chain([header]));
            let reply = self.web.follow(method, url.clone(), &headers, body.clone(), most).await?;
            let is_challenged = reply.status == StatusCode::UNAUTHORIZED && is_own(&reply.url) && !has_logged_in;
            match reply.header("www-authenticate").filter(|_| is_challenged) {
                Some(challenge) => self.authorization = self.log_in(challenge).await?,
                None => return Ok(reply),
            }
            has_logged_in = true;
        }
    }

    async fn log_in(&self, challenge: &str) -> Result<Option<String>, Failure> {
        let credential = credentials::find(&self.reference.host)?;
        let basic = match &credential {
            Some(Credential::Basic(pair)) => Some(format!("Basic {pair}")),
            _ => None,
        };
        let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
        if !scheme.eq_ignore_ascii_case("bearer") {
            return Ok(basic);
        }
        let realm = parameter(parameters, "realm").and_then(|realm| Url::parse(realm).ok());
        let mut realm = realm.ok_or_else(|| Failure::error("the registry asks for a token, but not from where"))?;
        web::check_hop(&self.reference.api, &realm)?;
        let scope = format!("repository:{}:{}", self.reference.repository, self.actions);
        let asked = parameter(parameters, "service")
            .map(|service| ("service", service))
            .into_iter()
            .chain([("scope", &*scope)]);
        let reply = if let Some(Credential::Identity(token)) = &credential {
            let grant = [("grant_type", "refresh_token"), ("client_id", "plane"), ("refresh_token", token)];
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(asked.chain(grant)).finish();
            self.web
                .send("POST", realm, &[("content-type", "application/x-www-form-urlencoded")], form.into(), SMALL)
                .await?
        } else {
            realm.query_pairs_mut().extend_pairs(asked);
            self.web.get(realm, &Vec::from_iter(basic.as_deref().map(|basic| ("authorization", basic))), SMALL).await?
        };
        let answer: Value = serde_json::from_slice(&self.succeeded(reply)?.body).unwrap_or_default();
        Ok(answer["token"].as_str().or(answer["access_token"].as_str()).map(|token| format!("Bearer {token}")))
    }
}

/// A value in `name="value",…`. Neither a realm nor a service holds a comma.
fn parameter<'a>(parameters: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = parameters.split(',').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().trim_matches('"'))
}
