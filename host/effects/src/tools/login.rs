//! Logs a person in to a server: OAuth's authorization code with PKCE, through their browser.
//!
//! Invariant: only a visit that carries this login's `state` can end it.

use std::{convert::Infallible, path::Path, time::Duration};

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use plane_graph::{Failure, grants::address::is_local, text::shorten};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
};
use tokio::{net::TcpListener, sync::mpsc, task::JoinSet};
use url::Url;

use super::{
    OAuth, ToolServer,
    connection::http_client,
    fault::Kind,
    health::LARGEST_MESSAGE,
    pool::{START_TIME, Served},
    tokens::{Login, LoginFile, Saved, manager_for},
};
use crate::secrets::source;

const CALLBACK: &str = "/callback";
const PATIENCE: Duration = Duration::from_secs(600);

/// A login that waits for the person to visit `url`.
pub struct PendingLogin {
    pub url: Url,
    listener: TcpListener,
    manager: AuthorizationManager,
    received: InMemoryCredentialStore,
    file: LoginFile,
    /// All but its credentials.
    draft: Saved,
}

fn failed(error: AuthError) -> Failure {
    let failure = Failure::error(format!("cannot log in: {}", shorten(&error.to_string(), 1000)));
    match error {
        AuthError::RegistrationFailed(_) => {
            failure.hint("register plane with the issuer, and give the server's `oauth` its `client-id`")
        }
        _ => failure,
    }
}

impl ToolServer {
    /// Finds the issuer and registers with it. `more` are scopes to ask for beside those of the last login.
    pub async fn begin_login(&self, home: &Path, more: &[String]) -> Result<PendingLogin, Failure> {
        let (url, oauth) = self.login_address().ok_or_else(|| {
            Failure::invalid(format!("`{}` takes no login", self.name))
                .hint("only a server with a `url` and no `Authorization` header does")
        })?;
        let listener = TcpListener::bind(("127.0.0.1", oauth.port)).await;
        let (address, listener) = listener.and_then(|it| Ok((it.local_addr()?, it))).map_err(|error| {
            Failure::error(format!("cannot listen for the browser on port {}: {error}", oauth.port))
                .hint("free that port, or change the `port` of the server's `oauth`")
        })?;

        let mut manager = manager_for(url.as_str(), oauth.issuer.is_some()).await.map_err(failed)?;
        let metadata = match &oauth.issuer {
            Some(issuer) => {
                let mut finder = manager_for(issuer, true).await.map_err(failed)?;
                finder.set_expected_issuer(issuer).map_err(failed)?;
                finder.resolve_metadata().await.map(|found| found.metadata)
            }
            None => match manager.resolve_metadata_from_challenge(self.challenge().await?.as_deref()).await {
                Err(error @ AuthError::AuthorizationServerMismatch { .. }) => own_metadata(url).await.ok_or(error),
                found => found.map(|found| found.metadata),
            },
        };
        let metadata = metadata.map_err(failed)?;
        [&metadata.authorization_endpoint, &metadata.token_endpoint].into_iter().try_for_each(|it| check_secure(it))?;
        let received = InMemoryCredentialStore::new();
        manager.set_metadata(metadata.clone());
        manager.set_credential_store(received.clone());

        let mut scopes = oauth.scopes.clone();
        if !more.is_empty() {
            let before = Login::of(home, self).ok().flatten().map(|login| login.saved.credentials.granted_scopes);
            let more = more.iter().flat_map(|scopes| scopes.split_whitespace()).map(String::from);
            scopes.extend(before.unwrap_or_default().into_iter().chain(more));
        }
        let renews = metadata.scopes_supported.iter().flatten().find(|scope| *scope == "offline_access");
        match scopes.is_empty() {
            true => scopes = manager.select_initial_scopes(&[]).await,
            false => scopes.extend(renews.cloned()),
        }
        let scopes = Vec::from_iter(std::collections::BTreeSet::from_iter(scopes.iter().map(String::as_str)));

        let client = identify(&mut manager, oauth, &format!("http://{address}{CALLBACK}"), &scopes).await?;
        let visit = manager.get_authorization_url(&scopes).await.map_err(failed)?;
        let visit: Url = visit.parse().map_err(|error| failed(AuthError::UrlError(error)))?;
        let draft = Saved {
            id: rand::random(),
            url: url.clone(),
            resource: parameter(&visit, "resource").unwrap_or_else(|| url.to_string()),
            is_issuer_configured: oauth.issuer.is_some(),
            metadata,
            client_secret: client.client_secret,
            credentials: rmcp::transport::auth::StoredCredentials::new(client.client_id, None, Vec::new(), None),
        };
        Ok(PendingLogin { url: visit, listener, manager, received, file: LoginFile::of(home, self), draft })
    }

    /// What the server says to a client without a token, which tells where its issuer is.
    async fn challenge(&self) -> Result<Option<String>, Failure> {
        match Served::new(self.clone()).connect(self.secrets_for_user()?, None, None, START_TIME).await {
            Ok(_) => Ok(None),
            Err(fault) => match fault.kind {
                Kind::Unauthorized(challenge) => Ok(Some(challenge).filter(|challenge| !challenge.is_empty())),
                _ => Err(fault.failure(&self.name)),
            },
        }
    }
}

/// A server of 2025-03-26 is its own issuer, and describes that at its root whatever the issuer's path.
async fn own_metadata(server: &Url) -> Option<AuthorizationMetadata> {
    let request = http_client(server).ok()?.get(server.join("/.well-known/oauth-authorization-server").ok()?);
    let response = http::Response::from(request.timeout(START_TIME).send().await.ok()?);
    let body = Limited::new(response.into_body(), LARGEST_MESSAGE).collect().await.ok()?.to_bytes();
    let metadata: AuthorizationMetadata = serde_json::from_slice(&body).ok()?;
    let is_own = |url: &String| url.parse::<Url>().is_ok_and(|url| url.origin() == server.origin());
    let urls = [metadata.issuer.as_ref()?, &metadata.authorization_endpoint, &metadata.token_endpoint];
    let are_own = urls.into_iter().chain(&metadata.registration_endpoint).all(is_own);
    are_own.then_some(metadata)
}

/// Tells the issuer who plane is, by the operator's client or by registering one.
async fn identify(
    manager: &mut AuthorizationManager,
    oauth: &OAuth,
    callback: &str,
    scopes: &[&str],
) -> Result<OAuthClientConfig, Failure> {
    let Some(id) = &oauth.client_id else {
        return manager.register_client("plane", callback, scopes).await.map_err(failed);
    };
    let mut client = OAuthClientConfig::new(id, callback);
    if let Some(template) = &oauth.client_secret {
        let values: Vec<_> = template.secrets().map(source::resolve_for_user).collect::<Result<_, _>>()?;
        client.client_secret = Some(template.fill(&mut values.iter()));
    }
    manager.configure_client(client.clone()).map(|()| client).map_err(failed)
}

/// A browser is sent there, or a code and tokens are.
fn check_secure(endpoint: &str) -> Result<(), Failure> {
    match endpoint.parse::<Url>() {
        Ok(url) if url.scheme() == "https" || is_local(&url) => Ok(()),
        _ => Err(Failure::error(format!("cannot log in: the issuer's {} is not HTTPS", shorten(endpoint, 200)))),
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

impl PendingLogin {
    /// Waits for the browser to come back, and keeps the tokens.
    pub async fn finish(self) -> Result<(), Failure> {
        let state = parameter(&self.url, "state").unwrap_or_default();
        let mut visits = JoinSet::new();
        let back = tokio::time::timeout(PATIENCE, await_browser(&self.listener, &state, &mut visits)).await;
        let back = back.map_err(|_| Failure::error("nobody logged in within ten minutes"))??;
        let Some(code) = parameter(&back, "code") else {
            let why = ["error", "error_description"].into_iter().filter_map(|name| parameter(&back, name));
            return Err(failed(AuthError::AuthorizationFailed(Vec::from_iter(why).join(": "))));
        };
        let issuer = parameter(&back, "iss");
        self.manager.exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref()).await.map_err(failed)?;
        let credentials = self.received.load().await.and_then(|it| it.ok_or(AuthError::AuthorizationRequired));
        let saved = Saved { credentials: credentials.map_err(failed)?, ..self.draft };
        let kept = async {
            let _lock = self.file.lock().await?;
            self.file.write(&saved).await
        };
        kept.await.map_err(|error| self.file.failure(&error))
    }
}

/// Gives the address that the issuer sent the browser back to.
async fn await_browser(listener: &TcpListener, state: &str, visits: &mut JoinSet<()>) -> Result<Url, Failure> {
    let (found, mut back) = mpsc::channel(1);
    loop {
        let (stream, _) = tokio::select! {
            Some(url) = back.recv() => return Ok(url),
            accepted = listener.accept() => accepted.map_err(|error| Failure::error(format!("cannot listen: {error}")))?,
        };
        let (found, state) = (found.clone(), state.to_owned());
        let page = move |request: http::Request<hyper::body::Incoming>| {
            let url = Url::parse(&format!("http://localhost{}", request.uri())).ok();
            let url = url.filter(|url| url.path() == CALLBACK && parameter(url, "state").as_ref() == Some(&state));
            let (status, text) = match url.map(|url| found.try_send(url)) {
                Some(_) => (StatusCode::OK, "You can close this page and go back to plane.\n"),
                None => (StatusCode::NOT_FOUND, "This is not the login that plane waits for.\n"),
            };
            let mut response = Response::new(Full::new(Bytes::from(text)));
            *response.status_mut() = status;
            response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain"));
            std::future::ready(Ok::<_, Infallible>(response))
        };
        visits
            .spawn(async { _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(page)).await });
    }
}
