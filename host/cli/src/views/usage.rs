//! `plane usage`.

use plane_graph::{text::shorten, usage::Spend};
use plane_server::views::{Account, Share, Usage};
use plane_store::RunQuery;

use super::{
    list::instant,
    phrases::{count, table},
};
use crate::{
    context::{Context, Error, Result},
    values::label,
};

const USUAL_ROWS: usize = 10;

/// Total the tokens and the cost of model calls, by run, node type and model
#[derive(clap::Args)]
pub struct Args {
    /// Only this run, with its child runs: an id, the start of one, or `last`
    #[arg(conflicts_with_all = ["since", "until", "plugin", "label"])]
    run: Option<String>,
    /// Only runs that started since: `2h`, `2030-05-17` or `2030-05-17 09:30`
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only runs that started before this
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only runs of the plugin with this name
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// Only runs with this label
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// Only one of the tables, with all its rows
    #[arg(long, value_parser = ["run", "node", "model"], ignore_case = true)]
    by: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let bound = |text: &Option<String>| text.as_deref().map(instant).transpose().map_err(Error::Usage);
        let query = RunQuery {
            labels: self.label.iter().map(|text| label(text)).collect::<Result<_>>()?,
            since: bound(&self.since)?,
            until: bound(&self.until)?,
            plugin: self.plugin,
            ..RunQuery::default()
        };
        let account = context.call(&Usage { run: self.run, query }).await?;
        context.print(&account, || lines(&account, self.by.as_deref()))
    }
}

fn lines(Account { total, runs, nodes, models }: &Account, by: Option<&str>) -> Vec<String> {
    if total.calls == 0 {
        return vec!["no model calls".into()];
    }
    let alone = |text: String| std::array::from_fn(|column| if column == 0 { text.clone() } else { String::new() });
    let mut rows = Vec::new();
    for (heading, shares) in [("RUN", runs), ("NODE", nodes), ("MODEL", models)] {
        let most = match by {
            Some(by) if by.eq_ignore_ascii_case(heading) => usize::MAX,
            Some(_) => continue,
            None => USUAL_ROWS,
        };
        rows.push([heading, "CALLS", "UNKNOWN", "INPUT", "CACHED", "OUTPUT", "COST"].map(String::from));
        rows.extend(shares.iter().take(most).map(|Share { name, usage }| row(name, usage)));
        let more = shares.len().saturating_sub(most);
        rows.extend((more > 0).then(|| alone(format!("… {more} more: `--by {}`", heading.to_lowercase()))));
        rows.push(alone(String::new()));
    }
    rows.push(row("total", total));
    let mut lines = table(rows);
    let notes = [
        (total.unknown_calls, "of unknown usage: under way, cut short, or not reported"),
        (total.unpriced_calls, "to a model that had no `price` in config.toml"),
    ];
    let notes = notes.into_iter().filter(|&(calls, _)| calls > 0);
    lines.extend(notes.map(|(calls, what)| format!("the cost leaves out {} {what}", count(calls, "call"))));
    lines
}

fn row(name: &str, usage: &Spend) -> [String; 7] {
    let tokens = |amount: u64| if usage.unknown_calls == usage.calls { "unknown".into() } else { amount.to_string() };
    [
        shorten(name, 60),
        usage.calls.to_string(),
        usage.unknown_calls.to_string(),
        tokens(usage.input_tokens),
        tokens(usage.cache_read_tokens),
        tokens(usage.output_tokens),
        usage.cost_text(),
    ]
}
