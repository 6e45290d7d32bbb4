//! Headers.

use http::{HeaderName, HeaderValue};
use plane_graph::{Blob, Failure, FailureKind};
use wasmtime::{Result, component::Resource};
use wasmtime_wasi_http::p2::bindings::http::types::HeaderError;

use crate::{link::Interface, memory::Charge, state::State};

const MOST_BYTES: u64 = 1 << 20;
/// What an entry costs the host beside its text.
const ENTRY_BYTES: usize = 128;

pub struct Fields {
    /// In the order and the letter case in which they were given.
    pub entries: Vec<(String, Blob)>,
    is_mutable: bool,
    pub size: u64,
    charge: Charge,
}

type This = Resource<Fields>;
type Changed = Result<(Result<(), HeaderError>,)>;

fn size_of((name, value): &(String, Blob)) -> u64 {
    (name.len() + value.len() + ENTRY_BYTES) as u64
}

impl Fields {
    pub fn push(state: &mut State, entries: Vec<(String, Blob)>, is_mutable: bool) -> Result<This> {
        let mut fields = Self { entries: Vec::new(), is_mutable, size: 0, charge: state.memory.charge() };
        fields.add(entries)?;
        Ok(state.table.push(fields)?)
    }

    fn add(&mut self, entries: Vec<(String, Blob)>) -> Result<()> {
        let size = entries.iter().map(size_of).sum();
        self.size += size;
        if self.size > MOST_BYTES {
            return Err(Failure::new(FailureKind::Limit, "the headers of one HTTP message are at most 1 MiB").into());
        }
        self.charge.grow(size)?;
        self.entries.extend(entries);
        Ok(())
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Blob> {
        self.entries.iter().filter(move |(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Adds `values` under `name`, after or in place of those that it has.
    fn change(&mut self, name: String, values: Vec<Vec<u8>>, replaces: bool) -> Changed {
        if !self.is_mutable {
            return Ok((Err(HeaderError::Immutable),));
        }
        if !is_name(&name) || !values.iter().all(|value| is_value(value)) {
            return Ok((Err(HeaderError::InvalidSyntax),));
        }
        if replaces {
            let removed = self.entries.extract_if(.., |(it, _)| it.eq_ignore_ascii_case(&name));
            let size = removed.map(|entry| size_of(&entry)).sum();
            self.size -= size;
            self.charge.shrink(size);
        }
        values.into_iter().try_for_each(|value| self.add(vec![(name.clone(), value.into())]))?;
        Ok((Ok(()),))
    }
}

pub fn is_name(name: &str) -> bool {
    HeaderName::from_bytes(name.as_bytes()).is_ok()
}

pub fn is_value(value: &[u8]) -> bool {
    HeaderValue::from_bytes(value).is_ok()
}

pub fn link(api: &mut Interface) -> Result<()> {
    api.resource::<Fields>("fields")?;
    api.derived("[constructor]fields", |state, ()| Ok((Fields::push(state, Vec::new(), true)?,)))?;
    api.derived("[static]fields.from-list", |state, (entries,): (Vec<(String, Vec<u8>)>,)| {
        if !entries.iter().all(|(name, value)| is_name(name) && is_value(value)) {
            return Ok((Err(HeaderError::InvalidSyntax),));
        }
        let entries = entries.into_iter().map(|(name, value)| (name, value.into())).collect();
        Ok((Ok(Fields::push(state, entries, true)?),))
    })?;
    api.derived("[method]fields.get", |state, (this, name): (This, String)| {
        Ok((Vec::from_iter(state.table.get(&this)?.values(&name).map(|value| value.to_vec())),))
    })?;
    api.derived("[method]fields.has", |state, (this, name): (This, String)| {
        Ok((state.table.get(&this)?.values(&name).next().is_some(),))
    })?;
    api.derived("[method]fields.set", |state, (this, name, values): (This, String, Vec<Vec<u8>>)| {
        state.table.get_mut(&this)?.change(name, values, true)
    })?;
    api.derived("[method]fields.delete", |state, (this, name): (This, String)| {
        state.table.get_mut(&this)?.change(name, Vec::new(), true)
    })?;
    api.derived("[method]fields.append", |state, (this, name, value): (This, String, Vec<u8>)| {
        state.table.get_mut(&this)?.change(name, vec![value], false)
    })?;
    api.derived("[method]fields.entries", |state, (this,): (This,)| {
        let entries = state.table.get(&this)?.entries.iter();
        Ok((Vec::from_iter(entries.map(|(name, value)| (name.clone(), value.to_vec()))),))
    })?;
    api.derived("[method]fields.clone", |state, (this,): (This,)| {
        let entries = state.table.get(&this)?.entries.clone();
        Ok((Fields::push(state, entries, true)?,))
    })
}
