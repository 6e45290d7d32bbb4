//! Standard error: lines that stay, and on a terminal a picture beneath them that is redrawn.
//!
//! Invariant: nothing is printed between a question and its answer, so no node can push the question
//! out of sight or put another in its place. All text that comes here is safe already.

use std::{collections::VecDeque, io::Write};

use console::{Term, truncate_str};

/// Of the lines that come while a question is open, the last ones.
const MOST_HELD: usize = 1_000;

pub struct Screen {
    /// None if nothing may be redrawn.
    terminal: Option<Term>,
    picture: Vec<String>,
    /// How many rows of the picture are on the screen.
    drawn: usize,
    /// Whether a person may be typing at any time, which redrawing would wipe out.
    frozen: bool,
    /// While a question is open: the lines that wait, and how many more were dropped.
    held: Option<(VecDeque<String>, u64)>,
    /// The cursor is at the end of a line that is still being written.
    mid_line: bool,
}

impl Screen {
    pub fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let terminal = Some(Term::stderr()).filter(|terminal| terminal.is_term() && !is_dumb);
        Self { terminal, picture: Vec::new(), drawn: 0, frozen: false, held: None, mid_line: false }
    }

    pub fn is_live(&self) -> bool {
        self.terminal.is_some()
    }

    /// Adds to the unfinished line, or begins one with `label`. While a question is open, it is a line of its own.
    pub fn continue_line(&mut self, label: &str, text: &str) {
        if self.held.is_some() {
            return self.print(format!("{label}{text}"));
        }
        let label = if std::mem::replace(&mut self.mid_line, true) { "" } else { label };
        self.write(&format!("{label}{text}"));
    }

    pub fn end_line(&mut self) {
        if std::mem::take(&mut self.mid_line) {
            self.write("\n");
        }
    }

    pub fn print(&mut self, text: String) {
        self.end_line();
        match &mut self.held {
            None => self.write(&(text + "\n")),
            Some((lines, dropped)) => {
                *dropped += u64::from(lines.len() == MOST_HELD && lines.pop_front().is_some());
                lines.push_back(text);
            }
        }
    }

    pub fn draw(&mut self, picture: Vec<String>) {
        self.picture = picture;
        self.write("");
    }

    /// Wipes the picture, and gives it.
    pub fn take_picture(&mut self) -> Vec<String> {
        let picture = std::mem::take(&mut self.picture);
        self.write("");
        picture
    }

    pub fn freeze(&mut self) {
        self.frozen = true;
    }

    /// Prints `text`, which ends where the answer is typed, and holds back all else.
    pub fn ask(&mut self, text: &str) {
        self.held.get_or_insert_default();
        self.end_line();
        self.write(text);
    }

    /// Ends the question, with `last_word`.
    pub fn release(&mut self, last_word: &str) {
        let Some((lines, dropped)) = self.held.take() else { return };
        let gap = (dropped > 0).then(|| format!("… {dropped} lines, which `plane logs` prints"));
        let lines: String = gap.into_iter().chain(lines).map(|line| line + "\n").collect();
        self.write(&format!("{last_word}{lines}"));
    }

    fn write(&mut self, text: &str) {
        let mut out = match std::mem::take(&mut self.drawn) {
            0 => String::new(),
            rows => format!("\r\x1b[{rows}A\x1b[J"),
        };
        out.push_str(text);
        if let Some(terminal) = self.terminal.as_ref().filter(|_| !self.frozen && !self.mid_line && self.held.is_none())
        {
            let (rows, columns) = terminal.size();
            // The cursor cannot go back to rows that have scrolled away. The last one sums up the run.
            let room = usize::from(rows).saturating_sub(3);
            let (last, rest) = self.picture.split_last().unzip();
            let rest = rest.unwrap_or_default();
            let cut = (rest.len() > room).then_some("…");
            for line in rest.iter().take(room).map(String::as_str).chain(cut).chain(last.map(String::as_str)) {
                out.push_str(&truncate_str(line, usize::from(columns).saturating_sub(1), "…"));
                out.push('\n');
                self.drawn += 1;
            }
        }
        let _ = std::io::stderr().write_all(crate::packs::app::reword(&out).as_bytes());
    }
}
