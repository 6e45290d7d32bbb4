//! Source files that ride at the end of an interpreter's `.wasm`.
//!
//! Invariant: the files are one custom section, so a plugin's digest covers them, while the bytes
//! before that section are the interpreter, which is compiled and stored once for every edit.

use std::collections::BTreeMap;

use crate::{Blob, Failure, value};

/// The section's name, after its length.
const NAME: &[u8] = b"\x0cplane:source";
const CUSTOM_SECTION: u8 = 0;
const HEADER_BYTES: usize = 8;

/// File contents by relative path, with `/` between names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source(pub BTreeMap<String, Blob>);

impl Source {
    pub fn insert(&mut self, path: impl Into<String>, content: impl Into<Vec<u8>>) {
        self.0.insert(path.into(), content.into().into());
    }

    /// Makes a plugin of an interpreter that imports `plane:node/source`.
    pub fn attach_to(&self, mut interpreter: Vec<u8>) -> Vec<u8> {
        let files = value::encode(&self.0);
        interpreter.push(CUSTOM_SECTION);
        let mut size = NAME.len() + files.len();
        while size >= 0x80 {
            interpreter.push(size as u8 | 0x80);
            size >>= 7;
        }
        interpreter.push(size as u8);
        interpreter.extend_from_slice(NAME);
        interpreter.extend_from_slice(&files);
        interpreter
    }

    /// The files of a plugin, which are none unless it has an [`interpreter`].
    pub fn of(wasm: &[u8]) -> Result<Self, Failure> {
        let Some((_, files)) = split(wasm) else { return Ok(Self::default()) };
        value::decode(files).map(Self).map_err(|_| {
            Failure::invalid("the plugin's source files are damaged").hint("build, copy or download it again")
        })
    }
}

/// The start of `wasm`, if source files follow it.
pub fn interpreter(wasm: &[u8]) -> Option<&[u8]> {
    split(wasm).map(|(interpreter, _)| interpreter)
}

/// Steps over the outermost sections, without looking inside them.
fn split(wasm: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = wasm.get(HEADER_BYTES..)?;
    loop {
        let before = &wasm[..wasm.len() - rest.len()];
        let (&kind, sized) = rest.split_first()?;
        let (digits, body) = sized.split_at(sized.iter().take(5).position(|byte| *byte < 0x80)? + 1);
        let size = digits.iter().rev().fold(0, |size, digit| size << 7 | u64::from(digit & 0x7f));
        let (content, after) = body.split_at_checked(size.try_into().ok()?)?;
        if after.is_empty() {
            return content.strip_prefix(NAME).filter(|_| kind == CUSTOM_SECTION).map(|files| (before, files));
        }
        rest = after;
    }
}
