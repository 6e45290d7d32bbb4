//! Reviews metrics. Code fetches them and finds what stands out, one call of a model says what that means,
//! and code compiles the report. So every figure in it is computed, and none comes from the model.

mod analysis;

use std::{fs, path::PathBuf};

use analysis::{Finding, Series};
use plane::{
    Context, Result, call, ensure, http, json,
    model::{self, Message},
    step,
};

#[plane::data]
struct Summary {
    /// The state of things, in a sentence or two.
    headline: String,
    /// What to do, the most urgent first.
    actions: Vec<String>,
}

#[plane::data]
struct Review {
    /// As `PROVIDER/MODEL`.
    summarised_by: String,
    /// In Markdown.
    report: String,
}

/// Reviews metrics, and gives a report.
#[plane::node(entry)]
fn review(
    /// URLs of Prometheus range queries, or files that hold their replies.
    #[plane(default = vec!["examples/ops-review/data/metrics.json".into()], min_len = 1)]
    source: Vec<String>,
    /// A file to write the report to.
    out: Option<PathBuf>,
) -> Result<Review> {
    let findings = plane::map(&source, |source| step(fetch, source)).then(|series| step(analyse, series)).all()?;
    let findings = Vec::from_iter(findings.into_iter().flatten());
    ensure!(!findings.is_empty(), "the sources hold no samples; check the queries and their range of time");
    let (summary, author) = step(summarise, &findings).grants(["model=default"]).call()?;
    call(compile, (findings, summary, author, out))
}

/// Reads the reply to one range query.
#[plane::node]
fn fetch(source: String) -> Result<Vec<Series>> {
    #[plane::data]
    struct Reply {
        data: Matrix,
    }

    #[plane::data]
    struct Matrix {
        result: Vec<Series>,
    }

    let reply: Reply = match source.contains("://") {
        true => http::get(&source).send()?.json()?,
        false => {
            let text = fs::read_to_string(&source).context(&source)?;
            serde_json::from_str(text.trim_start_matches('\u{feff}')).context(&source)?
        }
    };
    Ok(reply.data.result)
}

/// Finds each series' usual level, and the samples that are far from it.
#[plane::node]
fn analyse(series: Vec<Series>) -> Result<Vec<Finding>> {
    series.iter().filter_map(|series| Finding::of(series).transpose()).collect()
}

/// Says what the findings mean, and who said so.
#[plane::node]
fn summarise(findings: Vec<Finding>) -> Result<(Summary, String)> {
    let request = format!("Summarise these findings for the engineer on call.\n{}", json!(findings));
    let reply = model::chat([Message::user(request)]).output::<Summary>().send()?;
    Ok((reply.parse()?, reply.author()))
}

/// Puts the summary and the figures together.
#[plane::node]
fn compile(mut findings: Vec<Finding>, summary: Summary, author: String, out: Option<PathBuf>) -> Result<Review> {
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.outliers));
    let actions = String::from_iter(summary.actions.iter().map(|action| format!("- {}\n", plain(action))));
    let rows = String::from_iter(findings.iter().map(|Finding { series, samples, median, peak, latest, outliers }| {
        format!("| {} | {samples} | {median} | {peak} | {latest} | {outliers} |\n", plain(series))
    }));
    let report = format!(
        "# Operations review\n\n{}\n\n{actions}\n\
         | Series | Samples | Median | Peak | Latest | Outliers |\n|---|---|---|---|---|---|\n{rows}\n\
         The figures are computed. The summary is by the model {}.\n",
        plain(&summary.headline),
        plain(&author),
    );
    if let Some(out) = out {
        fs::write(&out, &report).context(out.display())?;
    }
    Ok(Review { summarised_by: author, report })
}

/// One line in which nothing makes a link, an image, a tag or a cell.
fn plain(text: &str) -> String {
    let escaped = text.chars().flat_map(|it| "\\`*[]<|#".contains(it).then_some('\\').into_iter().chain([it]));
    Vec::from_iter(String::from_iter(escaped).split_whitespace()).join(" ")
}
