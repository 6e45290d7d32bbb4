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
    security: Security,
    from: Mailbox,
    login: Option<(String, SecretGrant)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Security {
    Tls,
    StartTls,
    Plain,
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
        let (security, usual_port) = match url.scheme() {
            "smtps" => (Security::Tls, 465),
            "smtp" if address::is_loopback(&host) => (Security::Plain, 587),
            "smtp" => (Security::StartTls, 587),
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
        Ok(Self { host, port: url.port().unwrap_or(usual_port), security, from, login: login.transpose()? })
    }

    pub(crate) fn password(&self) -> Option<&SecretGrant> {
        self.login.as_ref().map(|(_, password)| password)
    }

    async fn connect(&self, credentials: Option<Credentials>) -> Result<AsyncSmtpConnection, smtp::Error> {
        // Relays turn away a client that calls itself `[127.0.0.1]`, as it would by default.
        let hello = ClientId::Domain(self.from.email.domain().into());
        let name = self.host.to_string().replace(['[', ']'], "");
        let tls = || TlsParameters::new_rustls(name.clone());
        let first = (self.security == Security::Tls).then(tls).transpose()?;
        let mut link = AsyncSmtpConnection::connect_tokio1((&*name, self.port), None, &hello, first, None).await?;
        if self.security == Security::StartTls {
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
        // Some servers take a lone CR for a line end, and so `\r.\r` for the end of the mail and the rest for commands.
        let text = mail.text.replace("\r\n", "\n").replace('\r', "\n");
        message.header(ContentType::TEXT_PLAIN).body(text).map_err(|error| malformed(&error))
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

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    /// What a server elsewhere hears if it gives these replies, and then hangs up.
    async fn heard(replies: &[&str]) -> Vec<Vec<u8>> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut server = MailServer::new("smtp://smtp.example", "a@shop.example", None).unwrap();
        (server.host, server.port) = (Host::parse("127.0.0.1").unwrap(), listener.local_addr().unwrap().port());
        let serving = async {
            let (mut stream, mut heard) = (listener.accept().await.unwrap().0, Vec::new());
            for reply in replies {
                let mut said = Vec::with_capacity(4096);
                stream.write_all(reply.as_bytes()).await.unwrap();
                stream.read_buf(&mut said).await.unwrap();
                heard.push(said);
            }
            heard
        };
        let (heard, link) = tokio::join!(serving, server.connect(Some(Credentials::new("a".into(), "b".into()))));
        assert!(link.is_err());
        heard
    }

    #[tokio::test]
    async fn no_password_goes_to_another_machine_before_tls() {
        const HANDSHAKE: u8 = 22;
        let plain = heard(&["220 ready\r\n", "250-hello\r\n250 AUTH PLAIN\r\n"]).await;
        assert_eq!(plain.concat(), b"EHLO shop.example\r\n");
        let secured = heard(&["220 ready\r\n", "250-hello\r\n250-AUTH PLAIN\r\n250 STARTTLS\r\n", "220 go\r\n"]).await;
        assert_eq!((&secured[1][..], secured[2][0]), (&b"STARTTLS\r\n"[..], HANDSHAKE));
    }
}
