//! Calls that add, remove and move names.
//!
//! Invariant: a change is planned only if it looks possible. So when an earlier attempt's work is
//! found done, all that is left is to put it on disk and give the same reply.

use std::io;

use cap_std::fs::Metadata;
use plane_graph::{
    file::{FileError, FileReply},
    grants::files::{self, Access},
};

use super::{
    error::Stop,
    homes,
    lookup::id,
    place::{Place, Want},
    plan::{Change, ENTRY_BYTES, Planner},
    refusal,
};

impl Planner {
    pub fn make_directory(&self, path: &str) -> Result<Change, Stop> {
        let want = Want { directory: true, ..Want::ENTRY };
        let place = self.locate(path, want).map_err(|stop| {
            // `mkdir -p` tries every directory on the way, and must hear that those exist.
            let there = self.locate_or_pass(path, Want { access: Access::Read, ..want });
            let there = there.is_ok_and(|place| place.is_none_or(|place| place.found.is_some()));
            if there { FileError::Exists.into() } else { stop }
        })?;
        self.adding(place, Metadata::is_dir, Place::make_directory)
    }

    pub fn symlink(&self, target: String, path: &str) -> Result<Change, Stop> {
        let place = self.new_name(path)?;
        // The guest's root is not the host's, where other programs would follow the link.
        if target.starts_with('/') {
            return Err(FileError::NotPermitted.into());
        }
        self.adding(place, Metadata::is_symlink, move |place| place.dir.symlink_contents(target, &place.name))
    }

    /// A second name gives a second way to change the file, so the first must be writable too.
    pub fn link(&self, from: &str, to: &str) -> Result<Change, Stop> {
        let (source, place) = (self.locate(from, Want::ENTRY)?, self.new_name(to)?);
        let (linked, ask) = (id(source.existing()?), self.asks(&source.real, Access::Write));
        let make = move |place: &Place| source.dir.hard_link(&source.name, &place.dir, &place.name);
        let change = self.adding(place, |found| id(found) == linked, make)?;
        Ok(Change { ask: ask || change.ask, ..change })
    }

    fn new_name(&self, path: &str) -> Result<Place, Stop> {
        let place = self.entry(path)?;
        if place.found.is_none() && path.ends_with('/') { Err(FileError::NotFound.into()) } else { Ok(place) }
    }

    fn adding(
        &self,
        place: Place,
        is_ours: impl FnOnce(&Metadata) -> bool,
        make: impl FnOnce(&Place) -> io::Result<()> + Send + 'static,
    ) -> Result<Change, Stop> {
        if place.found.as_ref().is_some_and(|found| self.earlier.is_none() || !is_ours(found)) {
            return Err(FileError::Exists.into());
        }
        let change = Change::new(place.real.clone(), self.asks(&place.real, Access::Write), move || {
            if place.found.is_none() {
                make(&place)?;
            }
            place.sync().map(|()| FileReply::Done)
        });
        Ok(Change { disk_bytes: ENTRY_BYTES, ..change })
    }

    pub fn remove(&self, path: &str, directory: bool) -> Result<Change, Stop> {
        let place = self.entry(path)?;
        let (prior, done) = self.leaving(&place)?;
        match place.found.as_ref().map(Metadata::is_dir) {
            Some(true) if !done && !directory => return Err(FileError::IsDirectory.into()),
            Some(false) if !done && directory => return Err(FileError::NotDirectory.into()),
            _ => {}
        }
        self.handles.keep_past_name(&place);
        let plain = self.plain_paths(&[(path, &place)]);
        let change = Change::new(place.real.clone(), self.asks(&place.real, Access::Write), move || {
            match (done, directory) {
                (true, _) => {}
                (false, true) => place.dir.remove_dir(&place.name)?,
                (false, false) => place.dir.remove_file(&place.name)?,
            }
            place.sync().map(|()| FileReply::Done)
        });
        Ok(Change { prior: Some(prior), plain, ..change })
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<Change, Stop> {
        let (source, target) = (self.entry(from)?, self.entry(to)?);
        let (prior, done) = self.leaving(&source)?;
        match source.found.as_ref().filter(|_| !done).map(Metadata::is_dir) {
            Some(true) if homes::has_home_below(&source.enter()?)? => return Err(refusal::home(from)),
            Some(false) if to.ends_with('/') => return Err(FileError::NotDirectory.into()),
            _ => {}
        }
        self.handles.keep_past_name(&target);
        // Between two names of one file, a rename moves nothing.
        let stays = !done && target.found.as_ref().map(id) == Some(prior);
        let plain = self.plain_paths(&[(from, &source), (to, if stays { &source } else { &target })]);
        let paths = vec![source.real.clone(), target.real.clone()];
        // Moving a directory moves all that is in it, where another grant may ask.
        let holds_asking = |real| self.grants.iter().any(|grant| grant.ask && grant.host.starts_with(real));
        let ask = paths.iter().any(|real| self.asks(real, Access::Write) || holds_asking(real));
        let change = Change::new(source.real.clone(), ask, move || {
            if !done {
                source.dir.rename(&source.name, &target.dir, &target.name)?;
            }
            target.sync()?;
            source.sync().map(|()| FileReply::Done)
        });
        Ok(Change { paths, prior: Some(prior), plain, ..change })
    }

    fn plain_paths(&self, places: &[(&str, &Place)]) -> Vec<String> {
        let plain =
            |(path, place): &(&str, &Place)| files::plain_path(&self.grants, &place.real).unwrap_or((*path).into());
        let plain: Vec<_> = places.iter().map(plain).collect();
        if plain.iter().eq(places.iter().map(|(path, _)| path)) { Vec::new() } else { plain }
    }

    /// The id of the file that is to lose its name, and whether an earlier attempt has seen to that.
    fn leaving(&self, place: &Place) -> Result<(u64, bool), Stop> {
        Ok(match self.earlier.and_then(|earlier| earlier.prior) {
            Some(prior) => (prior, place.found.as_ref().map(id) != Some(prior)),
            None => (id(place.existing()?), false),
        })
    }

    /// A name that the node may give to another file. That changes the directory, so a grant's own
    /// name is not the node's to change.
    fn entry(&self, path: &str) -> Result<Place, Stop> {
        let place = self.find(path, Want::ENTRY)?;
        if self.shared.homes.leads_to_one(&place.real) {
            return Err(refusal::home(path));
        }
        if place.name == "." {
            return Err(FileError::Invalid.into());
        }
        match place.real.parent().and_then(|parent| files::terms(&self.grants, parent, Access::Write)) {
            Some(_) => self.take_over(path, place, true),
            None => Err(refusal::uncovered(&self.grants, path, &place.real, Want::ENTRY)),
        }
    }
}
