//! Turns a descriptor and a path into a path from the guest's root, and tells whose it is.

use std::path::{Path, PathBuf};

use plane_graph::{
    call::{Call, Reply, Request},
    file::{FileCall, Mount},
    grants::files::tidy,
};
use wasmtime::Result;

use super::{
    perform,
    types::{ErrorCode, Fault},
};
use crate::state::{State, unexpected};

pub const ROOT: &str = ".";
pub const TMP: &str = "tmp";

/// As on Linux.
pub const LONGEST_PATH: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// In the sandbox's own `/tmp`.
    Private,
    /// In the data of the plugin's pack.
    Bundled,
    /// The host's to answer, or to refuse.
    Granted,
}

pub struct Location {
    pub side: Side,
    /// It ends in `/` or `/.` if the guest's did.
    pub path: String,
}

pub async fn mounts(state: &mut State) -> Result<&[Mount]> {
    if state.files.mounts.is_none() {
        match state.call(Call::Request(Request::Mounts)).await? {
            Reply::Mounts(mounts) => state.files.mounts = Some(mounts),
            other => return Err(unexpected(other)),
        }
    }
    Ok(state.files.mounts.as_deref().unwrap_or_default())
}

/// Where `path` leads from the open directory `base`.
pub async fn locate(state: &mut State, base: u32, path: &str) -> Result<Location, Fault> {
    let base = state.files.directory(base)?;
    if base.handle.removed {
        return Err(ErrorCode::NoEntry.into());
    }
    let is_below_grant = base.side == Side::Granted && Path::new(&base.handle.path).starts_with(TMP);
    let path = join(&base.handle.path, path)?;
    let tidied = tidy(Path::new(&path));
    let side = match tidied.starts_with(TMP) {
        true if is_below_grant => Side::Granted,
        true => side_in_tmp(state, &tidied).await?,
        false if super::bundled::holds(&state.source, &tidied) => Side::Bundled,
        false => Side::Granted,
    };
    // The host cannot walk through the private directory, nor that through the host's.
    let crosses = match side {
        Side::Granted => Path::new(&path).starts_with(TMP) && !tidied.starts_with(TMP),
        Side::Private => !stays_private(state, &path).await?,
        Side::Bundled => true,
    };
    if crosses {
        let ending = if path == bare(&path) { "" } else { "/" };
        return Ok(Location { side, path: join(ROOT, &format!("./{}{ending}", tidied.display()))? });
    }
    Ok(Location { side, path })
}

async fn stays_private(state: &mut State, path: &str) -> Result<bool, Fault> {
    let start: PathBuf = Path::new(path).iter().take(2).collect();
    let stays_inside = Path::new(path).strip_prefix(TMP).is_ok_and(|rest| !tidy(rest).starts_with(".."));
    Ok(stays_inside && side_in_tmp(state, &start).await? == Side::Private)
}

async fn side_in_tmp(state: &mut State, path: &Path) -> Result<Side, Fault> {
    let mounts = mounts(state).await?;
    // The host has all of `/tmp/job` once `/tmp/job/data` is granted, so that a write beside the
    // grant is refused, rather than kept in memory and lost.
    let claims = |mount: &Mount| {
        let claimed: PathBuf = Path::new(&mount.path).iter().skip(1).take(2).collect();
        claimed.starts_with(TMP) && path.starts_with(claimed)
    };
    if mounts.iter().any(claims) {
        return Ok(Side::Granted);
    }
    let root_is_writable = mounts.iter().any(|mount| mount.path == "/" && mount.writable);
    // A libc sends `tmp/x` and `/tmp/x` alike. Only a real directory does justice to both.
    if root_is_writable && state.files.tmp_is_granted.is_none() {
        state.files.tmp_is_granted =
            Some(match perform(state, Side::Granted, FileCall::List { path: TMP.into() }).await {
                Ok(_) => true,
                Err(Fault::Code(ErrorCode::NoEntry | ErrorCode::NotDirectory | ErrorCode::NotPermitted)) => false,
                Err(fault) => return Err(fault),
            });
    }
    Ok(if state.files.tmp_is_granted == Some(true) { Side::Granted } else { Side::Private })
}

/// Keeps each `..`, which only the host can resolve. WASI lets none leave the directory, but the
/// root stands for the operator's directory, and grants may lie beside that.
pub fn join(base: &str, path: &str) -> Result<String, ErrorCode> {
    match path {
        "" => return Err(ErrorCode::NoEntry),
        _ if base.len() + path.len() > LONGEST_PATH => return Err(ErrorCode::NameTooLong),
        _ if path.contains('\0') => return Err(ErrorCode::Invalid),
        _ if path.starts_with('/') => return Err(ErrorCode::NotPermitted),
        _ if base != ROOT && tidy(Path::new(path)).starts_with("..") => return Err(ErrorCode::NotPermitted),
        _ => {}
    }
    let names: Vec<_> = base.split('/').chain(path.split('/')).filter(|name| !matches!(*name, "" | ".")).collect();
    let ending = match path.rsplit('/').next() {
        _ if names.is_empty() => ROOT,
        Some("") => "/",
        Some(".") => "/.",
        _ => "",
    };
    Ok(names.join("/") + ending)
}

/// `path` without its ending.
pub fn bare(path: &str) -> &str {
    path.strip_suffix("/.").or(path.strip_suffix('/')).unwrap_or(path)
}
