//! Keeps connections for later requests.
//!
//! Invariant: a request gets only a connection whose address its own grants allow. One that must
//! not be repeated gets only a connection that the server has no reason to be closing.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use plane_graph::{effect::Class, grants::NetAccess};
use tokio::time::{Instant, sleep, timeout};

use super::connect::{Connection, Route};

const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// Servers close idle connections after a second or more. A request that crossed the close on the
/// wire would be in doubt, which costs far more than a handshake.
const LONGEST_IDLE_FOR_ONCE: Duration = Duration::from_millis(750);
/// A connection is ready for the next request a moment after its last reply, or not at all.
const SETTLING_TIME: Duration = Duration::from_millis(50);
const MOST_IDLE: usize = 128;

#[derive(Default)]
struct Idle {
    /// The most recently used comes last.
    by_route: HashMap<Route, Vec<(Connection, Instant)>>,
    count: usize,
    is_swept: bool,
}

#[derive(Default)]
pub(super) struct Pool(Mutex<Idle>);

impl Pool {
    pub async fn take(&self, route: &Route, access: &NetAccess, class: Class) -> Option<Connection> {
        let longest_idle = if class == Class::Once { LONGEST_IDLE_FOR_ONCE } else { LONGEST_IDLE };
        // The operator may have named it as the API's own since a connection was opened.
        super::own::check(&route.origin, &[]).ok()?;
        let suits = |(connection, since): &(Connection, Instant)| {
            since.elapsed() < longest_idle && connection.addresses.iter().all(|&it| access.check_address(it).is_ok())
        };
        loop {
            let (mut connection, _) = {
                let idle = &mut *self.0.lock();
                let connections = idle.by_route.get_mut(route)?;
                let Some(index) = connections.iter().rposition(suits) else {
                    // A new connection is about to take its place, or they would pile up between writes.
                    if connections.first().is_some_and(|(_, since)| since.elapsed() >= longest_idle) {
                        connections.remove(0);
                        idle.count -= 1;
                    }
                    return None;
                };
                idle.count -= 1;
                connections.remove(index)
            };
            if matches!(timeout(SETTLING_TIME, connection.sender.ready()).await, Ok(Ok(()))) && connection.is_quiet() {
                return Some(connection);
            }
        }
    }

    pub fn put(self: &Arc<Self>, route: Route, connection: Connection) {
        let mut idle = self.0.lock();
        if idle.count == MOST_IDLE {
            let oldest = idle.by_route.values_mut().filter(|it| !it.is_empty()).min_by_key(|it| it[0].1);
            oldest.map(|connections| connections.remove(0));
            idle.by_route.retain(|_, connections| !connections.is_empty());
        } else {
            idle.count += 1;
        }
        idle.by_route.entry(route).or_default().push((connection, Instant::now()));
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(Self::sweep(Arc::downgrade(self)));
        }
    }

    /// Ends when nothing is left, so that an idle runtime has no timer.
    async fn sweep(pool: Weak<Self>) {
        loop {
            sleep(LONGEST_IDLE / 2).await;
            let Some(pool) = pool.upgrade() else { return };
            let idle = &mut *pool.0.lock();
            idle.by_route.retain(|_, connections| {
                connections.retain(|(connection, since)| since.elapsed() < LONGEST_IDLE && connection.is_quiet());
                !connections.is_empty()
            });
            idle.count = idle.by_route.values().map(Vec::len).sum();
            if idle.count == 0 {
                return idle.is_swept = false;
            }
        }
    }
}
