//! The `plane` binary: a thin client of the runtime's API, and the runtime's own process.

mod attach;
mod commands;
mod context;
#[cfg(test)]
mod documented;
mod grants;
mod output;
mod packs;
mod params;
mod remote;
mod switch;
mod target;
mod tui;
mod values;
mod views;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use context::{Context, Error, Result};
use plane_graph::Failure;
use plane_server::{Client, Launch, Runtime, Server, fleet::SyncPacks};
use tokio::runtime::Builder;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator does so by itself only while it is in use.
fn give_memory_back() {
    mimalloc::collect(true);
}

/// Declares the commands. Each type has clap's `Args`, with the command's help as its doc comment,
/// and `async fn run(self, &Context) -> Result`.
macro_rules! commands {
    ($($name:ident($args:ty),)*) => {
        #[derive(Subcommand)]
        enum Command {
            $($name(Box<$args>),)*
        }

        impl Command {
            const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// The command line with only the command called `name`, which is much quicker to set up.
            fn definition(name: &std::ffi::OsStr) -> Option<clap::Command> {
                $(if name == stringify!($name).to_lowercase().as_str() {
                    let command = clap::Command::new(stringify!($name).to_lowercase());
                    return Some(Cli::command().subcommand(<$args as clap::Args>::augment_args(command)));
                })*
                None
            }

            async fn run(self, context: &Context) -> Result {
                match self {
                    $(Self::$name(args) => Box::pin(args.run(context)).await,)*
                }
            }
        }
    };
}

commands! {
    Run(commands::run::Args),
    Follow(commands::follow::Args),
    Ls(views::list::Args),
    Show(views::show::Args),
    Why(views::why::Args),
    Logs(views::logs::Args),
    Events(views::events::Args),
    Graph(views::graph::Args),
    Pending(views::pending::Args),
    Approve(commands::decide::Approve),
    Reject(commands::decide::Reject),
    Answer(commands::decide::Answer),
    Resolve(commands::decide::Resolve),
    Send(commands::send::Args),
    Cancel(commands::cancel::Args),
    Retry(commands::retry::Args),
    Resume(commands::resume::Args),
    Replay(commands::replay::Args),
    Upgrade(commands::upgrade::Args),
    Fork(commands::fork::Args),
    Diff(views::diff::Args),
    Usage(views::usage::Args),
    Verify(views::verify::Args),
    Export(commands::export::Args),
    Clear(commands::tidy::Clear),
    Purge(commands::tidy::Purge),
    Init(commands::init::Args),
    Build(commands::build::Args),
    Test(commands::test::Args),
    Inspect(commands::inspect::Args),
    List(packs::app::List),
    Pack(packs::publish::Make),
    Push(packs::publish::Push),
    Install(packs::install::Install),
    Uninstall(packs::install::Uninstall),
    Packs(packs::list::Args),
    Grants(packs::consent::Args),
    Key(packs::key::Args),
    Mcp(commands::mcp::Args),
    Schedule(commands::schedule::Args),
    Tui(tui::Args),
    Ui(commands::ui::Args),
    Serve(commands::serve::Args),
    Token(commands::token::Args),
    Hook(commands::hook::Args),
    Switch(switch::Args),
    Store(commands::store::Args),
    Config(commands::config::Args),
    Tools(commands::tools::Args),
    Auth(commands::auth::Args),
    Runtime(commands::runtime::Args),
    Worker(commands::fleet::Work),
    Workers(commands::fleet::List),
    Completions(commands::manual::Completions),
    Manual(commands::manual::Manual),
}

/// Runs workflows whose steps are WebAssembly components, sandboxed and recorded.
#[derive(Parser)]
#[command(name = "plane", bin_name = "plane", version, max_term_width = 120)]
struct Cli {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Use the `plane serve` at this URL, with the token in PLANE_TOKEN. After a TARGET, the flag is the node's
    #[arg(id = remote::FLAG, long = "server", global = true, env = "PLANE_SERVER", value_name = "URL", hide_env_values = true)]
    server: Option<String>,
}

impl Command {
    fn choose_server(&self, server: Option<String>) -> Result {
        let is_about_local_files = match self {
            Self::Init(_) | Self::Build(_) | Self::Pack(_) | Self::Push(_) | Self::Key(_) | Self::Serve(_) => true,
            Self::Test(args) => args.save.is_none(),
            _ => false,
        };
        remote::choose(server.filter(|_| !is_about_local_files));
        match self {
            Self::Store(_) | Self::Worker(_) | Self::Auth(_) | Self::Tools(_) => remote::refuse("this command"),
            Self::Test(_) => remote::refuse("`--save`"),
            Self::Runtime(args) if !args.only_looks() => remote::refuse("starting or stopping the runtime"),
            Self::Run(args) if args.foreground => remote::refuse("`--foreground`"),
            _ => Ok(()),
        }
    }

    /// With a shared store, the shelf of packs is a copy, which is brought into step around a command.
    async fn run_in_step(self, context: &Context) -> Result {
        let is_shared = commands::fleet::is_shared(context);
        let changes = is_shared && matches!(self, Self::Install(_) | Self::Uninstall(_) | Self::Grants(_));
        let reads =
            matches!(self, Self::Run(_) | Self::Inspect(_) | Self::Packs(_) | Self::Schedule(_) | Self::Hook(_));
        if changes || (is_shared && reads) {
            context.call(&SyncPacks).await?;
        }
        let ended = self.run(context).await;
        if changes { context.call(&SyncPacks).await.and(ended) } else { ended }
    }

    fn launch(&self) -> Launch {
        match self {
            Self::Run(args) if args.foreground => Launch::Foreground,
            Self::Serve(_) | Self::Worker(_) => Launch::Foreground,
            Self::Runtime(args) => args.launch(),
            _ => Launch::Background,
        }
    }
}

/// Every command that this process offers.
fn whole_definition() -> clap::Command {
    let all = Command::augment_subcommands(clap::Command::new(""));
    let offered = all.get_subcommands().filter(|command| packs::app::offers(command.get_name())).cloned();
    packs::app::rename(Cli::command().subcommands(offered).subcommand_required(true).arg_required_else_help(true))
}

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(first) if first == Runtime::COMPILE_COMMAND => return plane_sandbox::compile_child_main(),
        Some(first) if first == Client::BACKGROUND_COMMAND => {
            return block_on(Builder::new_multi_thread(), false, async {
                Server::run_in_background(context::program()?, give_memory_back).await;
                Ok(())
            });
        }
        _ => {}
    }
    let line = packs::app::command_line();
    let name =
        line.iter().skip(1).find(|word| *word != "--json").filter(|name| packs::app::offers(&name.to_string_lossy()));
    let mut definition =
        name.and_then(|name| Command::definition(name)).map_or_else(whole_definition, packs::app::rename);
    let words = params::words::set_apart(&definition, line);
    let wants_json = words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    let parse = |matches| Ok((Cli::from_arg_matches(&matches)?, Command::from_arg_matches(&matches)?));
    let parsed = definition.try_get_matches_from_mut(words).and_then(parse);
    let (Cli { json, server }, command) = parsed.unwrap_or_else(|error| {
        if wants_json && error.use_stderr() {
            context::print_error(&Failure::invalid(error.to_string().trim_start_matches("error: ").trim_end()));
        }
        error.exit()
    });
    let launch = command.launch();
    // Starting threads is a good part of a short command's time.
    let builder =
        if launch == Launch::Foreground { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    block_on(builder, json, async {
        command.choose_server(server)?;
        if matches!(
            command,
            Command::Run(_)
                | Command::Schedule(_)
                | Command::Hook(_)
                | Command::Serve(_)
                | Command::Worker(_)
                | Command::Mcp(_)
                | Command::Ui(_)
        ) {
            packs::app::refuse_other_stores().map_err(Error::Usage)?;
        }
        let context = Context::new(json, launch)?;
        let ended = command.run_in_step(&context).await;
        context.client.close().await;
        ended
    })
}

fn block_on(mut builder: Builder, json: bool, work: impl Future<Output = Result>) -> ExitCode {
    // Spare threads take turns, so under a steady load none would ever rest for the usual ten seconds. Their number
    // would stay at its highest, and each holds megabytes of the allocator's.
    const SPARE_THREAD_RESTS: std::time::Duration = std::time::Duration::from_millis(100);
    let ended = match builder.thread_keep_alive(SPARE_THREAD_RESTS).enable_all().build() {
        Ok(threads) => {
            let ended = threads.block_on(work);
            // Dropping them would wait for a read of standard input, or for a guest.
            std::mem::forget(threads);
            ended
        }
        Err(error) => Err(Error::Failed(Failure::error(format!("cannot start: {error}")))),
    };
    ended.map_or_else(|error| error.report(json), |()| ExitCode::SUCCESS)
}
