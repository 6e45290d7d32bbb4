//! The least that a manifest must ask for, for a run to do what it did.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use plane_effects::basic_credentials;
use plane_engine::Log;
use plane_graph::{
    Failure, NodeId,
    call::Request as Called,
    effect::{Effect, Verdict},
    event::{Answer, CallKind, Kind, Settings},
    file::FileCall,
    fold::RunStatus,
    grants::{
        Access, Grants, Scope, SecretGrant, SecretSource, Target,
        files::{self, tidy},
    },
    http::{HttpCall, HttpRequest},
    step::StepBody,
    tool::ToolCall,
};
use plane_pack::request::{self as pack, Kind as Asks};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Runtime,
    api::{Caller, Request, Role},
    views::find_run,
};

/// Past this many, paths give way to their directories.
const MOST_PATHS: usize = 20;

/// Child runs count. What was refused counts only if the run did not succeed without it.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Needs {
    pub run: String,
}

impl Request for Needs {
    const NAME: &str = "needs";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<pack::Request>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Self::Reply, Failure> {
        let history = runtime.engine.history(find_run(&runtime.engine, &self.run).await?).await?;
        let step: Option<StepBody> = match history.state.get(NodeId::ROOT) {
            Some(root) => history.log.kept_of(&*history.log.event(root.step).await?).await?,
            None => None,
        };
        let mut used = Used { counts_refusals: history.state.status() != RunStatus::Done, ..Used::default() };
        let mut runs = vec![history.log.run()];
        while let Some(run) = runs.pop() {
            let log = Log::new(runtime.engine.store().clone(), run);
            let (mut walk, mut grants, mut open) = (log.walk(), Grants::default(), HashMap::new());
            while let Some((event, _)) = walk.next().await? {
                let node = || event.node.map(|node| walk.state.node(node).name.to_string()).unwrap_or_default();
                match event.kind {
                    Kind::Configured { .. } => {
                        grants = log.kept_of::<Settings>(&event).await?.unwrap_or_default().grants
                    }
                    Kind::Called(CallKind::Link(child)) => runs.push(child),
                    Kind::Called(CallKind::Effect | CallKind::Setting) => match log.kept_of(&event).await? {
                        Some(Called::Effect(effect)) => _ = open.insert(event.seq, (effect, node())),
                        Some(Called::Environment) => {
                            used.named.extend(grants.env.iter().map(|it| ((Asks::Env, it.name.clone()), node())));
                        }
                        _ => {}
                    },
                    Kind::Answered { call, ref answer } if let Some((effect, node)) = open.remove(&call) => {
                        let verdict = if let Answer::Reply(verdict) = answer { *verdict } else { Verdict::Applied };
                        used.add(&effect, verdict, &grants, node);
                    }
                    _ => {}
                }
            }
            open.into_values().for_each(|(effect, node)| used.add(&effect, Verdict::Applied, &grants, node));
        }
        Ok(used.into_requests(&step.and_then(|step| step.input.parse().ok()).unwrap_or_default()))
    }
}

/// Each with a node that used it.
#[derive(Default)]
struct Used {
    counts_refusals: bool,
    /// As the operator would type them.
    paths: BTreeMap<(Access, PathBuf), String>,
    /// By origin.
    sites: BTreeMap<String, Site>,
    named: BTreeMap<(Asks, String), String>,
}

struct Site {
    methods: BTreeSet<String>,
    /// The segments that all its paths start with.
    prefix: Vec<String>,
    node: String,
}

impl Used {
    fn add(&mut self, effect: &Effect, verdict: Verdict, grants: &Grants, node: String) {
        match effect {
            _ if verdict == Verdict::Refused && !self.counts_refusals => {}
            Effect::File(call) => self.add_file(call, verdict, grants, &node),
            Effect::Http(HttpCall::Send(request)) => self.add_request(request, grants, node),
            Effect::Model(call) => self.add_name(Asks::Model, call.model(), node),
            Effect::Tool(ToolCall::Use { tool, .. }) => self.add_name(Asks::Tool, tool, node),
            Effect::Agent(call) => self.add_name(Asks::Agent, call.url(), node),
            Effect::Program(invocation) => self.add_name(Asks::Exec, &invocation.program, node),
            Effect::Mail(mail) => mail.to.iter().for_each(|to| self.add_name(Asks::Mail, to, node.clone())),
            Effect::Http(_) | Effect::Tool(_) | Effect::Stdin | Effect::Config => {}
        }
    }

    fn add_name(&mut self, kind: Asks, name: &str, node: String) {
        self.named.entry((kind, name.into())).or_insert(node);
    }

    fn add_file(&mut self, call: &FileCall, verdict: Verdict, grants: &Grants, node: &str) {
        use FileCall::*;
        // With whether a name is made or removed, which takes its directory.
        let (access, names, paths) = match call {
            Open { file, mode } if mode.write || mode.create || mode.truncate => {
                (Access::Write, mode.create, vec![&*file.path])
            }
            Open { file, .. } => (Access::Read, false, vec![&*file.path]),
            Read { .. } | Write { .. } | Resize { .. } | Hold { .. } => return,
            Stat(subject) => (Access::Read, false, vec![subject.path()]),
            SetTimes { subject, .. } => (Access::Write, false, vec![subject.path()]),
            List { path } | ReadLink { path } => (Access::Read, false, vec![&**path]),
            MakeDirectory { path } | RemoveDirectory { path } | RemoveFile { path } | Symlink { path, .. } => {
                (Access::Write, verdict != Verdict::NotApplied, vec![&**path])
            }
            Rename { from, to } | Link { from, to } => (Access::Write, true, vec![&**from, &**to]),
        };
        let given = &grants.files;
        for path in paths {
            let readings = files::readings(given, path);
            let real = readings.iter().find(|it| it.parent().is_some_and(Path::exists)).or(readings.first());
            let mut needed = match real.map(|real| tidy(real)) {
                Some(real) => real,
                None if verdict != Verdict::Refused => continue,
                // A guest's libc sends `etc/x` and `/etc/x` alike.
                None => Some(tidy(&Path::new("/").join(path)))
                    .filter(|rooted| rooted.iter().take(2).collect::<PathBuf>().exists() && path != ".")
                    .unwrap_or_else(|| tidy(Path::new(path))),
            };
            let is_covered = |path: &Path| files::terms(given, path, access).is_some();
            if names && (!is_covered(&needed) || needed.parent().is_some_and(is_covered)) {
                needed.pop();
            }
            self.paths.entry((access, tidy(files::as_typed(given, &needed)))).or_insert_with(|| node.into());
        }
    }

    fn add_request(&mut self, request: &HttpRequest, grants: &Grants, node: String) {
        let Ok(target) = Target::new(&request.method, &request.url) else { return };
        for secret in grants.secrets.iter().filter(|secret| secret.scope.holds(&target)) {
            let texts =
                request.headers.iter().map(|(_, value)| basic_credentials(value).unwrap_or_else(|| value.to_vec()));
            let mut texts = texts.chain([request.url.as_bytes().into()]);
            if texts.any(|text| String::from_utf8_lossy(&text).contains(&secret.placeholder())) {
                let asked = SecretGrant { source: SecretSource::Variable, ..secret.clone() };
                self.named.insert((Asks::Secret, asked.to_string()), node.clone());
            }
        }
        let path = Vec::from_iter(target.url.path().split('/').skip(1).map(String::from));
        let new = || Site { methods: BTreeSet::new(), prefix: path.clone(), node };
        let site = self.sites.entry(target.origin.to_string()).or_insert_with(new);
        site.methods.insert(target.method);
        site.prefix.truncate(site.prefix.iter().zip(&path).take_while(|(known, new)| known == new).count());
    }

    /// What lies in an argument of the run's `input` is tied to that parameter.
    fn into_requests(mut self, input: &Value) -> Vec<pack::Request> {
        let parameter = |fits: &dyn Fn(&str) -> bool| {
            let mut arguments = input.as_object().into_iter().flatten();
            let (name, _) =
                arguments.find(|(_, value)| value.as_str().is_some_and(|text| !text.is_empty() && fits(text)))?;
            Some(format!("--{}", name.replace('_', "-")))
        };
        for ((access, path), node) in fewest(std::mem::take(&mut self.paths)) {
            let holds =
                |text: &str| path.starts_with(tidy(Path::new(text))) && path.is_absolute() == text.starts_with('/');
            let typed = || if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() };
            let kind = if access == Access::Write { Asks::Write } else { Asks::Read };
            self.named.insert((kind, parameter(&holds).unwrap_or_else(typed)), node);
        }
        for (origin, Site { methods, prefix, node }) in self.sites {
            let methods = Vec::from_iter(methods).join(",");
            let is_there = |text: &str| Target::new("GET", text).is_ok_and(|it| it.origin.to_string() == origin);
            let tied = parameter(&is_there).map(|parameter| format!("{methods} {parameter}"));
            let scope = Scope::parse(&format!("{methods} {origin}/{}", prefix.join("/")));
            self.named.insert((Asks::Net, tied.or(scope.ok().map(|it| it.to_string())).unwrap_or(origin)), node);
        }
        let request =
            |((kind, what), node)| pack::Request { kind, what, reason: format!("`{node}` uses it"), optional: false };
        self.named.into_iter().map(request).collect()
    }
}

/// Without the paths that another covers.
fn fewest(mut paths: BTreeMap<(Access, PathBuf), String>) -> BTreeMap<(Access, PathBuf), String> {
    loop {
        let all = BTreeSet::from_iter(paths.keys().cloned());
        paths.retain(|(access, path), _| {
            let others = path.ancestors().flat_map(|above| [Access::Read, Access::Write].map(|wider| (wider, above)));
            let mut others = others.filter(|&(wider, above)| wider >= *access && (wider, above) != (*access, path));
            !others.any(|(wider, above)| all.contains(&(wider, above.into())))
        });
        let deepest = paths.keys().map(|(_, path)| path.iter().count()).max().unwrap_or_default();
        if paths.len() <= MOST_PATHS {
            return paths;
        }
        let shorter = |((access, path), node): ((Access, PathBuf), String)| {
            ((access, path.iter().take(deepest - 1).collect()), node)
        };
        paths = paths.into_iter().map(shorter).collect();
    }
}
