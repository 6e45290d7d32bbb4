//! What a native program needs to know of the file grants, since it opens files for itself.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use cap_fs_ext::ambient_authority;
use cap_std::fs::Dir;
use plane_graph::{
    Failure, FailureKind, Time,
    grants::{Access, Grants},
    text::shorten,
};

use super::{FileSession, blocking, error::Stop, homes, place::Want};

/// How long a directory is taken to hold no home, since finding out means walking all of it.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

impl FileSession {
    /// The path on the host, with its links followed, if the grants cover it.
    pub(crate) async fn real_path(
        &self,
        grants: &Grants,
        path: &str,
        access: Access,
        directory: bool,
    ) -> Result<PathBuf, Failure> {
        let (planner, path) = (self.planner(grants, Time::default(), None), path.to_owned());
        blocking(move || match planner.find(&path, Want { access, follow: true, directory }) {
            Ok(place) => Ok(place.real),
            Err(Stop::Refused(refusal)) => Err(refusal),
            Err(Stop::Error(error)) => {
                Err(Failure::invalid(format!("cannot use `{}`: {error:?}", shorten(&path, 300))))
            }
        })
        .await
    }

    /// The kernel opens a directory to a program whole or not at all, so none may hold a plane home.
    pub(crate) async fn refuse_homes(&self, paths: Vec<PathBuf>) -> Result<(), Failure> {
        let shared = self.shared.clone();
        blocking(move || {
            for path in paths.into_iter().filter_map(|path| path.canonicalize().ok()) {
                if shared.homeless.lock().get(&path).is_some_and(|seen| seen.elapsed() < TRUSTED_FOR) {
                    continue;
                }
                let holds_other = |dir| homes::has_home_below(&dir).unwrap_or(true);
                if shared.homes.protects(&path)
                    || shared.homes.leads_to_one(&path)
                    || Dir::open_ambient_dir(&path, ambient_authority()).is_ok_and(holds_other)
                {
                    let message =
                        format!("a program cannot be given `{}`, which may hold a plane home", path.display());
                    return Err(Failure::new(FailureKind::Refused, message)
                        .hint("grant, or have the step keep, only the directories that the program needs"));
                }
                let mut homeless = shared.homeless.lock();
                homeless.retain(|_, seen| seen.elapsed() < TRUSTED_FOR);
                homeless.insert(path, Instant::now());
            }
            Ok(())
        })
        .await
    }
}
