//! Logins, kept under the home as `auth/SERVER.json`, which only the user can read.
//!
//! Invariant: tokens go only to the URL that they were issued for. One process at a time renews
//! them, and a new refresh token is on disk before it is relied on.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use plane_graph::{Failure, Time};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::{ToolServer, connection::http_client, veil::Veil};
use crate::http::choose_tls;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    /// New with each login.
    pub id: u64,
    pub url: Url,
    /// What the server calls itself towards its issuer.
    pub resource: String,
    /// The operator named the issuer, so it may have a private address.
    pub is_issuer_configured: bool,
    pub metadata: AuthorizationMetadata,
    pub client_secret: Option<String>,
    pub credentials: StoredCredentials,
}

impl Saved {
    fn token(&self, kind: &str) -> Option<String> {
        json!(self.credentials.token_response)[kind].as_str().map(String::from)
    }
}

pub(super) struct Login {
    file: LoginFile,
    pub saved: Saved,
}

/// All of a login that may be shown.
#[derive(Debug, Serialize)]
pub struct LoginStatus {
    pub issuer: String,
    pub scopes: Vec<String>,
    /// When the access token runs out.
    pub expires: Option<Time>,
    pub renews: bool,
}

impl Login {
    /// None if there is none, or it was for another URL.
    pub fn of(home: &Path, server: &ToolServer) -> Result<Option<Self>, Failure> {
        let Some((url, _)) = server.login_address() else { return Ok(None) };
        let file = LoginFile::of(home, server);
        let saved = file.read().map_err(|error| file.failure(&error))?;
        Ok(saved.filter(|saved| saved.url == *url).map(|saved| Self { file, saved }))
    }

    pub fn id(&self) -> u64 {
        self.saved.id
    }

    /// What puts the token in each request, and renews it.
    pub async fn manager(&self, veil: Arc<Veil>) -> Result<AuthorizationManager, AuthError> {
        let Saved { id, url, resource, is_issuer_configured, metadata, client_secret, credentials } = &self.saved;
        client_secret.iter().for_each(|secret| veil.hide(secret, "plane-secret-client-placeholder".into()));
        let mut manager = manager_for(resource, *is_issuer_configured).await?;
        manager.set_metadata(metadata.clone());
        manager.set_credential_store(Store { file: self.file.clone(), id: *id, veil });
        let mut client = OAuthClientConfig::new(&credentials.client_id, url.as_str());
        client.client_secret.clone_from(client_secret);
        manager.configure_client(client)?;
        Ok(manager)
    }
}

pub(super) async fn manager_for(url: &str, is_issuer_configured: bool) -> Result<AuthorizationManager, AuthError> {
    choose_tls();
    match is_issuer_configured {
        true => AuthorizationManager::new_allowing_private_addresses(url).await,
        false => AuthorizationManager::new(url).await,
    }
}

impl ToolServer {
    pub fn login_status(&self, home: &Path) -> Result<Option<LoginStatus>, Failure> {
        Ok(Login::of(home, self)?.map(|Login { saved, .. }| {
            let lasts = json!(saved.credentials.token_response)["expires_in"].as_u64();
            let expires = saved.credentials.token_received_at.zip(lasts).map(|(from, span)| from.saturating_add(span));
            LoginStatus {
                renews: saved.token("refresh_token").is_some(),
                expires: expires.map(|seconds| Time::default().after(Duration::from_secs(seconds))),
                issuer: saved.metadata.issuer.unwrap_or(saved.metadata.token_endpoint),
                scopes: saved.credentials.granted_scopes,
            }
        }))
    }

    /// Forgets the login, and tells its issuer if that takes revocations. False if there was none.
    pub async fn log_out(&self, home: &Path) -> Result<bool, Failure> {
        let file = LoginFile::of(home, self);
        let lock = file.lock().await.map_err(|error| file.failure(&error))?;
        let saved = file.read().ok().flatten();
        match fs::remove_file(&file.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            removed => removed.map_err(|error| file.failure(&error))?,
        }
        drop(lock);
        if let Some(saved) = saved {
            revoke(&saved).await;
        }
        Ok(true)
    }
}

/// RFC 7009. The login is gone from here whatever the issuer says.
async fn revoke(saved: &Saved) -> Option<()> {
    let endpoint: Url = saved.metadata.additional_fields.get("revocation_endpoint")?.as_str()?.parse().ok()?;
    let is_issuers = endpoint.origin() == saved.metadata.token_endpoint.parse::<Url>().ok()?.origin();
    let token = saved.token("refresh_token").or_else(|| saved.token("access_token")).filter(|_| is_issuers)?;
    let client_id = &saved.credentials.client_id;
    let pairs = [("token", &token), ("client_id", client_id)];
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let mut request = http_client(&endpoint).ok()?.post(endpoint).timeout(Duration::from_secs(10)).body(body);
    if let Some(secret) = &saved.client_secret {
        request = request.basic_auth(client_id, Some(secret));
    }
    request.header("content-type", "application/x-www-form-urlencoded").send().await.ok().map(drop)
}

#[derive(Clone)]
pub(super) struct LoginFile(PathBuf);

impl LoginFile {
    pub fn of(home: &Path, server: &ToolServer) -> Self {
        Self(home.join("auth").join(format!("{}.json", server.name)))
    }

    fn read(&self) -> io::Result<Option<Saved>> {
        match fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            // The parser's own message may quote a token.
            bytes => serde_json::from_slice(&bytes?).map(Some).map_err(|_| io::Error::other("it is damaged")),
        }
    }

    /// The caller holds the lock.
    pub async fn write(&self, saved: &Saved) -> io::Result<()> {
        let (path, bytes) = (self.0.clone(), serde_json::to_vec(saved)?);
        let replace = move || {
            let draft = path.with_extension("new");
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(draft, &path)?;
            path.ancestors().skip(1).take(2).try_for_each(|directory| File::open(directory)?.sync_all())
        };
        tokio::task::spawn_blocking(replace).await?
    }

    /// It lasts until the file is dropped.
    pub async fn lock(&self) -> io::Result<File> {
        let path = self.0.with_extension("lock");
        let lock = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
            let file = File::options().append(true).create(true).mode(0o600).open(path)?;
            file.lock().map(|()| file)
        };
        tokio::task::spawn_blocking(lock).await?
    }

    pub fn failure(&self, error: &io::Error) -> Failure {
        Failure::error(format!("cannot use the login in {}: {error}", self.0.display()))
            .hint("`plane auth login` replaces it")
    }
}

/// Reads the file for each request, so that a logout holds at once.
struct Store {
    file: LoginFile,
    id: u64,
    veil: Arc<Veil>,
}

impl Store {
    fn current(&self) -> Result<Option<Saved>, AuthError> {
        Ok(self.file.read().map_err(unusable)?.filter(|saved| saved.id == self.id))
    }

    fn hide(&self, saved: &Saved) {
        let tokens = ["refresh_token", "access_token"].into_iter().filter_map(|kind| saved.token(kind));
        tokens.for_each(|token| self.veil.hide_token(&token));
    }
}

fn unusable(error: io::Error) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait]
impl CredentialStore for Store {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.current()?.inspect(|saved| self.hide(saved)).map(|saved| saved.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let saved = Saved { credentials, ..self.current()?.ok_or(AuthError::AuthorizationRequired)? };
        self.hide(&saved);
        self.file.write(&saved).await.map_err(unusable)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        Err(unusable(io::Error::other("only `plane auth logout` removes a login")))
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.file.lock().await.map_err(unusable)?)))
    }
}
