//! Checks the signature of a delivery.
//!
//! Invariant: a delivery is known only by what was signed, so none can be replayed under another name.

use std::time::Duration;

use data_encoding::{BASE64, BASE64_NOPAD, HEXLOWER_PERMISSIVE};
use http::HeaderMap;
use plane_graph::{Digest, Failure, FailureKind, Time};
use ring::hmac;
use serde::{Deserialize, Serialize};

const SECRET_PREFIX: &str = "whsec_";
const LONGEST_ID: usize = 256;
/// A sender signs with a few secrets at most, while it changes over from one to the next.
const MOST_SIGNATURES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// Standard Webhooks, which signs an id and a time with the body.
    Standard,
    /// GitHub's, which signs the body alone.
    Github,
}

/// What the headers of a delivery claim.
#[derive(Debug)]
pub(super) struct Claim {
    scheme: Scheme,
    id: Option<String>,
    /// What is signed ahead of the body.
    preamble: String,
    signatures: Vec<Vec<u8>>,
}

fn refused(header: &str, problem: &str) -> Failure {
    Failure::new(FailureKind::Refused, format!("`{header}`: {problem}"))
}

pub(super) fn new_secret() -> String {
    format!("{SECRET_PREFIX}{}", BASE64.encode(&rand::random::<[u8; 32]>()))
}

impl Scheme {
    /// Each line of `file` that is not blank is a secret.
    pub(super) fn keys(self, file: &str) -> Result<Vec<hmac::Key>, Failure> {
        let decoded = |text: &str| BASE64_NOPAD.decode(text.trim_end_matches('=').as_bytes()).ok();
        let readings = |secret: &str| match (self, secret.strip_prefix(SECRET_PREFIX)) {
            (Self::Github, _) => Ok(vec![secret.as_bytes().to_vec()]),
            // The standard's libraries read it as Base64 even so, and some senders use its text.
            (Self::Standard, None) => {
                let decoded = decoded(secret).filter(|bytes| !bytes.is_empty());
                Ok(Vec::from_iter([secret.as_bytes().to_vec()].into_iter().chain(decoded)))
            }
            (Self::Standard, Some(encoded)) => match decoded(encoded).filter(|bytes| !bytes.is_empty()) {
                Some(bytes) => Ok(vec![bytes]),
                None => Err(Failure::invalid(format!("a secret in it has no Base64 after `{SECRET_PREFIX}`"))),
            },
        };
        let secrets = file.lines().map(str::trim).filter(|line| !line.is_empty());
        let keys = secrets.map(readings).collect::<Result<Vec<_>, Failure>>()?.concat();
        let keys = Vec::from_iter(keys.iter().map(|bytes| hmac::Key::new(hmac::HMAC_SHA256, bytes)));
        if keys.is_empty() { Err(Failure::invalid("it holds no secret")) } else { Ok(keys) }
    }

    fn signature_header(self) -> &'static str {
        match self {
            Self::Standard => "webhook-signature",
            Self::Github => "x-hub-signature-256",
        }
    }

    /// All that can be checked before the body is read.
    pub(super) fn claim(self, headers: &HeaderMap, now: Time, window: Duration) -> Result<Claim, Failure> {
        let header = |name: &str| {
            // Svix sends the same under names of its own.
            let value = headers.get(name).or_else(|| headers.get(name.replace("webhook-", "svix-")));
            let text = value.and_then(|value| value.to_str().ok()).map(str::trim).filter(|text| !text.is_empty());
            text.ok_or_else(|| refused(name, "the header is missing, or is not ASCII"))
        };
        let signatures = header(self.signature_header())?.split(' ').filter_map(|signature| match self {
            Self::Standard => BASE64.decode(signature.strip_prefix("v1,")?.as_bytes()).ok(),
            Self::Github => HEXLOWER_PERMISSIVE.decode(signature.strip_prefix("sha256=")?.as_bytes()).ok(),
        });
        let signatures = signatures.take(MOST_SIGNATURES).collect();
        if self == Self::Github {
            return Ok(Claim { scheme: self, id: None, preamble: String::new(), signatures });
        }
        let (id, time) = (header("webhook-id")?, header("webhook-timestamp")?);
        if id.len() > LONGEST_ID {
            return Err(refused("webhook-id", &format!("it is longer than {LONGEST_ID} bytes")));
        }
        let seconds =
            time.parse().map_err(|_| refused("webhook-timestamp", "it is not a number of seconds since 1970"))?;
        if Duration::from_secs(seconds).abs_diff(Duration::from_micros(now.0)) > window {
            let problem = format!("it is more than {} seconds from the server's time", window.as_secs());
            return Err(refused("webhook-timestamp", &problem).hint("sign each attempt anew, and check both clocks"));
        }
        Ok(Claim { scheme: self, id: Some(id.into()), preamble: format!("{id}.{time}."), signatures })
    }
}

impl Claim {
    /// Gives what tells this delivery from others.
    pub fn verify(self, keys: &[hmac::Key], body: &[u8]) -> Result<String, Failure> {
        let signed = [self.preamble.as_bytes(), body].concat();
        if !keys.iter().any(|key| self.signatures.iter().any(|it| hmac::verify(key, &signed, it).is_ok())) {
            let failure = refused(self.scheme.signature_header(), "it does not match the body");
            return Err(failure.hint("check that the sender has this hook's secret, and signs the very bytes it sends"));
        }
        Ok(self.id.unwrap_or_else(|| format!("{:.32}", Digest::of(body))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const WINDOW: Duration = Duration::from_secs(300);
    const NOW: u64 = 1_900_000_000;

    fn check(file: &str, [id, time, signature]: [&str; 3], body: &[u8]) -> Result<String, Failure> {
        let headers = [("webhook-id", id), ("webhook-timestamp", time), ("webhook-signature", signature)];
        let headers = headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let claim = Scheme::Standard.claim(&headers.collect(), Time(NOW * 1_000_000), WINDOW)?;
        claim.verify(&Scheme::Standard.keys(file)?, body)
    }

    #[test]
    fn only_eight_signatures_are_tried_and_an_id_is_short() {
        let (secret, time) = (new_secret(), NOW.to_string());
        let deliver = |id: &str, wrong: usize| {
            let tag = hmac::sign(&Scheme::Standard.keys(&secret).unwrap()[0], format!("{id}.{time}.").as_bytes());
            check(&secret, [id, &time, &format!("{}v1,{}", "v1,AAAA ".repeat(wrong), BASE64.encode(tag.as_ref()))], b"")
        };
        assert!(deliver(&"i".repeat(256), 7).is_ok());
        assert!(deliver("i", 8).unwrap_err().message.contains("does not match"));
        assert!(deliver(&"i".repeat(257), 0).unwrap_err().message.contains("longer than 256 bytes"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn only_what_was_signed_passes(id in "[!-~]{1,30}", body: Vec<u8>, skew in -600..600i64, noise in "[ -~]{0,40}") {
            let (secret, time) = (new_secret(), NOW.saturating_add_signed(skew).to_string());
            let key = &Scheme::Standard.keys(&secret).unwrap()[0];
            let tag = hmac::sign(key, &[format!("{id}.{time}.").as_bytes(), &body].concat());
            let signature = format!("v2,other v1,{}", BASE64.encode(tag.as_ref()));
            let file = format!("{}\r\n\r\n{secret}\r\n", new_secret());
            let expected = (skew.abs() <= 300).then(|| id.clone());
            prop_assert_eq!(check(&file, [&id, &time, &signature], &body).ok(), expected);
            let other_id = format!("{id}x");
            prop_assert!(check(&file, [&other_id, &time, &signature], &body).is_err());
            prop_assert!(check(&file, [&id, &time, &signature], &[&body[..], b" "].concat()).is_err());
            prop_assert!(check(&new_secret(), [&id, &time, &signature], &body).is_err());
            prop_assert!(check(&file, [&id, &time, &noise], &body).is_err());
            prop_assert!(check(&file, [&id, &noise, &signature], &body).is_err());
        }
    }
}
