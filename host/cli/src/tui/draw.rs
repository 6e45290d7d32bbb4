//! Lays the screen out.

use plane_graph::{event::PendingKind, fold::RunStatus};
use plane_server::views::{Branch, Twig};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Position, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Text},
    widgets::{Block, BorderType, Paragraph, Row, Table, TableState, Tabs, Wrap},
};

use super::{
    Screen,
    tab::{Tab, Transcript},
};
use crate::{
    attach,
    packs::app,
    views::{
        phrases::moment,
        show::branch,
        text::{safe, shorten},
    },
};

/// From this many columns on, the tree stands beside the text rather than above it.
const WIDE: u16 = 140;

fn colour(status: &str) -> Style {
    match status {
        "running" => Color::Cyan.into(),
        "waiting" => Color::Yellow.into(),
        "done" => Color::Green.into(),
        "failed" => Color::Red.into(),
        _ => Style::new().dim(),
    }
}

fn pane(title: &str) -> Block<'static> {
    let title = Line::from(format!(" {} ", safe(title))).not_dim();
    Block::bordered().border_type(BorderType::Rounded).border_style(Style::new().dim()).title(title)
}

fn wrapped<'a>(text: impl Into<Text<'a>>) -> Paragraph<'a> {
    Paragraph::new(text).wrap(Wrap { trim: false })
}

fn rows(count: usize) -> u16 {
    count.try_into().unwrap_or(u16::MAX)
}

impl Screen {
    pub(super) fn draw(&mut self, frame: &mut Frame) {
        let heights = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)];
        let [top, body, line, keys] = Layout::vertical(heights).areas(frame.area());
        self.draw_tabs(frame, top);
        let tab = self.current.map(|tab| &self.tabs[tab]);
        match tab {
            Some(tab) => draw_run(frame, body, tab),
            None => self.draw_list(frame, body),
        }

        let typed = Line::from(format!("> {}", safe(&self.line)));
        let hidden = rows(typed.width() + 1).saturating_sub(line.width);
        frame.set_cursor_position(Position::new(rows(typed.width()).saturating_sub(hidden), line.y));
        frame.render_widget(Paragraph::new(typed).scroll((0, hidden)), line);
        let own = match tab {
            None => "↑↓ Enter open",
            Some(tab) if tab.takes_commands => "/help the run's commands · Ctrl-W close",
            Some(_) => "↑↓ scroll · Ctrl-W close",
        };
        frame.render_widget(format!("Tab next · {own} · :help commands · Ctrl-C leave").dim(), keys);

        for (index, tab) in self.tabs.iter_mut().enumerate() {
            tab.note_drawn(self.current == Some(index));
        }
    }

    fn draw_tabs(&self, frame: &mut Frame, area: Rect) {
        let own = Line::from(app::current().map_or("plane", |app| &app.name)).bold();
        let titles = self.tabs.iter().map(|tab| {
            let mark = if tab.item().is_some() { "! " } else { "" };
            let name = if tab.name.is_empty() { tab.run.to_string() } else { shorten(&tab.name, 22) };
            let status = tab.frame.as_ref().map_or("", |frame| frame.status.name());
            Line::styled(format!("{mark}{}", safe(&name)), colour(status))
        });
        let (mut titles, mut selected) = (Vec::from_iter([own].into_iter().chain(titles)), 0);
        if let Some(tab) = self.current {
            selected = tab + 1;
            while selected > 0 && titles[..=selected].iter().map(|it| it.width() + 3).sum::<usize>() > area.width.into()
            {
                titles.remove(0);
                selected -= 1;
            }
        }
        frame.render_widget(Tabs::new(titles).select(selected), area);
    }

    fn draw_list(&self, frame: &mut Frame, area: Rect) {
        let printed = if self.output.lines.is_empty() { 0 } else { rows(self.output.lines.len()).saturating_add(3) };
        let heights = [Constraint::Fill(1), Constraint::Length(printed.min(area.height / 3 * 2))];
        let [list, output] = Layout::vertical(heights).areas(area);
        draw_transcript(frame, output, &self.output);
        if self.runs.is_empty() {
            let advice = if app::current().is_some() {
                "`:list` shows what `:run` can start"
            } else {
                "`:run TARGET` starts one"
            };
            return frame.render_widget(wrapped(format!("There are no runs yet. {advice}.")).block(pane("runs")), list);
        }
        let lines = self.runs.iter().map(|run| {
            let needs_person = run.pending > 0 && run.status == RunStatus::Waiting;
            let status =
                Line::styled(if needs_person { "needs you" } else { run.status.name() }, colour(run.status.name()));
            let name = safe(&format!("{}/{}", run.plugin, run.node)).into_owned();
            let nodes = Line::from(run.nodes.to_string()).right_aligned();
            Row::new([run.id.to_string().into(), status, name.into(), nodes, moment(run.started).into()])
        });
        let id = rows(self.runs[0].id.to_string().len());
        let widths = [Constraint::Length(id), 9.into(), Constraint::Fill(1), 7.into(), 19.into()];
        let table = Table::new(lines, widths).header(Row::new(["RUN", "STATUS", "NODE", "  NODES", "STARTED"]).dim());
        let table = table.column_spacing(2).row_highlight_style(Style::new().reversed()).block(pane("runs"));
        frame.render_stateful_widget(table, list, &mut TableState::new().with_selected(self.selected));
    }
}

fn tree_line(line: &Branch) -> Line<'static> {
    let status = match &line.twig {
        Twig::Node { node, .. } => node.status.name(),
        Twig::More { .. } | Twig::Skipped { .. } => "",
    };
    Line::styled(safe(&branch(line)).into_owned(), if status == "done" { Style::new() } else { colour(status) })
}

fn draw_run(frame: &mut Frame, mut area: Rect, tab: &Tab) {
    if let Some(item) = tab.item() {
        let text = wrapped(app::reword(&attach::question_text(item)).into_owned());
        let needed = rows(text.line_count(area.width.saturating_sub(2))).saturating_add(2);
        let [above, below] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(needed.min(area.height / 3 * 2))]).areas(area);
        let advice = match item.kind {
            PendingKind::Approval if needed > below.height => {
                "this is only a part: v to view all, y approves, n rejects"
            }
            PendingKind::Approval => "y approves, n rejects, v views all of it",
            PendingKind::Question => "type your answer",
            _ => "type a command, after `:`",
        };
        let block =
            pane(&format!("1 of {} waiting for you", tab.pending_count)).border_style(Style::new().yellow().not_dim());
        frame.render_widget(text.block(block.title_bottom(format!(" {advice} ").bold())), below);
        area = above;
    }

    let mut lines = Vec::from_iter(tab.frame.iter().flat_map(|it| &it.tree).map(tree_line));
    let progress = tab.frame.iter().flat_map(attach::progress_lines);
    lines.extend(progress.map(|line| Line::from(safe(&line).into_owned())));
    let height = rows(lines.len()).saturating_add(2);
    let [tree, text] = match area.width {
        WIDE.. => Layout::horizontal([Constraint::Fill(1); 2]).areas(area),
        _ if tab.transcript.lines.is_empty() => [area, Rect::ZERO],
        _ => Layout::vertical([Constraint::Length(height.min(area.height / 2)), Constraint::Fill(1)]).areas(area),
    };
    // The latest nodes are the ones at work.
    let hidden = height.saturating_sub(tree.height);
    let title = tab.frame.as_ref().map_or_else(|| format!("run {}", tab.run), |it| attach::tally(tab.run, it));
    frame.render_widget(Paragraph::new(lines).scroll((hidden, 0)).block(pane(&title)), tree);
    draw_transcript(frame, text, &tab.transcript);
}

fn draw_transcript(frame: &mut Frame, area: Rect, transcript: &Transcript) {
    let block = pane(if transcript.back > 0 { "output, with more below" } else { "output" });
    let (inner, end) = (block.inner(area), transcript.lines.len() - transcript.back);
    let latest = transcript.lines.range(end.saturating_sub(inner.height.into())..end);
    let text = wrapped(Vec::from_iter(latest.map(|(_, line)| Line::from(app::reword(line)))));
    let hidden = rows(text.line_count(inner.width)).saturating_sub(inner.height);
    frame.render_widget(text.scroll((hidden, 0)).block(block), area);
}
