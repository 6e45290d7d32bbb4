//! Reads the URL of a database.
//!
//! Invariant: no message holds the password, nor any part of a URL that may be one. A connection is
//! either plain or verified, and off loopback it is plain only if the URL says so.

use std::{net::IpAddr, sync::Arc, time::Duration};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::StoreError;

const USUAL_PORT: u16 = 5432;
/// How long a server may be silent before its connection is given up.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Address {
    pub(super) config: Config,
    /// The file of the certificates to trust, in place of the system's.
    roots: Option<String>,
}

impl Address {
    /// `password` counts if the URL has none.
    pub fn parse(url: &str, password: Option<&str>) -> Result<Self, StoreError> {
        let unusable = |why: &str| StoreError::Address(why.into());
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        if !["postgres", "postgresql"].contains(&&*scheme.to_lowercase()) {
            return Err(unusable("it does not start with `postgres://`"));
        }
        let (credentials, place) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        if place.contains('@') || credentials.contains("password=") {
            return Err(unusable("it has an `@` that must be written as `%40`"));
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", path)) => match percent_encoding::percent_decode_str(path).decode_utf8_lossy() {
                    // The runtime's directory is not the user's.
                    path if !path.starts_with('/') => {
                        return Err(unusable("its `sslrootcert` does not start with `/`"));
                    }
                    path => roots = Some(path.into_owned()),
                },
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("postgres://{credentials}{place}?{}", others.join("&"))
            .parse()
            .map_err(|_| unusable("its port is not a number, or it has an unknown or malformed parameter"))?;
        if config.get_hosts().is_empty() {
            return Err(unusable("it names no host"));
        }
        let is_local =
            config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(match mode {
            Some("disable") => SslMode::Disable,
            None | Some("allow" | "prefer") if is_local && roots.is_none() => SslMode::Disable,
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => return Err(unusable("its `sslmode` is neither `verify-full` nor `disable`")),
        });
        if let (None, Some(password)) = (config.get_password(), password) {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(SILENCE);
        }
        if config.get_hosts().len() > 1 {
            // After a failover the first of them may be a standby.
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        if config.get_application_name().is_none() {
            config.application_name("plane");
        }
        config.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE).keepalives_interval(SILENCE / 4);
        Ok(Self { config, roots })
    }

    pub fn is_encrypted(&self) -> bool {
        self.config.get_ssl_mode() != SslMode::Disable
    }

    pub(super) fn tls(&self) -> Result<MakeRustlsConnect, StoreError> {
        let mut trusted = RootCertStore::empty();
        if let Some(path) = self.roots.as_ref().filter(|_| self.is_encrypted()) {
            let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            if trusted.add_parsable_certificates(found.unwrap_or_default()).0 == 0 {
                return Err(StoreError::Address(format!("its `sslrootcert`, {path}, is not a file of certificates")));
            }
        } else if self.is_encrypted() {
            trusted.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        #[allow(deprecated, reason = "the post-quantum provider is a large C build, and plane builds with cargo alone")]
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = config.with_safe_default_protocol_versions().map_err(|it| StoreError::Other(it.to_string()))?;
        Ok(MakeRustlsConnect::new(config.with_root_certificates(trusted).with_no_client_auth()))
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

/// `HOST:PORT/DATABASE`.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => f.write_str(name)?,
            Some(Host::Unix(directory)) => directory.display().fmt(f)?,
            None => {}
        }
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        write!(f, ":{}/{database}", self.config.get_ports().first().unwrap_or(&USUAL_PORT))
    }
}
