//! `plane run`.

use std::path::PathBuf;

use clap::Args as _;
use plane_engine::{QUEUE_LABEL, TraceContext};
use plane_graph::{Failure, Json, description::NodeType};
use plane_server::api::Start;
use serde_json::{Value, json};

use super::inspect;
use crate::{
    attach::{self, AttachFlags},
    context::{Context, Error, Result, labelled, say},
    grants::GrantFlags,
    params::{self, Schema, words::Words},
    target::Target,
    values::{document, label, timeout},
};

/// Run a plugin, and print its result
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub plan: Plan,
    #[command(flatten)]
    attach: AttachFlags,
    /// Be the runtime while the run lasts, if none is running
    #[arg(long, conflicts_with = "detach")]
    pub foreground: bool,
    /// Start it only once: the same key gives the same run
    #[arg(long)]
    key: Option<String>,
    /// Build and run again whenever a source file is saved, cancelling the run before
    #[arg(long, conflicts_with_all = ["detach", "key"])]
    watch: bool,
}

/// What to run, on what, and with which grants.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Plan {
    /// A `.wasm` file, a pack, or a source directory to build first. `--help` after it lists its parameters
    pub target: PathBuf,
    /// The node to start with
    node: Option<String>,
    /// The node's whole input. Its flags override parts of it
    #[arg(long, value_name = "JSON|@FILE|-", allow_negative_numbers = true)]
    input: Option<String>,
    /// Tag the run, for `plane ls --label`
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// With a PostgreSQL store, leave the run to the workers of this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Fail the run after this long, waiting included
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    words: Words,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        match self.watch {
            true => super::watch::watch(context, &self.plan.target, async |run| self.once(context, run).await).await,
            false => self.once(context, &mut None).await,
        }
    }

    async fn once(&self, context: &Context, run: &mut Option<plane_graph::RunId>) -> Result {
        let Some(mut start) = self.plan.prepare(context).await? else { return Ok(()) };
        if self.key.as_ref().is_some_and(|key| key.trim().is_empty()) {
            return Err(Error::Usage(Failure::invalid("`--key` is empty").hint("give each task a key of its own")));
        }
        start.key = self.key.clone();
        *run = Some(start.run_id());
        if let Some(caller) = std::env::var("TRACEPARENT").ok().filter(|text| TraceContext::parse(text).is_some()) {
            start.labels.entry(TraceContext::LABEL.into()).or_insert(caller);
        }
        start.supplies = super::fleet::supplies(context, &start, self.attach.detach).await?;
        super::tools::supply(context, &mut start.supplies, &start.permissions.grants);
        if !self.attach.detach {
            return attach::start(context, start, self.attach.no_wait).await;
        }
        let started = context.call(&start).await?;
        context.print(&json!({ "id": started.run, "created": started.created }), || [started.run.to_string()])
    }
}

impl Plan {
    /// Checks everything and gives the runtime the plugins. None if it printed help instead.
    pub async fn prepare(&self, context: &Context) -> Result<Option<Start>> {
        self.prepare_with(context, params::parse).await
    }

    /// The same, for an input that something else will complete.
    pub async fn prepare_part(&self, context: &Context) -> Result<Option<Start>> {
        self.prepare_with(context, params::parse_part).await
    }

    async fn prepare_with(&self, context: &Context, parse: params::Parser) -> Result<Option<Start>> {
        let permissions = self.grants.resolve()?;
        let (timeout, labels) = (timeout(self.timeout.as_deref())?, self.label.iter().map(|text| label(text)));
        let queue =
            self.queue.iter().map(|name| Ok((QUEUE_LABEL.into(), super::fleet::queue(name).map_err(Error::Usage)?)));
        let labels = labels.chain(queue).collect::<Result<_>>()?;
        let mut target = Target::load(context, &self.target).await?;
        if self.words.wants_help() && !target.main.description.command {
            return inspect::print(context, &self.target, target, self.node.as_deref()).map(|()| None);
        }
        let node = target.turn_to(self.node.as_deref())?;
        let node = target.node(node.as_deref()).map_err(Error::Usage)?;
        let input = if target.main.description.command { self.arguments() } else { self.input(node, parse) };
        let start = Start::new(target.pins(), &node.name, input.map_err(Error::Usage)?);
        let (source, directory) = places(&self.target);
        let mut start = Start { permissions, source, directory, timeout, labels, ..start };
        target.apply_consent(&mut start)?;
        let name = plane_graph::pack::owner(&target.main.pin.name);
        if crate::remote::is_chosen() {
            (start.source, start.directory, start.offer) = (None, None, target.is_offered.then(|| name.into()));
        } else if start.agreed.is_none() && context.shelf().find(name)?.is_some() {
            let local = plane_graph::pack::local(name);
            let text =
                format!("`{name}` is installed, so this runs as `{local}` unless config.toml ties the name to it");
            say(&labelled("note", &text));
        }
        Ok(Some(start))
    }

    fn arguments(&self) -> Result<Json, Failure> {
        if self.input.is_some() {
            let failure = Failure::invalid("a plain command takes no `--input`");
            return Err(failure.hint("put its arguments after `--`, and pipe in its standard input"));
        }
        match self.words.mixed.first().filter(|_| self.words.mixed != ["--help"]) {
            None => Ok(Value::from(self.words.all()).into()),
            Some(flag) => {
                // It may be a misspelt `--ask-net`, which must not be passed on in silence.
                let own = own_flags();
                let nearest = plane_graph::text::suggest(flag.trim_start_matches('-'), own.iter().map(String::as_str));
                let guess = nearest.strip_prefix("did you mean `").map(|rest| format!("did you mean `--{rest} "));
                let hint = format!("{}a plain command's own arguments go after `--`", guess.unwrap_or_default());
                Err(Failure::invalid(format!("plane has no flag `{flag}`")).hint(hint))
            }
        }
    }

    fn input(&self, node: &NodeType, parse: params::Parser) -> Result<Json, Failure> {
        let (schema, own, words) = (Schema::new(node.input.as_ref()), own_flags(), self.words.all());
        let names = |word: &str, flag: &str| word.split('=').next() == Some(flag);
        for flag in schema.fields().iter().map(params::Field::flag) {
            let is_taken = std::env::args_os().any(|word| names(&word.to_string_lossy(), &flag));
            if is_taken && own.iter().any(|own| *own == flag[2..]) && !words.iter().any(|word| names(word, &flag)) {
                say(&labelled("note", &format!("plane took `{flag}`; to give it to the node, put it after `--`")));
            }
        }
        let base = self.input.as_deref().map(document).transpose().map_err(|failure| failure.context("`--input`"))?;
        parse(schema, &words, base, &own)
    }
}

/// The `source` and the `directory` of a start of `target`.
pub fn places(target: &std::path::Path) -> (Option<PathBuf>, Option<PathBuf>) {
    let text_only = |path: std::io::Result<PathBuf>| path.ok().filter(|path| path.to_str().is_some());
    (text_only(target.canonicalize()), text_only(std::env::current_dir()))
}

fn own_flags() -> Vec<String> {
    let command = Args::augment_args(clap::Command::default());
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
    shown.filter_map(|arg| arg.get_long()).chain(["json"]).map(String::from).collect()
}
