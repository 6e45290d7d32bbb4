//! The operator's servers, and the connections to them.
//!
//! Invariant: runs share a connection only if they would open it with the same credentials.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use plane_graph::{Failure, grants::Grants, limits::Limit};
use tokio::time::{Instant, timeout};

use super::{
    ToolServer,
    connection::{Catalogue, Connection},
    fault::{Fault, Kind},
    tokens::Login,
};
use crate::SecretValue;

/// How long a server may take to start and to list its tools.
pub(super) const START_TIME: Duration = Duration::from_secs(120);
/// How long one that was working may take to list them again, before it is replaced.
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// Past this many sets of credentials for one server, the one that was used longest ago is let go.
const MOST_LINES: usize = 4;

pub(crate) struct Pool {
    pub(super) home: PathBuf,
    servers: Mutex<BTreeMap<String, Arc<Served>>>,
}

pub(super) struct Served {
    pub server: ToolServer,
    lines: Mutex<Vec<Arc<Line>>>,
}

struct Line {
    /// The server's secrets, and which login.
    credentials: (Vec<SecretValue>, Option<u64>),
    /// It is held while the server starts.
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    failed: Option<(Instant, Fault)>,
}

impl Pool {
    pub fn new(home: PathBuf) -> Self {
        Self { home, servers: Mutex::default() }
    }

    /// A server that has changed or gone is let go when its last call has ended.
    pub fn set_servers(&self, servers: Vec<ToolServer>) {
        let mut known = self.servers.lock();
        let kept = servers.into_iter().map(|server| {
            let same = known.get(&server.name).filter(|served| served.server == server).cloned();
            (server.name.clone(), same.unwrap_or_else(|| Arc::new(Served::new(server))))
        });
        *known = kept.collect();
    }

    pub fn check_exposure(&self, grants: &Grants) -> Result<(), Failure> {
        let all = self.servers.lock().clone();
        all.values().try_for_each(|served| served.server.check_exposure(grants))
    }

    pub(super) fn server(&self, name: &str) -> Option<Arc<Served>> {
        self.servers.lock().get(name).cloned()
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.servers.lock().keys().cloned().collect()
    }
}

impl Served {
    pub fn new(server: ToolServer) -> Self {
        Self { server, lines: Mutex::default() }
    }

    /// A connection that works, with the server's tools. It lists them anew if `wanted` is not among them.
    pub async fn connect(
        &self,
        secrets: Vec<SecretValue>,
        login: Option<Login>,
        wanted: Option<&str>,
        patience: Duration,
    ) -> Result<(Arc<Connection>, Arc<Catalogue>), Fault> {
        let (arrived, line) = (Instant::now(), self.line((secrets, login.as_ref().map(Login::id))));
        let mut state = line.state.lock().await;
        // Those who stood in line behind a failure would each wait as long for the same.
        if let Some((_, fault)) = state.failed.as_ref().filter(|(when, _)| *when > arrived) {
            return Err(fault.clone());
        }
        if let Some(connection) = state.connection.clone().filter(|connection| connection.is_usable()) {
            let known = connection.known_tools().filter(|tools| wanted.is_none_or(|name| tools.contains_key(name)));
            let listed = match known {
                Some(tools) => Some(tools),
                None => timeout(patience.min(ANSWER_TIME), connection.list_tools()).await.ok().and_then(Result::ok),
            };
            if let Some(tools) = listed {
                return Ok((connection, tools));
            }
        }
        state.connection = None;
        let (opening, patience) = (
            async {
                let connection = Connection::open(&self.server, &line.credentials.0, login.as_ref()).await?;
                let tools = connection.list_tools().await?;
                Ok((Arc::new(connection), tools))
            },
            patience.min(START_TIME),
        );
        let opened = timeout(patience, Box::pin(opening)).await.unwrap_or_else(|_| {
            let span = Limit::EffectTime.show(patience.as_millis() as u64);
            let kind = if patience < START_TIME { Kind::TimedOut } else { Kind::NotApplied };
            Err(Fault::new(kind, format!("it did not list its tools within {span}")))
        });
        match &opened {
            Ok((connection, _)) => state.connection = Some(connection.clone()),
            Err(fault) => state.failed = Some((Instant::now(), fault.clone())),
        }
        opened
    }

    fn line(&self, credentials: (Vec<SecretValue>, Option<u64>)) -> Arc<Line> {
        let mut lines = self.lines.lock();
        let known = lines.iter().position(|line| line.credentials == credentials).map(|index| lines.remove(index));
        let line = known.unwrap_or_else(|| Arc::new(Line { credentials, state: Default::default() }));
        lines.insert(0, line.clone());
        lines.truncate(MOST_LINES);
        line
    }
}
