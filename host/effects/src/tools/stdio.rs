//! A server that is a program, with a message on each line of its standard streams.
//!
//! Invariant: the program and all that it starts end soon after the transport is dropped or plane
//! dies, however it dies.

use std::{io, path::Path, process::Stdio, sync::Arc, time::Duration};

use parking_lot::Mutex;
use plane_graph::text::shorten;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use serde::{Deserialize, de::IgnoredAny};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    task::JoinSet,
    time::timeout,
};

use super::{
    health::{Health, LARGEST_MESSAGE},
    veil::Veil,
};
use crate::programs::Group;

/// All that a program gets of plane's own environment.
const INHERITED: [&str; 3] = ["HOME", "PATH", "TMPDIR"];
/// How long a program that has closed its output may take to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);
const LONGEST_COMPLAINT: usize = 64 << 10;

pub(super) struct Program {
    child: Child,
    _group: Group,
    input: Arc<tokio::sync::Mutex<ChildStdin>>,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    /// The last line of its standard error, and the task that reads it.
    complaint: Arc<Mutex<Vec<u8>>>,
    listener: JoinSet<()>,
    health: Arc<Health>,
    veil: Arc<Veil>,
}

impl Program {
    pub fn start(
        (command, args, directory): (&Path, &[String], &Path),
        variables: &[(String, String)],
        health: Arc<Health>,
        veil: Arc<Veil>,
    ) -> io::Result<Self> {
        let (group, mut server) = (Group::gentle()?, Command::new(command));
        server.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        server.args(args).current_dir(directory).envs(variables.iter().cloned()).process_group(group.id());
        let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;

        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = streams.ok_or(io::ErrorKind::BrokenPipe)?;
        let (complaint, mut listener) = (Arc::<Mutex<Vec<u8>>>::default(), JoinSet::new());
        listener.spawn(keep_last_line(errors, complaint.clone(), health.clone()));
        let (input, output) = (Arc::new(input.into()), BufReader::with_capacity(64 << 10, output));
        Ok(Self { child, _group: group, input, output, line: Vec::new(), complaint, listener, health, veil })
    }

    async fn explain_end(&mut self) {
        let status = timeout(LAST_WORDS, self.child.wait()).await;
        _ = timeout(LAST_WORDS, self.listener.join_next()).await;
        let how = match status {
            Ok(Ok(status)) => format!("it ended with {status}"),
            _ => "it closed its output".into(),
        };
        match self.veil.text(&*self.complaint.lock()).trim() {
            "" => self.health.end(how),
            said => self.health.end(format!("{how}, saying: {}", shorten(said, 500))),
        }
    }
}

/// Adds to `line` up to a line end or until it is longer than `most`. Safe to cancel.
async fn read_line(from: &mut BufReader<impl AsyncRead + Unpin>, line: &mut Vec<u8>, most: usize) -> bool {
    let room = (most + 1).saturating_sub(line.len()) as u64;
    from.take(room).read_until(b'\n', line).await.is_ok() && !line.is_empty()
}

async fn keep_last_line(errors: ChildStderr, last: Arc<Mutex<Vec<u8>>>, health: Arc<Health>) {
    let (mut errors, mut line, mut is_cut) = (BufReader::new(errors), Vec::new(), false);
    while health.ended().is_none() && read_line(&mut errors, &mut line, LONGEST_COMPLAINT).await {
        health.hear_noise(1 + line.len() / 1024);
        // A piece of a line may hold a piece of a secret, which nothing would recognise.
        let follows_cut = std::mem::replace(&mut is_cut, line.len() > LONGEST_COMPLAINT);
        if !is_cut && !follows_cut && !line.trim_ascii().is_empty() {
            last.lock().clone_from(&line);
        }
        line.clear();
    }
}

/// None for a line that plane has no use for, such as a greeting or a log message.
fn parse(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    #[derive(Deserialize)]
    struct Head {
        id: Option<IgnoredAny>,
        method: Option<String>,
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let Head { id, method } = serde_json::from_slice(line).ok()?;
    let matters = matches!(method.as_deref(), Some("notifications/cancelled" | "notifications/tools/list_changed"));
    (id.is_some() || matters).then(|| serde_json::from_slice(line).ok())?
}

impl Transport<RoleClient> for Program {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let input = self.input.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let written = input.lock().await.write_all(&line).await;
            // The reader explains a program that dies as it starts, with its last words.
            if written.is_err() && is_opening(&message) {
                return Ok(());
            }
            written
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.health.ended().is_none() {
            // What it has started may keep its output open.
            let exited = async {
                _ = self.child.wait().await;
                tokio::time::sleep(LAST_WORDS).await;
            };
            let has_line = tokio::select! {
                biased;
                has_line = read_line(&mut self.output, &mut self.line, LARGEST_MESSAGE) => has_line,
                () = exited => false,
            };
            if !has_line {
                self.explain_end().await;
            } else if self.line.len() > LARGEST_MESSAGE {
                self.health.end(format!("it sent a message of more than {} MiB", LARGEST_MESSAGE >> 20));
            } else {
                let line = std::mem::take(&mut self.line);
                let message = parse(&line);
                if !matches!(message, Some(ServerJsonRpcMessage::Response(_))) {
                    self.health.hear_noise(1 + line.len() / 1024);
                }
                if message.is_some() {
                    return message;
                }
            }
        }
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn is_opening(message: &ClientJsonRpcMessage) -> bool {
    use rmcp::model::ClientRequest::{DiscoverRequest, InitializeRequest};
    matches!(message, ClientJsonRpcMessage::Request(it) if matches!(it.request, DiscoverRequest(_) | InitializeRequest(_)))
}
