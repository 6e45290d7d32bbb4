//! Random workflows, the guest that carries them out, and what their results may be.

use std::time::Duration;

use futures::future::BoxFuture;
use plane_graph::{
    Failure, FailureKind, NodeId,
    call::{Call, Deadline, Message, Reply, Request, Sources, Wait, WhichRun},
    step::{RetryPolicy, Step},
};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::rig::{Behaviour, Ctx, Ended, Server, step};

/// Each operation that succeeds adds one item to its node's result. One that fails fails the node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    Send {
        method: String,
        path: String,
    },
    /// A POST that is raced against a timer before it is awaited.
    PolledPost(String),
    Sleep(u64),
    Approve,
    Log,
    Fail,
    Call(Child),
    /// Gives the child's failure as its item.
    Try(Child),
    Join {
        members: Vec<Child>,
        need: usize,
    },
    AsTheyEnd(Vec<Child>),
    Background(Child),
    Cancel {
        child: Child,
        after: u64,
    },
    /// Starts a child run that waits for a message, and sends it one.
    Notify(u64),
    Receive,
    /// The rest of the node's operations go to a successor.
    Next,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Child {
    ops: Vec<Op>,
    timeout_ms: Option<u64>,
    attempts: u32,
    own_run: bool,
}

/// A node's input: what is left to do, and the items so far.
pub fn input(ops: &[Op], items: &[Value]) -> Value {
    json!([ops, items])
}

impl Child {
    fn step(&self) -> Step {
        let mut step = step("script", input(&self.ops, &[]));
        step.options.timeout_ms = self.timeout_ms;
        step.options.own_run = self.own_run;
        let policy = RetryPolicy { attempts: self.attempts, delay_ms: 3, factor: 2, max_delay_ms: 50 };
        step.options.retry = (self.attempts > 1).then_some(policy);
        step
    }
}

pub struct Generator<'a> {
    pub random: ChaCha8Rng,
    pub plans: &'a mut Vec<(String, Behaviour)>,
    pub budget: u32,
}

impl Generator<'_> {
    pub fn ops(&mut self) -> Vec<Op> {
        (0..self.random.random_range(1..=3)).filter_map(|_| self.op()).collect()
    }

    fn op(&mut self) -> Option<Op> {
        self.budget = self.budget.checked_sub(1)?;
        Some(match self.random.random_range(0..24) {
            0..4 => Op::Send { method: "POST".into(), path: self.path() },
            4 => Op::Send { method: "PUT".into(), path: self.path() },
            5 => Op::Send { method: "GET".into(), path: self.path() },
            6 => Op::PolledPost(self.path()),
            7 => Op::Sleep(self.millis()),
            8 => Op::Approve,
            9 => Op::Log,
            10 => Op::Fail,
            11 | 12 => Op::Call(self.child()),
            13 | 14 => Op::Try(self.child()),
            15..19 => {
                let members = self.children();
                Op::Join { need: self.random.random_range(1..=members.len()), members }
            }
            19 => Op::AsTheyEnd(self.children()),
            20 => Op::Background(self.child()),
            21 => Op::Cancel { child: self.child(), after: self.millis() },
            22 => Op::Notify(self.budget.into()),
            _ => Op::Next,
        })
    }

    fn millis(&mut self) -> u64 {
        [1, 2, 5, 9, 30, 2000][self.random.random_range(0..6)]
    }

    fn path(&mut self) -> String {
        let path = format!("{}/{}", if self.random.random_ratio(1, 8) { "ask" } else { "open" }, self.budget);
        let behaviour = match self.random.random_range(0..16) {
            0 => Behaviour::Status(503),
            1 => Behaviour::Status(504),
            2 => Behaviour::Break { applied: true },
            3 => Behaviour::Break { applied: false },
            _ => Behaviour::Status(200),
        };
        self.plans.push((path.clone(), behaviour));
        path
    }

    fn children(&mut self) -> Vec<Child> {
        (0..self.random.random_range(2..=3)).map(|_| self.child()).collect()
    }

    fn child(&mut self) -> Child {
        Child {
            ops: self.ops(),
            timeout_ms: self.random.random_ratio(1, 6).then(|| self.millis()),
            attempts: if self.random.random_ratio(1, 4) { 3 } else { 1 },
            own_run: self.random.random_ratio(1, 8),
        }
    }
}

fn item_of(outcome: Result<Value, Failure>) -> Value {
    outcome.unwrap_or_else(|failure| json!({ "failed": failure.kind }))
}

pub fn script(ctx: Ctx, given: Value) -> BoxFuture<'static, Result<Value, Ended>> {
    Box::pin(async move {
        let (ops, mut items): (Vec<Op>, Vec<Value>) = serde_json::from_value(given).unwrap();
        for (index, op) in ops.iter().enumerate() {
            items.push(perform(&ctx, op).await?);
            if matches!(op, Op::Next) {
                return Err(Ended::Next(step("script", input(&ops[index + 1..], &items)).into()));
            }
        }
        Ok(items.into())
    })
}

async fn spawn_all(ctx: &Ctx, children: &[Child]) -> Result<Vec<NodeId>, Ended> {
    let mut nodes = Vec::new();
    for child in children {
        nodes.push(ctx.spawn(child.step()).await?);
    }
    Ok(nodes)
}

async fn perform(ctx: &Ctx, op: &Op) -> Result<Value, Ended> {
    let millis = Duration::from_millis;
    Ok(match op {
        Op::Send { method, path } => ctx.send(method, path).await?,
        Op::PolledPost(path) => {
            ctx.ask_host(Call::Begin(ctx.http("POST", path, &[]).await?)).await?;
            let deadline = Deadline::At(ctx.now().await?.after(millis(3)));
            ctx.ask_host(Call::Wait(Wait::Any(Sources { effect: true, ..Sources::default() }), Some(deadline))).await?;
            Ctx::body(ctx.ask_host(Call::Finish).await?)?
        }
        Op::Sleep(span) => {
            let before = ctx.now().await?;
            ctx.sleep(millis(*span)).await?;
            (ctx.now().await?.since(before) + millis(1) >= millis(*span)).into()
        }
        Op::Approve => ctx.approve("go on", json!({})).await?.into(),
        Op::Log => ctx.log("here").await?.into(),
        Op::Fail => return Err(Failure::error("planned").into()),
        Op::Call(child) => ctx.call(child.step()).await?,
        Op::Try(child) => item_of(ctx.attempt(child.step()).await?),
        Op::Join { members, need } => {
            let nodes = spawn_all(ctx, members).await?;
            let mut outcomes = ctx.join(&nodes, *need).await?;
            outcomes.sort_by_key(|&(node, _)| node);
            outcomes.into_iter().map(|(_, outcome)| item_of(outcome)).collect()
        }
        Op::AsTheyEnd(members) => {
            let nodes = spawn_all(ctx, members).await?;
            let mut items = vec![Value::Null; nodes.len()];
            while items.contains(&Value::Null) {
                let node = ctx.next_ended().await?.expect("children are left");
                let item = item_of(ctx.join(&[node], 1).await?.remove(0).1);
                if let Some(index) = nodes.iter().position(|&member| member == node) {
                    items[index] = item;
                }
            }
            items.into()
        }
        Op::Background(child) => {
            let mut step = child.step();
            step.options.background = true;
            ctx.spawn(step).await.map(|_| Value::Null)?
        }
        Op::Cancel { child, after } => {
            let node = ctx.spawn(child.step()).await?;
            ctx.sleep(millis(*after)).await?;
            ctx.request(Request::Cancel(node)).await?;
            item_of(ctx.join(&[node], 1).await?.remove(0).1)
        }
        Op::Notify(number) => {
            let node = ctx.spawn(Child { ops: vec![Op::Receive], own_run: true, ..Child::default() }.step()).await?;
            let Reply::Run(Some(run)) = ctx.ask_host(Call::RunId(WhichRun::OfChild(node))).await? else {
                panic!("no run")
            };
            let message = Message { name: "tell".into(), body: json!(number).into() };
            ctx.request(Request::Notify { run: run.to_string(), message }).await?;
            ctx.join(&[node], 1).await?.remove(0).1?
        }
        Op::Receive => {
            let first = ctx.receive(None).await?.expect("it has no deadline");
            let second = ctx.receive(Some(millis(20))).await?;
            json!([first.1.body.parse()?, second.is_some()])
        }
        Op::Next => Value::Null,
    })
}

/// Says whether an outcome is one that a run with no crash could give.
pub struct Judge<'a> {
    pub server: &'a Server,
    pub plans: &'a [(String, Behaviour)],
    /// Whether a person cancelled the run, which a retry then carries on from.
    pub was_cancelled: bool,
}

impl Judge<'_> {
    pub fn allows(&self, ops: &[Op], outcome: &Result<Value, Failure>) -> bool {
        match outcome {
            Ok(result) => self.allows_result(ops, result),
            Err(failure) => self.allows_failure(ops, failure.kind),
        }
    }

    fn allows_result(&self, ops: &[Op], result: &Value) -> bool {
        let items = result.as_array().map_or(&[][..], Vec::as_slice);
        result.is_array()
            && items.len() == ops.len()
            && ops.iter().zip(items).all(|(op, item)| self.allows_item(op, item))
    }

    fn allows_item(&self, op: &Op, item: &Value) -> bool {
        let each = |members: &[Child], may_cancel| {
            members.iter().enumerate().all(|(index, child)| self.allows_child(child, &item[index], may_cancel))
        };
        match op {
            Op::Send { path, .. } | Op::PolledPost(path) => self.server.receipt(path).is_some_and(|it| *item == it),
            Op::Sleep(_) => *item == true,
            Op::Approve => *item == "ada",
            Op::Log | Op::Background(_) | Op::Next => item.is_null(),
            Op::Fail | Op::Receive => false,
            Op::Call(child) => self.allows_result(&child.ops, item),
            Op::Try(child) => self.allows_child(child, item, false),
            Op::Cancel { child, .. } => self.allows_child(child, item, true),
            Op::AsTheyEnd(members) => each(members, false),
            Op::Join { members, need } => {
                let items = || item.as_array().into_iter().flatten();
                let succeeded = items().filter(|item| item.is_array()).count();
                let failed = items().filter(|item| item.is_object() && item["failed"] != "cancelled").count();
                each(members, true) && (succeeded >= *need || members.len() - failed < *need || self.was_cancelled)
            }
            Op::Notify(number) => *item == json!([[number, false]]),
        }
    }

    fn allows_child(&self, child: &Child, item: &Value, may_cancel: bool) -> bool {
        match serde_json::from_value(item["failed"].clone()) {
            Ok(FailureKind::Cancelled) if may_cancel => true,
            Ok(kind) => self.allows_child_failure(child, kind),
            Err(_) => self.allows_result(&child.ops, item),
        }
    }

    fn allows_child_failure(&self, child: &Child, kind: FailureKind) -> bool {
        (kind == FailureKind::Timeout && child.timeout_ms.is_some()) || self.allows_failure(&child.ops, kind)
    }

    fn allows_failure(&self, ops: &[Op], kind: FailureKind) -> bool {
        let can_fail = |op: &Op| match op {
            Op::Fail => kind == FailureKind::Error,
            Op::Send { path, .. } | Op::PolledPost(path) => {
                let is_refused = |(planned, it): &(_, _)| planned == path && matches!(it, Behaviour::Status(500..));
                kind == FailureKind::Error && self.plans.iter().any(is_refused)
            }
            Op::Call(child) | Op::Background(child) => self.allows_child_failure(child, kind),
            _ => false,
        };
        (kind == FailureKind::Cancelled && self.was_cancelled) || ops.iter().any(can_fail)
    }
}
