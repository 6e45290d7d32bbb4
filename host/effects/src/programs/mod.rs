//! Runs granted programs, with arguments that no shell reads.
//!
//! Invariant: a program that cannot be confined to its node's file grants does not start, unless
//! its own grant says `unconfined`.

mod confine;
mod group;

use std::{
    io,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use plane_graph::{
    Blob, Failure, FailureKind,
    effect::{Class, EffectReply, Verdict},
    grants::{Access, ProgramTerms, Service, ServiceGrant},
    limits::{Limit, Limits},
    program::{Finished, Invocation},
    seam::{Acted, Attempt, Intent, Permit},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    sync::Semaphore,
};

use self::confine::Walls;
pub(crate) use self::group::Group;
use crate::files::FileSession;

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const MOST_ARGUMENTS: usize = 10_000;
/// The rest of a fan-out waits its turn, rather than filling the machine with processes.
static AT_ONCE: Semaphore = Semaphore::const_new(64);

/// If `grant` is of a program, notes which file its name means in `directory`, with `search` as `PATH`.
pub fn locate_program(grant: &mut ServiceGrant, directory: &Path, search: Option<String>) -> Result<(), Failure> {
    if grant.service != Service::Exec {
        return Ok(());
    }
    let name = &grant.name;
    let candidates = match name.contains('/') {
        true => vec![directory.join(name)],
        false => {
            let places = std::env::split_paths(search.as_deref().unwrap_or(PATH));
            places.filter(|place| place.is_absolute()).map(|place| place.join(name)).collect()
        }
    };
    let runs = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    grant.program.path = candidates.into_iter().find(runs).ok_or_else(|| {
        Failure::invalid(format!("there is no program `{name}`"))
            .hint("give its name if it is on `PATH`, or else its path, without arguments")
    })?;
    Ok(())
}

pub(crate) async fn check(call: &Invocation, attempt: &Attempt<'_>, files: &FileSession) -> Result<Permit, Failure> {
    let grants = attempt.grants;
    let grant = grants.service_access(Service::Exec, &call.program)?;
    let class = grant.class.unwrap_or(Class::Once);
    // What may be repeated freely, even by a fork, must change nothing.
    let most = if class == Class::Repeatable { Access::Read } else { Access::Write };
    if call.args.len() > MOST_ARGUMENTS || call.args.iter().any(|argument| argument.text().contains('\0')) {
        return Err(Failure::invalid(format!("a program takes at most {MOST_ARGUMENTS} arguments, none with a NUL")));
    }

    let mut command = Command::new(&grant.program.path);
    for argument in &call.args {
        match argument.access() {
            Some(access) => command.arg(files.real_path(grants, argument.text(), access, false).await?),
            None => command.arg(argument.text()),
        };
    }
    if let Some(cwd) = &call.cwd {
        command.current_dir(files.real_path(grants, cwd, Access::Read, true).await?);
    }
    command.env_clear().env("PATH", PATH).env("LANG", "C.UTF-8");
    command.envs(grants.env.iter().map(|variable| (&variable.name, &variable.value)));

    let open = Vec::from_iter(grants.files.iter().map(|it| (it.host.clone(), it.access.min(most))));
    if !grant.program.unconfined {
        confine::check_support().map_err(|why| {
            let flag = format!("--allow-exec '{}; unconfined'", grant.name);
            Failure::refused(format!("`{}` cannot be confined here: {why}", grant.name), flag)
        })?;
        let reached = open.iter().map(|(path, _)| path).chain(&grant.program.needs);
        files.refuse_homes(reached.cloned().collect()).await?;
    }
    let turn = AT_ONCE.acquire().await;
    let run = Running { stdin: call.stdin.clone(), timeout_ms: call.timeout_ms, limits: *attempt.limits };
    let (name, terms) = (grant.name, grant.program);
    Ok(Permit {
        intent: Some(Intent { class, disk_bytes: 0, prior: bytes::Bytes::new() }),
        // plane cannot ask about each file that a program opens, so it asks about the program.
        ask: grant.ask || grants.files.iter().any(|it| it.ask),
        digest_only: false,
        action: Box::pin(async move {
            let _turn = turn;
            let failed =
                |failure: Failure, verdict| Acted::Replied(EffectReply::Failed(failure.context(&name)), verdict);
            match run.perform(command, terms, open).await {
                Ok(Ok(finished)) => Acted::Replied(EffectReply::Program(finished), Verdict::Applied),
                Ok(Err(stopped)) => failed(stopped, Verdict::Unclear),
                Err(error) => failed(Failure::error(format!("it did not start: {error}")), Verdict::NotApplied),
            }
        }),
    })
}

struct Running {
    stdin: Blob,
    timeout_ms: Option<u64>,
    limits: Limits,
}

impl Running {
    /// The outer error is that the program did not start, and the inner that it was stopped.
    async fn perform(
        self,
        mut command: Command,
        terms: ProgramTerms,
        open: Vec<(PathBuf, Access)>,
    ) -> io::Result<Result<Finished, Failure>> {
        let own = tempfile::Builder::new().prefix("plane-program-").tempdir()?;
        command.env("HOME", own.path()).env("TMPDIR", own.path());
        if command.as_std().get_current_dir().is_none() {
            command.current_dir(own.path());
        }
        let group = Group::new()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(group.id());
        let written = Vec::from_iter(open.iter().filter(|it| it.1 == Access::Write).map(|it| it.0.clone()));
        let child = match terms.unconfined {
            true => command.spawn()?,
            false => Walls { terms, open, own: own.path().into(), group: group.id() }.spawn(command).await?,
        };
        let allowed = self.limits.get(Limit::EffectTime);
        let time = self.timeout_ms.map_or(allowed, |asked| asked.min(allowed));
        let ended = tokio::time::timeout(Duration::from_millis(time), self.attend(child, group)).await;
        let ended = ended.unwrap_or_else(|_| match time < allowed {
            true => Err(Failure::new(FailureKind::Timeout, format!("it was stopped after {time} ms"))),
            false => Err(Limit::EffectTime.exceeded(allowed)),
        });
        let synced = tokio::task::spawn_blocking(move || {
            drop(own);
            written.iter().filter(|path| path.exists()).try_for_each(|path| confine::sync(path))
        });
        let unsynced = |error| Failure::error(format!("what it wrote may not be on disk: {error}"));
        Ok(synced.await.map_err(io::Error::other).flatten().map_err(unsynced).and(ended))
    }

    async fn attend(&self, mut child: Child, group: Group) -> Result<Finished, Failure> {
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program need not read all that it is given.
                let _ = stdin.write_all(&self.stdin).await;
            }
            Ok(())
        };
        let exit = async {
            let status = child.wait().await.map_err(broken)?;
            // What it left running would hold its output open.
            drop(group);
            Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or_default())
        };
        let ((), status, stdout, stderr) = tokio::try_join!(feed, exit, self.gather(stdout), self.gather(stderr))?;
        Ok(Finished { status, stdout, stderr })
    }

    async fn gather(&self, pipe: Option<impl AsyncRead + Unpin>) -> Result<Blob, Failure> {
        let (limit, mut bytes) = (Limit::Value, Vec::new());
        if let Some(pipe) = pipe {
            pipe.take(self.limits.get(limit).saturating_add(1)).read_to_end(&mut bytes).await.map_err(broken)?;
        }
        self.limits.check(limit, bytes.len() as u64).map_err(|failure| failure.context("its output"))?;
        Ok(bytes.into())
    }
}

fn broken(error: io::Error) -> Failure {
    Failure::error(error.to_string())
}
