//! Crawls a site, a node for each URL, and reports the links that lead nowhere.
//!
//! Invariant: each URL is fetched once, and only the site's own pages are searched for more.

mod links;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    time::Duration,
};

use plane::{Context, Failure, FailureKind, Result, http, report, step};
use url::Url;

const AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_secs(20);
const LARGEST_PAGE: u64 = 16 << 20;
const MOST_PAGES_LISTED: usize = 20;
/// A server that answers so has turned the crawler away, which says nothing of the link.
const TURNED_AWAY: [u16; 3] = [401, 403, 429];

#[plane::data]
#[derive(Default)]
struct Report {
    /// How many URLs were tried.
    checked: usize,
    broken: Vec<Link>,
    /// Links that may or may not work: the request was not granted, or the server turned it away.
    unchecked: Vec<Link>,
    /// Links to other sites, which `--external` tries.
    external_skipped: usize,
    /// Links that were found once `--max-urls` had been reached.
    over_limit: usize,
}

#[plane::data]
struct Link {
    url: String,
    problem: String,
    /// Up to 20 of the pages that have it.
    found_on: Vec<String>,
}

#[plane::data]
struct Page {
    status: u16,
    /// Where it turned out to be, after any redirects.
    url: String,
    links: BTreeSet<String>,
}

/// Crawls a site and reports its broken links.
#[plane::node(entry)]
fn check(
    /// The page to start from.
    url: String,
    /// Also try links to other sites. The pack's optional grant must be on.
    #[plane(default)]
    external: bool,
    /// The most URLs to try.
    #[plane(default = 5000, min = 1)]
    max_urls: usize,
) -> Result<Report> {
    let typed = if url.contains("://") { url } else { format!("https://{url}") };
    let mut start = Url::parse(typed.trim()).context("`--url`")?;
    start.set_fragment(None);
    let mut found_on = BTreeMap::from([(start.to_string(), Vec::new())]);
    let (mut report, mut wave) = (Report::default(), vec![start.to_string()]);
    while !wave.is_empty() {
        report.over_limit += wave.split_off(wave.len().min(max_urls - report.checked)).len();
        let visits = plane::map(&wave, |url| step(visit, (url, start.as_str())).label(shortened(url)));
        let visits = visits.at_most(AT_ONCE).all_settled()?;
        report.checked += wave.len();
        for (url, visited) in std::mem::take(&mut wave).into_iter().zip(visits) {
            let link = |problem| Link { url: url.clone(), problem, found_on: Vec::new() };
            match visited {
                Err(failure) if url == start.as_str() => return Err(failure),
                Err(failure) if failure.kind == FailureKind::Refused => {
                    report.unchecked.push(link(failure.message.clone()))
                }
                Err(failure) => report.broken.push(link(failure.message.clone())),
                Ok(Page { status: status @ 400.., .. }) if url == start.as_str() => {
                    return Err(
                        Failure::new(format!("{url} answered {status}")).with_hint("start from a page that works")
                    );
                }
                Ok(Page { status, .. }) if TURNED_AWAY.contains(&status) => {
                    report.unchecked.push(link(format!("status {status}")))
                }
                Ok(Page { status: status @ 400.., .. }) => report.broken.push(link(format!("status {status}"))),
                Ok(page) => {
                    for target in page.links {
                        let is_wanted = external || is_on_site(&target, &start);
                        let pages = found_on.entry(target.clone()).or_insert_with(|| {
                            if is_wanted {
                                wave.push(target)
                            } else {
                                report.external_skipped += 1
                            }
                            Vec::new()
                        });
                        if pages.len() < MOST_PAGES_LISTED && !pages.contains(&page.url) {
                            pages.push(page.url.clone());
                        }
                    }
                }
            }
        }
        report::progress(report.checked, report.checked + wave.len(), format!("{} broken", report.broken.len()));
    }
    for link in report.broken.iter_mut().chain(&mut report.unchecked) {
        link.found_on = found_on.remove(&link.url).unwrap_or_default();
    }
    Ok(report)
}

/// Fetches one URL and, if it is a page of the site, lists its links.
#[plane::node]
fn visit(url: String, site: String) -> Result<Page> {
    let response = http::get(&url).timeout(PATIENCE).any_status().send()?;
    let is_html = response.header("content-type").is_some_and(|kind| kind.to_ascii_lowercase().contains("html"));
    let mut page = Page { status: response.status(), url: response.url(), links: BTreeSet::new() };
    if is_html && page.status < 300 && is_on_site(&page.url, &Url::parse(&site)?) {
        let mut html = Vec::new();
        response.take(LARGEST_PAGE).read_to_end(&mut html)?;
        page.links = links::in_page(&html, Url::parse(&page.url)?);
    }
    Ok(page)
}

/// With or without TLS, as the grant has it.
fn is_on_site(url: &str, site: &Url) -> bool {
    Url::parse(url).is_ok_and(|url| (url.host(), url.port()) == (site.host(), site.port()))
}

fn shortened(url: &str) -> String {
    url.chars().take(200).collect()
}
