//! AWS's standard chain of credentials, read with the user's variables, and its signatures.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use data_encoding::HEXLOWER;
use http::{Request, Response};
use parking_lot::Mutex;
use plane_graph::Failure;
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, PayloadChecksumMode, PayloadHash, PercentEncodingMode, RequestSigner,
    SharedConfig,
};
use reqsign_core::{Context, Error, HttpSend, Signer, Sleep, StaticEnv, crypto::CryptoProvider};
use ring::{digest, hmac};
use tokio::sync::OnceCell;

use super::keys::KeyVariables;
use crate::{
    http::{Client, Deadline, Fault},
    run::Run,
};

/// Off AWS, nothing answers at the plain addresses of its metadata services.
const PATIENCE_WITH_METADATA_MS: u64 = 2_000;
const PATIENCE_MS: u64 = 30_000;
const LARGEST_REPLY: u64 = 1 << 20;

pub(super) fn base_url(region: &str) -> String {
    let domain = match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    format!("https://bedrock-runtime.{region}.{domain}")
}

/// One run's chain, which keeps credentials until they expire.
#[derive(Default)]
pub(crate) struct Kept(Mutex<Option<(Arc<KeyVariables>, Arc<Chain>)>>);

pub(super) struct Chain {
    context: Context,
    region: OnceCell<String>,
    by_region: Mutex<HashMap<String, Signer<Credential>>>,
}

pub(super) struct Identity {
    signer: Signer<Credential>,
    credential: Credential,
}

impl Kept {
    pub(super) fn chain(&self, variables: &Arc<KeyVariables>, client: &Arc<Client>, run: &Arc<Run>) -> Arc<Chain> {
        let mut kept = self.0.lock();
        if let Some((_, chain)) = kept.as_ref().filter(|(known, _)| Arc::ptr_eq(known, variables)) {
            return chain.clone();
        }
        let context = Context::new()
            .with_env(StaticEnv { home_dir: std::env::home_dir(), envs: variables.0.clone().into_iter().collect() })
            .with_file_read(reqsign_file_read_tokio::TokioFileRead)
            .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
            .with_http_send(Web(client.clone(), Arc::downgrade(run)))
            .with_sleep(Local)
            .with_crypto(Local);
        let chain = Chain { context, region: OnceCell::new(), by_region: Mutex::default() };
        kept.insert((variables.clone(), chain.into())).1.clone()
    }
}

impl Chain {
    pub async fn region(&self) -> Result<String, Failure> {
        let find = async || {
            let found = SharedConfig::new().resolve_region(&self.context).await;
            let found = found.map_err(|error| Failure::error(format!("cannot read AWS's configuration: {error}")))?;
            found.ok_or_else(|| {
                Failure::error("Bedrock needs a region, and `AWS_REGION` is not set")
                    .hint("export it, or give the model a `region` in config.toml")
            })
        };
        self.region.get_or_try_init(find).await.cloned()
    }

    pub async fn identity(&self, region: &str) -> Result<Identity, Failure> {
        let new = || {
            let rules = RequestSigner::new("bedrock", region)
                .with_percent_encoding_mode(PercentEncodingMode::Double)
                .with_payload_checksum_mode(PayloadChecksumMode::NoHeader);
            Signer::new(self.context.clone(), DefaultCredentialProvider::new(), rules)
        };
        let signer = self.by_region.lock().entry(region.into()).or_insert_with(new).clone();
        // Its error may quote a file or a program's output, so it is not passed on.
        let found = Deadline::after(PATIENCE_MS).bound(signer.credential_for(None)).await.ok().and_then(Result::ok);
        let credential = found.ok_or_else(|| {
            Failure::error("Bedrock needs credentials: `AWS_ACCESS_KEY_ID` is not set, and no profile or role gave any")
                .hint("export it with `AWS_SECRET_ACCESS_KEY`, or `AWS_PROFILE`, or `AWS_BEARER_TOKEN_BEDROCK`")
        })?;
        Ok(Identity { signer, credential })
    }
}

impl Identity {
    pub fn secrets(&self) -> Vec<&str> {
        let Credential { secret_access_key, session_token, .. } = &self.credential;
        session_token.iter().chain([secret_access_key]).map(String::as_str).collect()
    }

    pub async fn sign(&self, request: Request<Bytes>) -> Result<Request<Bytes>, Failure> {
        let unsigned = |error: Error| Failure::error(format!("cannot sign the request: {error}"));
        let (mut head, body) = request.into_parts();
        let hash = HEXLOWER.encode(digest::digest(&digest::SHA256, &body).as_ref());
        head.extensions.insert(PayloadHash::new(hash).map_err(unsigned)?);
        self.signer.sign_with_credential(&mut head, &self.credential, None).await.map_err(unsigned)?;
        Ok(Request::from_parts(head, body))
    }
}

/// The run holds the chain, so the chain may not hold the run.
struct Web(Arc<Client>, Weak<Run>);

impl fmt::Debug for Web {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Web")
    }
}

impl HttpSend for Web {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let failed = |failure: Failure| Error::unexpected(failure.message);
        let run = self.1.upgrade().ok_or_else(|| Error::unexpected("the run has ended"))?;
        let is_plain = request.uri().scheme_str() == Some("http");
        let deadline = Deadline::after(if is_plain { PATIENCE_WITH_METADATA_MS } else { PATIENCE_MS });
        let asked = self.0.ask(request, &run, deadline).await;
        let mut answer = asked.map_err(|(Fault::Unsent(failure) | Fault::Lost(failure))| failed(failure))?;
        let mut response =
            Response::new(deadline.bound(answer.rest(LARGEST_REPLY)).await.flatten().map_err(failed)?.into());
        (*response.status_mut(), *response.headers_mut()) = (answer.status, answer.headers);
        Ok(response)
    }
}

#[derive(Debug)]
struct Local;

impl Sleep for Local {
    async fn sleep(&self, span: Duration) -> Result<(), Error> {
        tokio::time::sleep(span).await;
        Ok(())
    }
}

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N], Error> {
    bytes.as_ref().try_into().map_err(|_| Error::unexpected("a digest has the wrong length"))
}

impl CryptoProvider for Local {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20], Error> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32], Error> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20], Error> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32], Error> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}
