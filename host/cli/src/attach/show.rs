//! Puts a run's reports into words.
//!
//! Invariant: a guest's bytes reach a pipe as they are, and a terminal only as text.

use std::{
    collections::HashSet,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use console::style;
use plane_engine::{Outcome, PendingId};
use plane_graph::{Failure, RunId, text::shorten};
use plane_server::{
    api::{Frame, Report},
    views::{LogLine, PendingItem, Source},
};
use tokio::time::Instant;

use super::{replies::Replies, screen::Screen};
use crate::{
    context::{Result, explain, labelled, say},
    views::{
        pending,
        phrases::{count, headline, span, title},
        show::branch,
        text::safe,
    },
};

/// A refusal often ends the run at once, and then the run's error says the same.
const REFUSALS_HELD: Duration = Duration::from_millis(300);
const MOST_PENDING_PRINTED: usize = 20;

pub struct Show {
    run: RunId,
    pub screen: Screen,
    replies: Replies,
    /// Whether the run is that of a plain command, which gets the streams to itself.
    pub command: bool,
    pub pending: Vec<PendingItem>,
    pub pending_count: u64,
    printed: HashSet<PendingId>,
    pointed_to_list: bool,
    announced: bool,
    refusals: Vec<Failure>,
    pub refusals_due: Option<Instant>,
    /// For standard output and error: the start of a character whose end has yet to come.
    partial: [Vec<u8>; 2],
}

impl Show {
    pub fn new(run: RunId) -> Self {
        Self {
            run,
            screen: Screen::new(),
            replies: Replies::default(),
            command: false,
            pending: Vec::new(),
            pending_count: 0,
            printed: HashSet::new(),
            pointed_to_list: false,
            announced: false,
            refusals: Vec::new(),
            refusals_due: None,
            partial: Default::default(),
        }
    }

    pub async fn until(time: Option<Instant>) {
        match time {
            Some(time) => tokio::time::sleep_until(time).await,
            None => std::future::pending().await,
        }
    }

    pub fn report(&mut self, report: Report) -> Result {
        match report {
            Report::Attached { command } => {
                self.command = command;
                if !std::mem::replace(&mut self.announced, true) && !command && !self.screen.is_live() {
                    self.screen.print(format!("run {}", self.run));
                }
            }
            Report::Output { stderr: false, bytes } => pass_on(io::stdout(), &bytes, &mut self.partial[0])?,
            Report::Output { stderr: true, bytes } => drop(pass_on(io::stderr(), &bytes, &mut self.partial[1])),
            Report::Line(line) => self.screen.print(log_line(&line)),
            Report::Tokens { node, name, call, text, last } => {
                self.replies.add(&mut self.screen, (node, &name), call, &text, last)
            }
            Report::Ended(node) => {
                let failure = node.failure.as_ref().map(|message| format!(": {}", shorten(message, 200)));
                self.screen.print(safe(&(headline(&node) + &failure.unwrap_or_default())).into());
            }
            Report::Refused(refusal) => {
                self.refusals.push(refusal);
                self.refusals_due.get_or_insert(Instant::now() + REFUSALS_HELD);
            }
            Report::Frame(frame) if !self.command => self.frame(&frame),
            Report::Stalled(why) => self.screen.print(explain("stalled", &why)),
            Report::Frame(_) | Report::Pending { .. } | Report::TakesCommands | Report::WantsInput => {}
        }
        Ok(())
    }

    fn frame(&mut self, frame: &Frame) {
        let tree = frame.tree.iter().filter(|_| frame.nodes > 1 || !frame.status.has_ended()).map(branch);
        let lines =
            tree.chain(progress_lines(frame)).chain([tally(self.run, frame)]).map(|line| safe(&line).into_owned());
        if self.screen.is_live() {
            self.screen.draw(lines.collect())
        } else {
            lines.for_each(|line| self.screen.print(line))
        }
    }

    /// Prints the pending items that are new, but for those that will be asked in place.
    pub fn print_pending(&mut self, is_asked: impl Fn(&PendingItem) -> bool) {
        for item in self.pending.iter().filter(|item| !is_asked(item)) {
            if self.printed.len() < MOST_PENDING_PRINTED && self.printed.insert(item.id) {
                self.screen.print(pending_text(item, false));
            }
        }
        let is_partial = self.printed.len() == MOST_PENDING_PRINTED || self.pending_count > self.pending.len() as u64;
        if is_partial && !std::mem::replace(&mut self.pointed_to_list, true) {
            self.screen.print("`plane pending` lists all the items that wait for a person".into());
        }
    }

    /// Leaves out what `failure` says too.
    pub fn print_refusals(&mut self, failure: Option<&Failure>) {
        self.refusals_due = None;
        for refusal in std::mem::take(&mut self.refusals) {
            if !failure.is_some_and(|it| it.hint == refusal.hint && it.message.contains(&refusal.message)) {
                self.screen.print(explain("refused", &refusal));
            }
        }
    }

    /// Leaves the screen as it is to stay.
    pub fn finish(&mut self, outcome: Option<&Outcome>) {
        self.screen.release("\n");
        self.screen.end_line();
        let picture = self.screen.take_picture();
        if outcome.is_some() {
            picture.into_iter().for_each(|line| self.screen.print(line));
            self.print_pending(|_| false);
        }
        self.print_refusals(outcome.and_then(|outcome| outcome.result.as_ref()?.as_ref().err()));
    }
}

pub fn tally(run: RunId, frame: &Frame) -> String {
    let (status, nodes) = (frame.status.name(), count(frame.nodes, "node"));
    match frame.status.has_ended() {
        true => format!("run {run} {status}: {nodes} in {}", span(Duration::from_micros(frame.took_micros))),
        false => format!("run {run} {status}: {} of {nodes} ended", frame.ended),
    }
}

/// They are not yet safe to print.
pub fn progress_lines(frame: &Frame) -> impl Iterator<Item = String> {
    frame.progress.iter().map(|(node, progress)| {
        let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
        format!("#{node} {}{total} {}", progress.done, shorten(&progress.text, 200))
    })
}

pub fn pending_text(item: &PendingItem, full: bool) -> String {
    pending::describe(item, full).iter().map(|line| safe(line)).collect::<Vec<_>>().join("\n")
}

pub fn print_pending(item: &PendingItem) {
    say(&pending_text(item, false));
}

pub fn log_line(line: &LogLine) -> String {
    let source = match line.source {
        Source::Warn => style(" warning").yellow(),
        Source::Error => style(" error").red(),
        Source::Debug | Source::Info | Source::Stdout | Source::Stderr | Source::Ui => style(""),
    };
    let node = style(safe(&title(line.node, &line.name, None)).into_owned()).dim();
    labelled(format_args!("{}{}", node.for_stderr(), source.for_stderr()), &line.text)
}

fn pass_on(mut stream: impl Write + IsTerminal, bytes: &[u8], partial: &mut Vec<u8>) -> io::Result<()> {
    if !stream.is_terminal() {
        return stream.write_all(bytes).and_then(|()| stream.flush());
    }
    partial.extend_from_slice(bytes);
    let unfinished = partial.utf8_chunks().last().map_or(0, |last| last.invalid().len());
    let whole: Vec<u8> = partial.drain(..partial.len() - unfinished).collect();
    let text = String::from_utf8_lossy(&whole).replace("\r\n", "\n");
    for part in text.split_inclusive(['\n', '\t']) {
        let words = part.trim_end_matches(['\n', '\t']);
        write!(stream, "{}{}", safe(words), &part[words.len()..])?;
    }
    stream.flush()
}
