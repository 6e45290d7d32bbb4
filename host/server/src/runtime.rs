//! Puts the store, the sandbox, the effects and the engine together.

use std::{collections::HashSet, fmt::Display, io::Write, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use plane_effects::Outside;
use plane_engine::{Clock, Engine, Parts, SystemClock};
use plane_graph::{
    Failure, RunId, Time,
    fold::{RunStatus, Summary},
    key::Key,
};
use plane_sandbox::{Compiler, Wasm};
use plane_store::Backend;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    sync::{Notify, watch},
    task::{JoinHandle, JoinSet},
};

use crate::{
    Home, Leaving, Tenure, api::input::Inputs, config::ConfigFile, fleet::Duty, otlp::Exporter, schedule::Schedules,
    supplies::Holders, wire::Build,
};

/// How long a runtime that was started on demand stays when it has nothing to do.
const LINGER: Duration = Duration::from_secs(300);
/// Gives another such time.
pub(crate) const LINGER_VARIABLE: &str = "PLANE_LINGER";

pub struct Runtime {
    pub home: Home,
    pub engine: Engine,
    pub outside: Outside,
    pub(crate) store: Arc<dyn Backend>,
    pub(crate) key: Arc<Key>,
    pub(crate) exporter: Option<Exporter>,
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) schedules: Schedules,
    pub(crate) tokens: crate::access::Tokens,
    pub(crate) hooks: crate::hooks::Hooks,
    pub(crate) listener: crate::http::Listener,
    pub(crate) exposed_files: crate::offers::ExposedFiles,
    pub(crate) served: crate::fleet::Served,
    pub(crate) inputs: Inputs,
    pub(crate) holders: Holders,
    pub(crate) sessions: crate::web::Sessions,
    /// Changes with each commit of any run.
    pub(crate) commits: watch::Sender<()>,
    /// Changes with each commit of any child run.
    pub(crate) child_commits: watch::Sender<()>,
    /// Told when a run or a client is done.
    pub(crate) worked: Notify,
    /// The runs whose stalling has been logged.
    stalled: Mutex<HashSet<RunId>>,
    pub(crate) build: Build,
    pub(crate) tenure: Tenure,
    pub(crate) started: Time,
    linger: Duration,
    leaving: watch::Sender<Option<Leaving>>,
}

impl Runtime {
    /// The hidden subcommand of `plane` that calls [`plane_sandbox::compile_child_main`].
    pub const COMPILE_COMMAND: &str = "__compile";

    pub(crate) fn sandbox_options(home: &Home, program: PathBuf) -> plane_sandbox::Options {
        // This name leads to the running binary even after that has been removed or replaced.
        let is_own = cfg!(target_os = "linux") && std::env::current_exe().is_ok_and(|own| own == program);
        let program = if is_own { "/proc/self/exe".into() } else { program };
        let compiler = Compiler { program, args: vec![Self::COMPILE_COMMAND.into()] };
        plane_sandbox::Options::new(home.cache().join("code"), compiler)
    }

    /// Resumes every stored run that has work. The caller holds the home's lock.
    pub(crate) async fn open(home: Home, program: PathBuf, tenure: Tenure, duty: Duty) -> Result<Arc<Self>, Failure> {
        raise_descriptor_limit();
        let linger = std::env::var(LINGER_VARIABLE).ok().filter(|text| !text.trim().is_empty());
        let linger = linger.map_or(Ok(LINGER), |text| plane_graph::limits::parse_duration(&text));
        // With less, it could leave before the command that started it has connected.
        let linger = linger.map_err(|why| why.context(LINGER_VARIABLE))?.max(Duration::from_secs(1));
        let build = Build::of(&program);
        let options = Self::sandbox_options(&home, program);
        let store = tokio::spawn(home.clone().open_store(duty));
        let sandbox = blocking(move || Wasm::new(options).map(crate::switch::WithReplay));

        let mut options = plane_effects::Options::new(home.path());
        // It may be a link to another disk, and whoever can write to it can run code as the host.
        options.protected.extend(home.cache().canonicalize());
        let config = Arc::new(ConfigFile::new(home.config()));
        let values = config.clone();
        options.configure = Arc::new(move |node| values.values_for(node));
        // One that started on demand has the variables of nobody in particular.
        options.keys = (tenure != Tenure::OnDemand).then(plane_effects::model::KeyVariables::from_env);
        options.reads_variables = tenure == Tenure::Service && home.shared_store().is_some();
        let outside = Outside::new(options);

        let (store, sandbox) = (joined(store).await?, Arc::new(sandbox.await?));
        if store.fleet().is_some() {
            outside.share_host_limits(crate::fleet::host_gate(store.clone()));
        }
        let parts =
            Parts { store: store.clone(), sandbox, world: Arc::new(outside.clone()), clock: Arc::new(SystemClock) };
        let engine = Engine::new(parts, plane_engine::Options::default());
        engine.set_packs(crate::packs::Packs { home: home.clone(), store: store.clone() });
        engine.set_exports(crate::api::fork::Exports(outside.clone()));
        engine.restore_index().await?;
        let key = Arc::new(home.key()?);
        engine.enrol(key.public()).await?;
        engine.start_sealing(key.clone());
        let exporter = Exporter::open(&*store).await;
        let (exporter, unexported) = exporter.map_or_else(|why| (None, Some(why)), |exporter| (exporter, None));
        let schedules = Schedules::load(&*store).await?;
        let (inputs, started, leaving) = (Inputs::default(), SystemClock.now(), watch::Sender::default());
        let (holders, child_commits) = (Holders::default(), watch::Sender::default());
        let runtime = Arc::new(Self {
            home,
            engine,
            key,
            exporter,
            outside,
            store,
            config,
            schedules,
            tokens: Default::default(),
            hooks: Default::default(),
            listener: Default::default(),
            exposed_files: Default::default(),
            served: Default::default(),
            inputs,
            holders,
            sessions: Default::default(),
            commits: Default::default(),
            child_commits,
            worked: Notify::new(),
            stalled: Mutex::default(),
            build,
            tenure,
            started,
            linger,
            leaving,
        });
        let observer = Arc::downgrade(&runtime);
        runtime.engine.observe(Box::new(move |run, news| {
            observer.upgrade().inspect(|runtime| runtime.observe(run, news));
        }));
        // Its limits must hold before runs resume. A mistake in it must not keep people from their runs.
        if let Err(mistake) = runtime.config() {
            complain(mistake);
        }
        unexported.into_iter().for_each(|why| complain(why.context("no spans are sent")));
        runtime.engine.recover();
        Ok(runtime)
    }

    /// All that goes on beside runs and requests. It stops when the set is dropped.
    pub(crate) fn start_chores(self: &Arc<Self>) -> JoinSet<()> {
        let (mut chores, exporting) = (JoinSet::new(), self.clone().keep_exporting());
        chores.spawn(self.clone().keep_notifying());
        chores.spawn(self.clone().keep_schedules());
        chores.spawn(self.clone().keep_retention());
        chores.spawn(self.clone().keep_in_step());
        chores.spawn(async { _ = exporting.await });
        chores
    }

    fn observe(&self, run: RunId, news: Result<&Summary, &Failure>) {
        let summary = match news {
            Ok(summary) => summary,
            Err(why) if self.stalled.lock().insert(run) => {
                return complain(format_args!("run {run} has stalled: {why}"));
            }
            Err(_) => return,
        };
        if self.stalled.lock().remove(&run) {
            complain(format_args!("run {run} goes on"));
        }
        self.listener.metrics.note_commit(summary);
        if summary.pending > 0 {
            self.hooks.askers.add(run);
        }
        // It fails, and at no cost, if nobody listens.
        let _ = self.commits.send(());
        if summary.status != RunStatus::Running {
            self.worked.notify_one();
        }
        if summary.parent.is_some() {
            self.child_commits.send_replace(());
        } else if summary.status.has_ended() {
            self.release(run);
        }
    }

    /// Whether no run is at work or has a timer, and no schedule will start one.
    pub(crate) async fn is_idle(&self) -> bool {
        !self.schedules.are_active().await && self.engine.is_idle()
    }

    /// Has the runtime stop. The first reason counts.
    pub(crate) fn leave(&self, why: Leaving) {
        self.leaving.send_modify(|leaving| _ = leaving.get_or_insert(why));
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.leaving.borrow().is_some()
    }

    pub async fn leaving(&self) -> Leaving {
        let mut changes = self.leaving.subscribe();
        changes.wait_for(Option::is_some).await.ok().and_then(|why| *why).unwrap_or(Leaving::Stopped)
    }

    /// Waits until there has been nothing to do for a while.
    pub(crate) async fn rested(&self) {
        loop {
            self.engine.idle().await;
            tokio::time::sleep(self.linger).await;
            if self.is_idle().await
                && self.holders.is_empty()
                && !self.outside.holds_calls()
                && !self.listener.is_listening()
            {
                return;
            }
        }
    }
}

/// Notes an error that no client may be there to hear of. A runtime in the background has
/// [`Home::log`] as its standard error.
pub(crate) fn complain(what: impl Display) {
    let line = format!("{} {}\n", SystemClock.now(), what.to_string().escape_debug());
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// One of this process's variables. An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Begins `work` at once, on a thread that may block.
pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> impl Future<Output = Result<T, Failure>> {
    joined(tokio::task::spawn_blocking(work))
}

async fn joined<T>(task: JoinHandle<Result<T, Failure>>) -> Result<T, Failure> {
    task.await.map_err(|error| Failure::error(error.to_string()))?
}

/// Each client, open file and connection takes one, and the usual soft limit is 1,024.
fn raise_descriptor_limit() {
    const ENOUGH: u64 = 1 << 20;
    let limit = getrlimit(Resource::Nofile);
    // If the system refuses, the old limit stays, and running into it is an ordinary error.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(limit.maximum.unwrap_or(ENOUGH)), ..limit });
}
