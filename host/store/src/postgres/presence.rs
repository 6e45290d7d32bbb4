//! Keeps a member's lease, and hears the database's notifications, on a connection of their own.
//!
//! Invariant: [`Lease::until`] is reckoned from before the renewal was sent, so it comes before the
//! end of the lease on the database's clock, whatever the two clocks show.

use std::{
    future::poll_fn,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{broadcast, watch},
    task::JoinSet,
    time::timeout,
};
use tokio_postgres::{AsyncMessage, Client, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    Address,
    link::{PAUSE, SESSION},
    rows,
};
use crate::{Lease, Member, Notice, plugins::Holds};

const NOTICES: usize = 4096;
const LONGEST_BEAT: Duration = Duration::from_secs(2);

pub struct Presence {
    pub address: Address,
    pub tls: MakeRustlsConnect,
    pub member: Member,
    /// The term is the member's id in the database.
    pub lease: watch::Sender<Lease>,
    pub notices: broadcast::Sender<Notice>,
    /// Changes when a run has come to rest anywhere, and with each commit here.
    pub news: watch::Sender<()>,
    /// Changes when a pass is given back or an errand answered.
    pub freed: watch::Sender<()>,
    pub holds: Holds,
}

/// Its task ends when the connection does.
pub struct Line {
    pub client: Client,
    reader: JoinSet<()>,
}

impl Presence {
    pub fn new(address: Address, tls: MakeRustlsConnect, member: Member) -> Arc<Self> {
        let (lease, notices) =
            (watch::Sender::new(Lease { term: 0, until: Instant::now() }), broadcast::Sender::new(NOTICES));
        let (news, freed, holds) = Default::default();
        Arc::new(Self { address, tls, member, lease, notices, news, freed, holds })
    }

    pub fn id(&self) -> i64 {
        self.lease.borrow().term.cast_signed()
    }

    pub async fn connect(self: &Arc<Self>) -> Result<Line, Error> {
        let (client, mut connection) = self.address.config.connect(self.tls.clone()).await?;
        let (presence, mut reader) = (self.clone(), JoinSet::new());
        reader.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    presence.hear(notification.payload());
                }
            }
        });
        client.batch_execute(&format!("{SESSION} LISTEN plane")).await?;
        Ok(Line { client, reader })
    }

    fn hear(&self, payload: &str) -> Option<()> {
        let (kind, rest) = payload.split_once(' ').unwrap_or((payload, ""));
        let is_me = |id: &str| id.parse() == Ok(self.id());
        let notice = match (kind, rest.split_once(' ')) {
            ("ready", _) => Notice::Ready(rest.into()),
            ("document", _) => Notice::Document(rest.into()),
            ("mail", Some((owner, run))) if is_me(owner) => Notice::Mail(run.parse().ok()?),
            ("errand", _) if is_me(rest) => Notice::Errand,
            ("news", Some((run, standing))) => {
                self.news.send_replace(());
                Notice::News(run.parse().ok()?, data_encoding::HEXLOWER.decode(standing.as_bytes()).ok()?.into())
            }
            ("freed", _) => {
                self.freed.send_replace(());
                return None;
            }
            _ => return None,
        };
        self.notices.send(notice).ok().map(drop)
    }

    /// Renews the lease, or joins anew if there is none to renew.
    pub async fn renew(&self, Line { client, .. }: &Line) -> Result<(), Error> {
        const RENEW: &str = "UPDATE members SET renewed = now(),
            returned = CASE WHEN renewed + lease / 2 < now() THEN now() ELSE returned END WHERE id = $1";
        const JOIN: &str = "INSERT INTO members (name, machine, queues, most, lease)
            VALUES ($1, $2, $3, $4, $5::bigint * interval '1 microsecond') RETURNING id";
        let (sent, mut id) = (Instant::now(), self.id());
        let Member { name, machine, queues, most, lease } = &self.member;
        if client.execute(RENEW, &[&id]).await? == 0 {
            id = client
                .query_one(JOIN, &[name, machine, queues, &rows::signed(*most), &rows::micros(*lease)])
                .await?
                .try_get(0)?;
            self.holds.doubt_all();
        }
        // The rest is for clocks that run at different rates, and for an effect to be cut off.
        self.lease.send_replace(Lease { term: id.cast_unsigned(), until: sent + lease.mul_f32(0.9) });
        Ok(())
    }

    pub async fn keep(self: Arc<Self>, mut line: Line) {
        let (beat, patience) = (LONGEST_BEAT.min(self.member.lease / 5), self.member.lease / 2);
        loop {
            let is_open = timeout(beat, line.reader.join_next()).await.is_err();
            if is_open && matches!(timeout(patience, self.renew(&line)).await, Ok(Ok(()))) {
                continue;
            }
            drop(line);
            line = loop {
                let again = async {
                    let line = self.connect().await?;
                    self.renew(&line).await.map(|()| line)
                };
                match timeout(Member::USUAL_LEASE / 2, again).await {
                    Ok(Ok(line)) => break line,
                    _ => tokio::time::sleep(PAUSE * 2).await,
                }
            };
            self.news.send_replace(());
            _ = self.notices.send(Notice::Missed);
        }
    }
}
