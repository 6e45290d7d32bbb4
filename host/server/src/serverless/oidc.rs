//! Checks the OIDC token that Cloud Tasks sends with each task.
//!
//! Invariant: a token passes only if Google has signed it for this service's address and for the one
//! account that the operator named. Anyone can get one for another account.

use std::time::Duration;

use http::{HeaderMap, header};
use jsonwebtoken::{
    Algorithm, DecodingKey, DecodingKeyKind, Validation,
    crypto::{CryptoProvider, JwtVerifier, KeyUtils},
    errors::ErrorKind,
    jwk::JwkSet,
    signature,
};
use plane_graph::{Failure, FailureKind};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde::Deserialize;
use tokio::{sync::Mutex, time::Instant};

use super::{Settings, google::Endpoint};
use crate::http::ApiError;

const ISSUERS: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];
const KEYS_LAST: Duration = Duration::from_secs(3600);
/// So that strangers' tokens cannot have the keys fetched over and over.
const BETWEEN_FETCHES: Duration = Duration::from_secs(30);

/// The library's own providers would bring in a second implementation of RSA.
static ON_RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::InvalidAlgorithm.into()),
    verifier_factory: |algorithm, key| match (algorithm, key.kind()) {
        (Algorithm::RS256, DecodingKeyKind::RsaModulusExponent { n, e }) => {
            Ok(Box::new(Rs256(RsaPublicKeyComponents { n: n.clone(), e: e.clone() })))
        }
        _ => Err(ErrorKind::InvalidAlgorithm.into()),
    },
    key_utils: KeyUtils::new_unimplemented(),
};

struct Rs256(RsaPublicKeyComponents<Vec<u8>>);

impl signature::Verifier<Vec<u8>> for Rs256 {
    fn verify(&self, message: &[u8], signed: &Vec<u8>) -> Result<(), signature::Error> {
        self.0.verify(&RSA_PKCS1_2048_8192_SHA256, message, signed).map_err(|_| signature::Error::new())
    }
}

impl JwtVerifier for Rs256 {
    fn algorithm(&self) -> Algorithm {
        Algorithm::RS256
    }
}

#[derive(Deserialize)]
struct Claims {
    email: String,
    email_verified: bool,
}

pub struct Verifier {
    source: Endpoint,
    account: String,
    validation: Validation,
    keys: Mutex<Option<(JwkSet, Instant)>>,
}

impl Verifier {
    pub fn new(settings: &Settings, audience: &str) -> Result<Self, Failure> {
        _ = ON_RING.install_default();
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_audience(&[audience]);
        validation.set_issuer(&ISSUERS);
        validation.set_required_spec_claims(&["aud", "exp", "iss"]);
        let source = Endpoint::new(&settings.keys, std::convert::identity)?;
        Ok(Self { source, account: settings.account.clone(), validation, keys: Mutex::default() })
    }

    pub async fn check(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let refused = |why: &dyn std::fmt::Display| {
            ApiError::new(401, Failure::new(FailureKind::Refused, format!("`Authorization`: {why}")))
        };
        let token = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let token = token.ok_or_else(|| refused(&"a task needs an OIDC token"))?;
        let id = jsonwebtoken::decode_header(token).map_err(|error| refused(&error))?.kid.unwrap_or_default();
        let key = self.key(&id).await.map_err(|failure| ApiError::new(503, failure))?;
        let key = key.ok_or_else(|| refused(&"the token's key is not known"))?;
        let Claims { email, email_verified } =
            jsonwebtoken::decode(token, &key, &self.validation).map_err(|error| refused(&error))?.claims;
        if email_verified && email == self.account { Ok(()) } else { Err(refused(&"the token is another account's")) }
    }

    async fn key(&self, id: &str) -> Result<Option<DecodingKey>, Failure> {
        let mut keys = self.keys.lock().await;
        let lasts = |set: &JwkSet| if set.find(id).is_some() { KEYS_LAST } else { BETWEEN_FETCHES };
        if keys.as_ref().is_none_or(|(set, fetched)| fetched.elapsed() > lasts(set)) {
            let (status, set) = self.source.ask(|client, url| client.get(url)).await?;
            let unreadable = |_| Failure::error(format!("{} answered {status}, with no keys", self.source.url));
            *keys = Some((serde_json::from_value(set).map_err(unreadable)?, Instant::now()));
        }
        Ok(keys.as_ref().and_then(|(set, _)| DecodingKey::from_jwk(set.find(id)?).ok()))
    }
}
