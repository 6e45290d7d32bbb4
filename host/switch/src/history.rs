//! Reads back what has been imported.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::Path,
};

use plane_graph::{Failure, model::ToolOffer};
use rayon::prelude::*;
use serde::de::DeserializeOwned;

use crate::{
    State,
    import::{Imported, app_config::App},
    record::{Key, Line, Message, Record},
    state::{APP, CALLS, IMPORT, MESSAGES, cannot, read_text},
};

pub struct History {
    /// In the order of time.
    pub records: Vec<Record>,
    pub app: App,
    _lock: File,
}

/// None for a blank line.
pub fn parse_record(line: &str, number: usize, path: &Path) -> Result<Option<Record>, Failure> {
    let parsed = (!line.trim().is_empty()).then(|| serde_json::from_str(line)).transpose();
    parsed.map_err(|error| {
        Failure::invalid(format!("line {number} of `{}` is damaged: {error}", path.display()))
            .hint("remove that line, and import its source again")
    })
}

impl History {
    pub fn read(state: &State) -> Result<Self, Failure> {
        let (lock, path) = (state.lock()?, state.path(CALLS));
        state.need::<Imported>(IMPORT, "import")?;
        let text = read_text(&path)?.unwrap_or_default();
        let lines = Vec::from_iter(text.lines());
        let parsed =
            lines.par_iter().enumerate().filter_map(|(index, line)| parse_record(line, index + 1, &path).transpose());
        let mut records: Vec<Record> = parsed.collect::<Result<_, _>>()?;
        records.sort_by_cached_key(|record| record.time);
        Ok(Self { records, app: state.read(APP)?.unwrap_or_default(), _lock: lock })
    }
}

/// Reads the stored messages, keeping the latest file open.
pub struct Messages<'a> {
    state: &'a State,
    open: Option<(Key, BufReader<File>)>,
}

impl<'a> Messages<'a> {
    pub fn new(state: &'a State) -> Self {
        Self { state, open: None }
    }

    fn line<T: DeserializeOwned>(&mut self, record: &Record, at: u64) -> Result<Line<T>, Failure> {
        let key = record.content.file;
        let path = self.state.path(MESSAGES).join(format!("{key}.jsonl"));
        let mut read = || {
            let file = match &mut self.open {
                Some((open, file)) if *open == key => file,
                other => &mut other.insert((key, BufReader::new(File::open(&path)?))).1,
            };
            let mut line = String::new();
            file.seek(SeekFrom::Start(at))?;
            file.read_line(&mut line)?;
            std::io::Result::Ok(serde_json::from_str(&line)?)
        };
        let hint = "the files in `messages` are not for editing; import the source again to restore this one";
        read().map_err(|error| cannot("read", &path)(error).hint(hint))
    }

    pub fn prompt(&mut self, record: &Record) -> Result<String, Failure> {
        record.content.prompt.map_or(Ok(String::new()), |stored| Ok(self.line(record, stored.at)?.value))
    }

    pub fn tools(&mut self, record: &Record) -> Result<Vec<ToolOffer>, Failure> {
        record.content.tools.map_or(Ok(Vec::new()), |stored| Ok(self.line(record, stored.at)?.value))
    }

    pub fn request(&mut self, record: &Record) -> Result<Vec<Message>, Failure> {
        let (mut messages, mut next) = (Vec::new(), record.content.request.map(|link| link.at));
        while let Some(at) = next {
            let line = self.line(record, at)?;
            messages.push(line.value);
            next = line.after.filter(|&before| before < at);
        }
        messages.reverse();
        Ok(messages)
    }

    pub fn reply(&mut self, record: &Record) -> Result<Vec<Message>, Failure> {
        record.content.reply.iter().map(|&at| Ok(self.line(record, at)?.value)).collect()
    }
}
