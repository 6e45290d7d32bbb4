//! Sends e-mail through the operator's SMTP server, to the addresses that a node was granted.
//!
//! Invariant: nothing goes to another machine without TLS, and the password is in no reply.

use std::{sync::Arc, time::Duration};

use lettre::{
    Message,
    message::{Mailbox, header::ContentType},
    transport::smtp::{
        self,
        authentication::{Credentials, DEFAULT_MECHANISMS},
        client::{AsyncSmtpConnection, TlsParameters},
        extension::ClientId,
    },
};
use plane_graph::{
    Failure,
    effect::{Class, EffectReply, Verdict},
    grants::{SecretGrant, Service, address},
    limits::Limit,
    mail::Mail,
    seam::{Acted, Attempt, Denial, Intent, Permit},
    text::shorten,
};
use tokio::time::{Instant, timeout_at};
use url::{Host, Url};

use crate::run::Run;

/// As many as every server must take.
const MOST_RECIPIENTS: usize = 100;

/// `[mail]` in the configuration.
#[derive(Clone, Debug)]
pub struct MailServer {
    host: Host,
    port: u16,
    /// TLS comes first, rather than after a greeting.
    starts_secure: bool,
    from: Mailbox,
    login: Option<(String, SecretGrant)>,
}

impl MailServer {
    /// `login` is a user's name, and `file:PATH` or `cmd:PROGRAM` for the password.
    pub fn new(url: &str, from: &str, login: Option<(&str, &str)>) -> Result<Self, Failure> {
        let unusable = || {
            Failure::invalid("`url` is not that of a mail server")
                .hint("write `smtps://HOST` or `smtp://HOST:PORT`, and give `user` and `password` their own keys")
        };
        let url = Url::parse(url.trim()).ok().filter(|url| url.username().is_empty()).ok_or_else(unusable)?;
        let host = url.host_str().and_then(|host| Host::parse(host).ok()).ok_or_else(unusable)?;
        let (starts_secure, usual_port) = match url.scheme() {
            "smtps" => (true, 465),
            "smtp" => (false, 587),
            _ => return Err(unusable()),
        };
        let from = from.trim().parse().map_err(|error| {
            Failure::invalid(format!("`from` is not an address: {error}"))
                .hint("write it like `Name <name@example.com>`")
        })?;
        let login = login.map(|(user, password)| {
            let grant = SecretGrant::parse(&format!("MAIL_PASSWORD={password}@{host}"), "/".as_ref());
            let grant = grant.map_err(|_| Failure::invalid("`password` must be `file:PATH` or `cmd:PROGRAM`"));
            grant.map(|grant| (user.into(), grant))
        });
        Ok(Self { host, port: url.port().unwrap_or(usual_port), starts_secure, from, login: login.transpose()? })
    }

    pub(crate) fn password(&self) -> Option<&SecretGrant> {
        self.login.as_ref().map(|(_, password)| password)
    }

    async fn connect(&self, credentials: Option<Credentials>) -> Result<AsyncSmtpConnection, smtp::Error> {
        let (name, hello) = (self.host.to_string().replace(['[', ']'], ""), ClientId::default());
        let tls = || TlsParameters::new_rustls(name.clone());
        let first = self.starts_secure.then(tls).transpose()?;
        let mut link = AsyncSmtpConnection::connect_tokio1((&*name, self.port), None, &hello, first, None).await?;
        if !self.starts_secure && !address::is_loopback(&self.host) {
            link.starttls(tls()?, &hello).await?;
        }
        if let Some(credentials) = credentials {
            link.auth(DEFAULT_MECHANISMS, &credentials).await?;
        }
        Ok(link)
    }

    fn compose(&self, mail: &Mail) -> Result<Message, Failure> {
        if mail.subject.contains(['\r', '\n']) {
            return Err(Failure::invalid("a mail's subject must be one line"));
        }
        let malformed = |error: &dyn std::fmt::Display| Failure::invalid(format!("the mail is malformed: {error}"));
        let id = format!("<{:032x}@{}>", rand::random::<u128>(), self.from.email.domain());
        let mut message = Message::builder().from(self.from.clone()).subject(&mail.subject).message_id(Some(id));
        for to in &mail.to {
            message = message.to(Mailbox::new(None, to.parse().map_err(|error| malformed(&error))?));
        }
        message.header(ContentType::TEXT_PLAIN).body(mail.text.clone()).map_err(|error| malformed(&error))
    }
}

pub(crate) async fn check(
    mail: &Mail,
    attempt: &Attempt<'_>,
    server: Option<Arc<MailServer>>,
    run: Arc<Run>,
) -> Result<Permit, Denial> {
    if !(1..=MOST_RECIPIENTS).contains(&mail.to.len()) {
        return Err(Denial::Refused(Failure::invalid(format!("a mail goes to 1 to {MOST_RECIPIENTS} addresses"))));
    }
    let mut ask = false;
    for to in &mail.to {
        ask |= attempt.grants.service_access(Service::Mail, to).map_err(Denial::Refused)?.ask;
    }
    let server = server.ok_or_else(|| {
        let hint = "in plane's config.toml, add `[mail]` with `url = \"smtps://HOST\"` and `from = \"ADDRESS\"`";
        Denial::Refused(Failure::error("no mail server is configured").hint(hint))
    })?;
    let message = server.compose(mail).map_err(Denial::Refused)?;
    let login = match &server.login {
        Some((user, password)) => Some((user.clone(), run.keyring.value(password).await?)),
        None => None,
    };
    let time = attempt.limits.get(Limit::EffectTime);
    let action = async move {
        let deadline = Instant::now() + Duration::from_millis(time);
        let credentials = login.as_ref().map(|(user, password)| Credentials::new(user.clone(), password.text().into()));
        let said = |text: String| shorten(&login.iter().fold(text, |text, (_, it)| text.replace(it.text(), "…")), 500);
        let failure = |why: String| EffectReply::Failed(Failure::error(format!("the mail server: {}", said(why))));
        let mut link = match timeout_at(deadline, server.connect(credentials)).await {
            Ok(Ok(link)) => link,
            Ok(Err(error)) => {
                server.password().into_iter().for_each(|password| run.keyring.distrust(password));
                // Its words on a login could hold the password in any encoding.
                let code = error.status().filter(|_| login.is_some());
                let why =
                    code.map_or_else(|| error.to_string(), |code| format!("it turned down the login with {code}"));
                return Acted::Replied(failure(why), Verdict::NotApplied);
            }
            Err(_) => {
                return Acted::Replied(EffectReply::Failed(Limit::EffectTime.exceeded(time)), Verdict::NotApplied);
            }
        };
        let why = match timeout_at(deadline, link.send(message.envelope(), &message.formatted())).await {
            Ok(Ok(receipt)) => {
                tokio::spawn(timeout_at(deadline, async move { link.quit().await }));
                let receipt = Vec::from_iter(receipt.message()).join(" ");
                return Acted::Replied(EffectReply::Mailed(said(receipt)), Verdict::Applied);
            }
            Ok(Err(error)) if error.status().is_some() || error.is_client() => {
                return Acted::Replied(failure(error.to_string()), Verdict::NotApplied);
            }
            Ok(Err(error)) => format!("it did not say whether it took the mail: {error}"),
            Err(_) => "it did not say in time whether it took the mail".into(),
        };
        Acted::Lost { why: format!("the mail server: {}", said(why.clone())), error: failure(why) }
    };
    let intent = Intent { class: Class::Once, disk_bytes: 0, prior: bytes::Bytes::new() };
    Ok(Permit { intent: Some(intent), ask, digest_only: false, action: Box::pin(action) })
}
