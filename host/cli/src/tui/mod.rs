//! The terminal UI: a list of runs, a tab for each, and one line to type in.
//!
//! Invariant: it draws only what the runtime pushes, and all text passes through `safe` on its way to
//! the screen. Leaving it changes no run.

mod commands;
mod draw;
mod feeds;
mod tab;

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use plane_engine::PendingId;
use plane_graph::{Failure, RunId};
use plane_server::{Client, api::Report, signalled, views::Listed};
use ratatui::{
    DefaultTerminal,
    crossterm::{
        event::{self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyEvent, KeyModifiers},
        execute,
    },
};
use tokio::{signal::unix::SignalKind, sync::mpsc, task::JoinSet};

use self::tab::{Tab, Transcript};
use crate::context::{Context, Error, Result};

/// Past this many, a run gets a tab only when a person opens it.
const MOST_TABS_UNASKED: usize = 8;
/// News that comes faster than this is drawn together.
const BETWEEN_DRAWS: Duration = Duration::from_millis(15);

/// Watch and drive runs in the terminal, as `plane` alone does
#[derive(clap::Args)]
pub struct Args {}

/// Whether a person is there to use it.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|it| it != "dumb")
}

enum News {
    Terminal(Event),
    Runs(Vec<Listed>),
    Report(RunId, Report),
    /// Text for a run's tab, or for the list's. It is safe already.
    Said(Option<RunId>, String),
    Open(RunId),
    Decided(RunId, PendingId),
    Quit,
}

struct Screen {
    client: Client,
    tell: mpsc::Sender<News>,
    /// Dropping them ends the commands that are still under way.
    tasks: JoinSet<()>,
    runs: Vec<Listed>,
    /// The runs that were listed last time. None before the first list.
    seen: Option<HashSet<RunId>>,
    selected: usize,
    /// What commands that were typed at the list have printed.
    output: Transcript,
    tabs: Vec<Tab>,
    /// None for the list.
    current: Option<usize>,
    line: String,
    /// When the first character of `line` was typed.
    began: Instant,
    history: Vec<String>,
    has_left: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        if !is_possible() {
            let failure = Failure::invalid("the terminal UI needs a terminal");
            return Err(Error::Usage(failure.hint("use `plane ls` and `plane follow` in scripts")));
        }
        let (tell, told) = mpsc::channel(256);
        let mut screen = Screen::new(context.client.clone(), tell.clone());
        screen.tasks.spawn(feeds::list(context.client.clone(), tell.clone()));
        // Lines are made for the screen, which has its own colours.
        console::set_colors_enabled_stderr(false);
        let mut terminal = ratatui::try_init()?;
        execute!(io::stdout(), EnableBracketedPaste)?;
        std::thread::spawn(move || {
            while event::read().is_ok_and(|event| tell.blocking_send(News::Terminal(event)).is_ok()) {}
            let _ = tell.blocking_send(News::Quit);
        });
        let ended = tokio::select! {
            ended = screen.serve(&mut terminal, told) => ended,
            () = signalled(SignalKind::terminate()) => Ok(()),
        };
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
        Ok(ended?)
    }
}

impl Screen {
    fn new(client: Client, tell: mpsc::Sender<News>) -> Self {
        Self {
            client,
            tell,
            tasks: JoinSet::new(),
            runs: Vec::new(),
            seen: None,
            selected: 0,
            output: Transcript::default(),
            tabs: Vec::new(),
            current: None,
            line: String::new(),
            began: Instant::now(),
            history: Vec::new(),
            has_left: false,
        }
    }

    async fn serve(&mut self, terminal: &mut DefaultTerminal, mut told: mpsc::Receiver<News>) -> io::Result<()> {
        let mut news = Vec::new();
        while !self.has_left {
            terminal.draw(|frame| self.draw(frame))?;
            let next_draw = tokio::time::Instant::now() + BETWEEN_DRAWS;
            told.recv_many(&mut news, 256).await;
            while !news.is_empty() {
                news.drain(..).for_each(|news| self.take(news));
                if tokio::time::Instant::now() < next_draw {
                    let _ = tokio::time::timeout_at(next_draw, told.recv_many(&mut news, 256)).await;
                }
            }
            while self.tasks.try_join_next().is_some() {}
        }
        Ok(())
    }

    fn take(&mut self, news: News) {
        match news {
            News::Terminal(Event::Key(key)) if key.is_press() => self.press(key),
            // A pasted line end must not send anything.
            News::Terminal(Event::Paste(text)) => self.insert(&text.replace(['\r', '\n'], " ")),
            News::Terminal(_) => {}
            News::Runs(runs) => self.list(runs),
            News::Report(run, report) => {
                if let Some(tab) = self.tab_of(run) {
                    tab.report(report);
                }
            }
            News::Said(run, text) => match run.and_then(|run| self.tab_of(run)) {
                Some(tab) => tab.transcript.say(&text),
                None => self.output.say(&text),
            },
            News::Open(run) => self.current = Some(self.open(run)),
            News::Decided(run, item) => self.tab_of(run).into_iter().for_each(|tab| tab.note_decided(item)),
            News::Quit => self.has_left = true,
        }
    }

    fn tab_of(&mut self, run: RunId) -> Option<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.run == run)
    }

    fn list(&mut self, runs: Vec<Listed>) {
        let chosen = self.runs.get(self.selected).filter(|_| self.selected > 0).map(|run| run.id);
        self.selected = runs.iter().position(|run| Some(run.id) == chosen).unwrap_or(0);
        let seen = self.seen.replace(runs.iter().map(|run| run.id).collect());
        for run in &runs {
            let is_new = seen.as_ref().map_or(!run.status.has_ended(), |seen| !seen.contains(&run.id));
            // A retry takes a run that had ended up again.
            let is_revived = !run.status.has_ended() && self.tab_of(run.id).is_some();
            if is_revived || (is_new && self.tabs.len() < MOST_TABS_UNASKED) {
                self.open(run.id);
            }
            self.tab_of(run.id).into_iter().for_each(|tab| tab.name = format!("{}/{}", run.plugin, run.node));
        }
        self.runs = runs;
    }

    /// Gives the place of the run's tab, which is following it.
    fn open(&mut self, run: RunId) -> usize {
        let index = self.tabs.iter().position(|tab| tab.run == run).unwrap_or_else(|| {
            let listed = self.runs.iter().find(|listed| listed.id == run);
            self.tabs.push(Tab::new(run, listed.map(|it| format!("{}/{}", it.plugin, it.node)).unwrap_or_default()));
            self.tabs.len() - 1
        });
        self.tabs[index].follow(&self.client, &self.tell);
        index
    }

    fn insert(&mut self, text: &str) {
        if self.line.is_empty() {
            self.began = Instant::now();
        }
        self.line += text;
    }

    fn press(&mut self, key: KeyEvent) {
        let places = self.tabs.len() + 1;
        let turn = |by: usize| ((self.current.map_or(0, |tab| tab + 1) + by) % places).checked_sub(1);
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('c' | 'd'), true) => self.has_left = true,
            (KeyCode::Char('w'), true) => self.current.take().into_iter().for_each(|tab| drop(self.tabs.remove(tab))),
            (KeyCode::Char('u'), true) | (KeyCode::Esc, _) => self.line.clear(),
            (KeyCode::Char('p'), true) => {
                let before = self.history.iter().rposition(|line| *line == self.line).unwrap_or(self.history.len());
                self.line = self.history.get(before.saturating_sub(1)).cloned().unwrap_or_default();
            }
            (KeyCode::Char(typed), false) => self.insert(typed.encode_utf8(&mut [0; 4])),
            (KeyCode::Backspace, _) => drop(self.line.pop()),
            (KeyCode::Tab, _) => self.current = turn(1),
            (KeyCode::BackTab, _) => self.current = turn(places - 1),
            (KeyCode::Up, _) if self.current.is_none() => self.selected = self.selected.saturating_sub(1),
            (KeyCode::Down, _) if self.current.is_none() => {
                self.selected = (self.selected + 1).min(self.runs.len().saturating_sub(1));
            }
            (KeyCode::Up, _) => self.transcript().scroll(1),
            (KeyCode::Down, _) => self.transcript().scroll(-1),
            (KeyCode::PageUp, _) => self.transcript().scroll(10),
            (KeyCode::PageDown, _) => self.transcript().scroll(-10),
            (KeyCode::Enter, _) => self.enter(),
            _ => {}
        }
    }

    fn transcript(&mut self) -> &mut Transcript {
        match self.current {
            Some(tab) => &mut self.tabs[tab].transcript,
            None => &mut self.output,
        }
    }
}
