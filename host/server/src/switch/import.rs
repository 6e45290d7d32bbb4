//! Names the sources of an import, and fetches those that are not files.

use std::path::{Path, PathBuf};

use plane_graph::Failure;
use plane_switch::{
    demo,
    import::{self, Format, Given, Outcome, Sources},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::{devin, runs::RecordedCalls, with_state};
use crate::{Client, Next};

const USUAL_AGENT_LIMIT: usize = 200;

macro_rules! options {
    ($($(#[$about:meta])* $field:ident: $format:ident,)*) => {
        #[derive(Clone, Default, PartialEq, clap::Args, Deserialize, JsonSchema)]
        #[command(about = None, long_about = None, next_help_heading = "Sources (a PATH is a file or a directory)")]
        #[serde(default)]
        pub struct ImportOptions {
            $($(#[$about])* #[arg(long, value_name = "PATH", num_args = 1..)] $field: Vec<PathBuf>,)*
            /// The coding agents' sessions in their usual places, newest first
            #[arg(long)]
            agents: bool,
            /// The most session files that are taken from those places [default: 200]
            #[arg(long, value_name = "N", requires = "agents")]
            agent_limit: Option<usize>,
            /// The model calls of plane's own runs
            #[arg(long)]
            runs: bool,
            /// Devin's sessions, through its API, with DEVIN_API_KEY and DEVIN_ORG_ID
            #[arg(long)]
            #[serde(skip)]
            devin: bool,
        }

        impl ImportOptions {
            fn paths(&self) -> Vec<(Format, PathBuf)> {
                let all = [$((Format::$format, &self.$field)),*].into_iter();
                all.flat_map(|(format, paths)| paths.iter().map(move |path| (format, path.clone()))).collect()
            }
        }
    };
}

options! {
    /// Logged calls, as JSON Lines or JSON
    jsonl: Jsonl,
    /// OpenTelemetry spans, as JSON
    otlp: Otlp,
    /// Langfuse exports, as JSON, JSON Lines or CSV
    langfuse: Langfuse,
    /// Parquet files, or a ZIP that holds traces.parquet
    parquet: Parquet,
    /// The application's prompts and tool definitions, as JSON
    app_config: AppConfig,
    /// Codex rollouts
    codex: Codex,
    /// Claude Code sessions
    claude_code: ClaudeCode,
    /// OpenCode's database, storage or exports
    opencode: Opencode,
    /// Cursor's stores and transcripts
    cursor: Cursor,
    /// Cline sessions and tasks
    cline: Cline,
    /// Gemini CLI sessions
    gemini_cli: GeminiCli,
    /// Copilot CLI events
    copilot_cli: CopilotCli,
    /// Aider's chat history
    aider: Aider,
}

impl ImportOptions {
    pub(super) fn is_empty(&self) -> bool {
        self.paths().is_empty() && !(self.agents || self.runs || self.devin)
    }
}

pub async fn import(client: &Client, directory: &Path, options: &ImportOptions) -> Result<Outcome, Failure> {
    if options.is_empty() {
        return Err(
            Failure::invalid("there is nothing to import").hint("name a source, such as `--jsonl FILE` or `--agents`")
        );
    }
    with_demo(client, directory, options, false).await
}

pub(super) async fn with_demo(
    client: &Client,
    directory: &Path,
    options: &ImportOptions,
    is_demo: bool,
) -> Result<Outcome, Failure> {
    let account = options.devin.then(devin::Account::from_env).transpose()?;
    demo::state_for(directory, is_demo)?;
    let sources = Sources {
        paths: options.paths(),
        agents: options.agents.then(|| options.agent_limit.unwrap_or(USUAL_AGENT_LIMIT)),
    };
    let (sender, mut receiver) = mpsc::channel(4);
    let importing = with_state(directory, move |state| {
        let demo = is_demo.then(demo::sources).into_iter().flatten().map(Ok);
        import::import(state, &sources, demo.chain(std::iter::from_fn(|| receiver.blocking_recv())))
    });
    let fetching = async move {
        // Sending fails only if the import has, and that gives its own reason.
        let give = |format, name, text| {
            let sent = sender.send(Ok(Given { format, name, text }));
            async { sent.await.map_err(|_| Failure::cancelled()) }
        };
        let fetched = async {
            if options.runs {
                let mut answer = client.send(&RecordedCalls).await?;
                while let Next::Item((name, text)) = answer.next().await? {
                    give(Format::Runs, name, text).await?;
                }
            }
            if let Some(account) = &account {
                let mut sessions = account.sessions();
                while let Some((name, text)) = sessions.next().await? {
                    give(Format::Devin, name, text).await?;
                }
            }
            Ok(())
        };
        if let Err(failure) = fetched.await {
            let _ = sender.send(Err(failure)).await;
        }
    };
    tokio::join!(importing, fetching).0
}
