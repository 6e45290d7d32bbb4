//! The text that models are writing, on its way to followers. None of it is recorded here.
//!
//! Invariant: a follower gets all the text of each reply that was unfinished when it came or began
//! later, in order, unless it falls so far behind that a reply is ended early for it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use plane_graph::{NodeId, Seq};
use tokio::sync::Notify;

/// What a follower may leave unread.
const MOST_BYTES_UNREAD: usize = 16 << 20;

/// More of the reply to the model call at the event `call`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tokens {
    pub node: NodeId,
    pub call: Seq,
    pub text: String,
    /// No more follows. The call's `Answered` event tells whether the reply is whole.
    pub last: bool,
}

#[derive(Default)]
pub(crate) struct Streams(Mutex<Open>);

#[derive(Default)]
struct Open {
    so_far: BTreeMap<Seq, Tokens>,
    trays: Vec<Weak<Tray>>,
}

/// What one follower has yet to read.
#[derive(Default)]
pub(crate) struct Tray {
    unread: Mutex<Unread>,
    pub filled: Notify,
}

#[derive(Default)]
struct Unread {
    by_call: BTreeMap<Seq, Tokens>,
    bytes: usize,
    /// The unfinished replies that it hears no more of.
    missed: Vec<Seq>,
}

impl Streams {
    pub fn add(&self, node: NodeId, call: Seq, text: &str) {
        let more = Tokens { node, call, text: text.into(), last: false };
        let mut open = self.0.lock();
        open.tell(&more);
        open.so_far.entry(call).and_modify(|so_far| so_far.text += text).or_insert(more);
    }

    /// Gives how many bytes of text the call had.
    pub fn end(&self, call: Seq) -> u64 {
        let mut open = self.0.lock();
        let Some(whole) = open.so_far.remove(&call) else { return 0 };
        open.tell(&Tokens { node: whole.node, call, text: String::new(), last: true });
        whole.text.len() as u64
    }

    pub fn subscribe(&self) -> Arc<Tray> {
        let (tray, mut open) = (Arc::new(Tray::default()), self.0.lock());
        open.so_far.values().for_each(|so_far| tray.put(so_far));
        open.trays.retain(|tray| tray.strong_count() > 0);
        open.trays.push(Arc::downgrade(&tray));
        tray
    }
}

impl Open {
    fn tell(&self, more: &Tokens) {
        self.trays.iter().filter_map(Weak::upgrade).for_each(|tray| tray.put(more));
    }
}

impl Tray {
    fn put(&self, more: &Tokens) {
        let unread = &mut *self.unread.lock();
        if unread.missed.contains(&more.call) {
            return unread.missed.retain(|&call| call != more.call || !more.last);
        }
        if unread.bytes > MOST_BYTES_UNREAD {
            unread.missed.extend((!more.last).then_some(more.call));
            if let Some(known) = unread.by_call.get_mut(&more.call) {
                known.last = true;
            }
            return;
        }
        unread.bytes += more.text.len();
        let known = unread.by_call.entry(more.call).or_insert_with(|| Tokens { text: String::new(), ..*more });
        known.text += &more.text;
        known.last = more.last;
        self.filled.notify_one();
    }

    /// The earliest call with unread text.
    pub fn first_call(&self) -> Option<Seq> {
        self.unread.lock().by_call.keys().next().copied()
    }

    /// Text of a call that comes before the event `next`.
    pub fn take_before(&self, next: Seq) -> Option<Tokens> {
        let unread = &mut *self.unread.lock();
        let tokens = unread.by_call.first_entry().filter(|first| *first.key() < next)?.remove();
        unread.bytes -= tokens.text.len();
        Some(tokens)
    }
}

#[test]
fn a_reply_ends_early_for_a_follower_with_16_mib_unread() {
    let (streams, piece) = (Streams::default(), "x".repeat(1 << 20));
    let tray = streams.subscribe();
    (0..20).for_each(|_| streams.add(NodeId::ROOT, 1, &piece));
    let unread = tray.take_before(2).unwrap();
    assert_eq!((unread.text.len(), unread.last), (MOST_BYTES_UNREAD + piece.len(), true));
    streams.add(NodeId::ROOT, 1, &piece);
    assert_eq!((streams.end(1), tray.first_call()), (21 << 20, None));
}
