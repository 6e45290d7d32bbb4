//! Named tokens, kept in the store as the hashes of their secrets.
//!
//! Invariant: a runtime acts on what it read of the tokens for at most [`FRESH`], and a revocation is
//! acknowledged only that long after it is stored. So by then no server on the store takes the token.

use std::{collections::HashMap, sync::Arc, time::Duration};

use data_encoding::HEXLOWER;
use parking_lot::Mutex;
use plane_engine::{Clock, SystemClock};
use plane_graph::{Digest, Failure, Time, limits::parse_duration, text::suggest};
use plane_store::{Document, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Access, Identity, Role, check_name};
use crate::{
    Runtime,
    api::{Caller, Request},
    views::Stamp,
};

const KIND: &str = "token";
/// Lets people and secret scanners know one by sight.
const PREFIX: &str = "plane_";
pub(crate) const FRESH: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Token {
    /// The secret has 256 random bits, so a quick hash is enough.
    hash: Digest,
    roles: Vec<Role>,
    by: String,
    created: Time,
    expires: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TokenRow {
    pub name: String,
    pub roles: Vec<Role>,
    /// Who made it.
    pub by: String,
    pub created: Stamp,
    pub expires: Option<Stamp>,
}

impl Token {
    fn row(self, name: String) -> TokenRow {
        let Self { roles, by, created, expires, .. } = self;
        TokenRow { name, roles, by, created: Stamp(created), expires: expires.map(Stamp) }
    }

    /// A damaged one is left out, so it lets nobody in and its name can be used again.
    async fn all(store: &dyn Store) -> Result<Vec<(String, Self)>, Failure> {
        let read = |Document { name, body, .. }| Some((name, serde_json::from_slice(&body).ok()?));
        Ok(store.documents(KIND).await?.into_iter().filter_map(read).collect())
    }
}

#[derive(Default)]
pub(crate) struct Tokens {
    known: Mutex<Known>,
    /// Held while they are read or changed, so that callers share a read and a name is given once.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    read_at: Option<Instant>,
    by_hash: HashMap<Digest, Arc<Identity>>,
}

impl Tokens {
    /// Reads them again, unless a read began after `since`.
    pub async fn refresh(&self, store: &dyn Store, since: Instant) -> Result<(), Failure> {
        let _turn = self.turn.lock().await;
        if self.known.lock().read_at > Some(since) {
            return Ok(());
        }
        let (read_at, now) = (Some(Instant::now()), SystemClock.now());
        let live = Token::all(store).await?.into_iter().filter(|(_, it)| it.expires.is_none_or(|end| now < end));
        let mut known = self.known.lock();
        let by_hash = HashMap::from_iter(live.map(|(name, Token { hash, roles, .. })| {
            (hash, known.by_hash.remove(&hash).unwrap_or_else(|| Identity::new(name, roles).into()))
        }));
        known.by_hash.values().for_each(|identity| identity.revoke());
        *known = Known { read_at, by_hash };
        Ok(())
    }

    /// For a store from a backup, which knows nothing of the revocations since it was made.
    pub async fn revoke_all(store: &dyn Store) -> Result<(), Failure> {
        for Document { name, .. } in store.documents(KIND).await? {
            store.delete_document(KIND, &name).await?;
        }
        Ok(())
    }
}

impl Runtime {
    /// None unless `secret` is that of a token in force.
    pub async fn authenticate(self: &Arc<Self>, secret: &str) -> Result<Option<Access>, Failure> {
        let (hash, now) = (Digest::of(secret.trim().as_bytes()), Instant::now());
        let find = |age: Duration| {
            let known = self.tokens.known.lock();
            known.read_at.filter(|&at| now.duration_since(at) <= age).and(known.by_hash.get(&hash).cloned())
        };
        let mut identity = find(FRESH);
        let is_fresh = || self.tokens.known.lock().read_at.is_some_and(|at| now.duration_since(at) <= FRESH);
        // It may be a token that has just been made.
        if identity.is_none() && !(self.is_besieged() && is_fresh()) {
            self.tokens.refresh(&**self.engine.store(), now).await?;
            identity = find(Duration::MAX);
        }
        Ok(identity.map(|identity| Access { runtime: self.clone(), identity }))
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    /// The actor of the events that its holder causes.
    #[schemars(regex(pattern = r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$"))]
    pub name: String,
    #[schemars(length(min = 1))]
    pub roles: Vec<Role>,
    /// How long it lasts, such as `30d`. By default, until it is revoked.
    #[serde(default)]
    pub expires: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// The secret, which is never shown again.
    pub token: String,
    pub about: TokenRow,
}

impl Request for CreateToken {
    const NAME: &str = "create-token";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = NewToken;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<NewToken, Failure> {
        let (Self { name, mut roles, expires }, store) = (self, runtime.engine.store());
        check_name(&name, "a token").map_err(|failure| failure.context("`name`"))?;
        let lasts = expires.as_deref().map(parse_duration).transpose().map_err(|it| it.context("`expires`"))?;
        if roles.is_empty() {
            return Err(Failure::invalid("`roles`: a token needs one").hint(suggest("", Role::ALL.map(Role::name))));
        }
        roles.sort();
        roles.dedup();
        let _turn = runtime.tokens.turn.lock().await;
        if Token::all(&**store).await?.iter().any(|(taken, _)| taken.eq_ignore_ascii_case(&name)) {
            return Err(Failure::error(format!("`name`: there is a token `{name}` already"))
                .hint(format!("choose another name, or first `plane token revoke {name}`")));
        }
        let (secret, created) =
            (format!("{PREFIX}{}", HEXLOWER.encode(&rand::random::<[u8; 32]>())), SystemClock.now());
        let (hash, expires) = (Digest::of(secret.as_bytes()), lasts.map(|span| created.after(span)));
        let token = Token { hash, roles, by: caller.user.into(), created, expires };
        let body = serde_json::json!(token).to_string().into();
        store.put_document(Document { kind: KIND.into(), name: name.clone(), body, plugins: Vec::new() }).await?;
        Ok(NewToken { token: secret, about: token.row(name) })
    }
}

/// The name under which the caller's doings are recorded.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FindOwnName;

impl Request for FindOwnName {
    const NAME: &str = "find-own-name";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = String;

    async fn serve(self, _: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<String, Failure> {
        Ok(caller.user.into())
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListTokens;

impl Request for ListTokens {
    const NAME: &str = "list-tokens";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<TokenRow>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<TokenRow>, Failure> {
        Ok(Token::all(&**runtime.engine.store()).await?.into_iter().map(|(name, token)| token.row(name)).collect())
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokeToken {
    pub name: String,
}

impl Request for RevokeToken {
    const NAME: &str = "revoke-token";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<(), Failure> {
        let store = &**runtime.engine.store();
        if check_name(&self.name, "a token").is_err() || !store.delete_document(KIND, &self.name).await? {
            let names = Token::all(store).await?;
            let unknown = Failure::unknown("token", &self.name, names.iter().map(|(name, _)| name.as_str()));
            return Err(Failure { kind: plane_graph::FailureKind::Missing, ..unknown });
        }
        runtime.tokens.refresh(store, Instant::now()).await?;
        tokio::time::sleep(FRESH).await;
        Ok(())
    }
}
