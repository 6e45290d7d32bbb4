//! Keeps a person's edits of a list that plane generates.
//!
//! A copy of what was generated tells which fields a person has changed.
//!
//! Invariant: an edit is kept, or the command refuses, or it is asked to discard it and leaves a copy.

use std::{collections::BTreeMap, fs};

use plane_graph::Failure;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    State,
    state::{INTERNAL, cannot},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Edits {
    #[default]
    Refuse,
    Keep,
    Discard,
}

/// A file that is one list of entries with ids.
pub trait Edited: Serialize + DeserializeOwned {
    const FILE: &str;
    const LIST: &str;
    /// A field that is always generated anew.
    const DERIVED: &str = "";
}

type Entries = Vec<(String, Map<String, Value>)>;

/// Going through the type makes an entry's spelling, and fields left at their defaults, no edit.
fn entries<T: Edited>(file: Option<&T>) -> Entries {
    let mut file = serde_json::json!(file);
    let list = file.get_mut(T::LIST).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    let entry = |value| match value {
        Value::Object(mut fields) => {
            fields.shift_remove(T::DERIVED);
            Some((fields.get("id")?.as_str()?.to_owned(), fields))
        }
        _ => None,
    };
    list.into_iter().filter_map(entry).collect()
}

fn build<T: Edited>(entries: impl IntoIterator<Item = Map<String, Value>>) -> Result<T, Failure> {
    let file = serde_json::json!({ T::LIST: Vec::from_iter(entries) });
    serde_json::from_value(file).map_err(|error| Failure::error(format!("cannot merge `{}`: {error}", T::FILE)))
}

/// `fresh` with the edits of the present file. `finish` completes it, and it is written.
pub fn merge<T: Edited>(
    state: &State,
    fresh: T,
    edits: Edits,
    finish: impl FnOnce(&mut T) -> Result<(), Failure>,
) -> Result<T, Failure> {
    let (path, base_name) = (state.path(T::FILE), format!("{INTERNAL}/{}", T::FILE));
    let (mut base, present) = (entries(state.read::<T>(&base_name)?.as_ref()), state.read::<T>(T::FILE));
    let mut present = match (present.map(|file| file.map(|file| entries(Some(&file)))), edits) {
        (Ok(None), _) => base.clone(),
        (Ok(Some(present)), _) if present == base => present,
        (_, Edits::Discard) => {
            let copy = state.unused_name(T::FILE, "edited");
            fs::copy(&path, state.path(&copy)).map_err(cannot("copy", &path))?;
            base.clone()
        }
        (present, Edits::Keep) => present?.unwrap_or_default(),
        (_, Edits::Refuse) => {
            return Err(Failure::invalid(format!("`{}` has been edited", path.display()))
                .hint("pass `--keep-edits`, or `--discard-edits` to start afresh and keep a copy"));
        }
    };
    if present == base {
        (present, base) = Default::default();
    }
    let fresh = entries(Some(&fresh));
    let (mut old, mut new): (BTreeMap<_, _>, BTreeMap<_, _>) =
        (base.into_iter().collect(), fresh.iter().cloned().collect());
    let mut merged = Vec::new();
    for (id, mut own) in present {
        match (old.get(&id), new.remove(&id)) {
            (Some(was), None) if *was == own => _ = old.remove(&id),
            (Some(was), Some(now)) => {
                for name in Vec::from_iter(own.keys().chain(now.keys()).cloned()) {
                    match now.get(&name) {
                        _ if own.get(&name) != was.get(&name) => {}
                        Some(value) => _ = own.insert(name, value.clone()),
                        None => _ = own.shift_remove(&name),
                    }
                }
                merged.push(own);
            }
            _ => merged.push(own),
        }
    }
    // What was generated before and is gone from the file, a person has deleted.
    let added = fresh.iter().filter(|(id, _)| new.contains_key(id) && !old.contains_key(id));
    merged.extend(added.map(|(_, entry)| entry.clone()));
    fresh.iter().for_each(|(id, _)| _ = old.remove(id));
    let mut merged = build(merged)?;
    finish(&mut merged)?;
    state.write(T::FILE, &merged)?;
    state.write(&base_name, &build::<T>(fresh.into_iter().map(|(_, entry)| entry).chain(old.into_values()))?)?;
    Ok(merged)
}

/// Refuses a file in which two entries have one id.
pub fn check_ids<'a>(state: &State, file: &str, ids: impl Iterator<Item = &'a str>) -> Result<(), Failure> {
    let mut seen = std::collections::BTreeSet::new();
    match ids.into_iter().find(|id| !seen.insert(*id)) {
        Some(id) => Err(Failure::invalid(format!("`{}` has the id `{id}` twice", state.path(file).display()))
            .hint("give each entry an id of its own")),
        None => Ok(()),
    }
}
