//! How a person answers a pack's requests, and `plane grants`.

use std::io::{IsTerminal, Write, stderr, stdin};

use plane_graph::{Failure, text::shorten};
use plane_pack::{
    consent::{Consent, Decision, check_denials},
    shelf::Installed,
};
use plane_server::packs::{ChangePack, Needs};
use serde_json::json;

use super::{app, inspect};
use crate::{
    context::{Context, Error, Result, directory, explain, labelled, say},
    views::text::safe,
};

/// `WHICH` is a request's number, its kind (`net`), both parts of it (`read=data`), or `all`.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Requests (WHICH is a number, a kind, KIND=WHAT or all)")]
pub struct Answers {
    /// Allow it, even if it is optional
    #[arg(long, value_name = "WHICH")]
    allow: Vec<String>,
    /// Have a person approve each use
    #[arg(long, value_name = "WHICH")]
    ask: Vec<String>,
    /// Allow only a part of it, such as `2=data/2026` or `1=GET api.example.com/v1`
    #[arg(long, value_name = "NUMBER=PART")]
    narrow: Vec<String>,
    /// Do not allow it
    #[arg(long, visible_alias = "revoke", value_name = "WHICH", num_args = 0..=1, default_missing_value = "all")]
    deny: Vec<String>,
}

impl Answers {
    fn is_empty(&self) -> bool {
        [&self.allow, &self.ask, &self.narrow, &self.deny].iter().all(|given| given.is_empty())
    }

    /// The most careful answer to a request counts.
    pub fn apply(&self, consents: &mut [Consent], by: &str) -> Result {
        let verbs = [("allow", &self.allow), ("narrow", &self.narrow), ("ask", &self.ask), ("deny", &self.deny)];
        for (verb, texts) in verbs {
            let answered = texts.iter().try_for_each(|text| answer(consents, verb, text, by));
            answered.map_err(|failure| Error::Usage(failure.context(format_args!("`--{verb}`"))))?;
        }
        check_denials(consents).map_err(Error::Usage)
    }
}

fn answer(consents: &mut [Consent], verb: &str, text: &str, by: &str) -> Result<(), Failure> {
    let (which, part) = match verb {
        "narrow" => text.trim().split_once(['=', ' ']).ok_or_else(|| {
            Failure::invalid("it takes a request's number and the part to allow").hint("write it like `2=data/2026`")
        })?,
        _ => (text.trim(), ""),
    };
    let is_meant = |(index, consent): &(usize, &mut Consent)| {
        let request = &consent.request;
        // Only a request that is named alone is turned on in order to ask about it.
        let is_one_of_many = verb != "ask" || (request.kind.can_ask() && consent.decision != Decision::Denied);
        [(index + 1).to_string(), request.written()].iter().any(|name| name == which)
            || (is_one_of_many && ["all", request.kind.key()].iter().any(|name| name.eq_ignore_ascii_case(which)))
    };
    let meant = Vec::from_iter(consents.iter_mut().enumerate().filter(is_meant));
    if meant.is_empty() && !which.eq_ignore_ascii_case("all") {
        return Err(Failure::invalid(format!("the pack has no such request as `{}`", shorten(which, 100)))
            .hint("give its number in the list"));
    }
    meant.into_iter().try_for_each(|(_, consent)| match verb {
        "narrow" => consent.narrow(part, &directory()?, by),
        "ask" => consent.decide(Decision::Ask, by),
        "deny" => consent.decide(Decision::Denied, by),
        _ => consent.decide(Decision::Allowed, by),
    })
}

pub fn show(lines: impl IntoIterator<Item = String>) {
    lines.into_iter().for_each(|line| say(&safe(&line)));
}

pub fn has_terminal() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Lets the person change the answers until they say yes or no.
pub fn confirm(consents: &mut [Consent], new: &[bool], by: &str) -> bool {
    // What was typed before the requests were shown is no answer to them.
    let _ = rustix::termios::tcflush(stdin(), rustix::termios::QueueSelector::IFlush);
    let choices =
        if consents.is_empty() { "yes, no" } else { "yes, no; or first ask N, deny N, allow N, narrow N PART" };
    loop {
        let _ = write!(stderr(), "Install it? ({choices}) ");
        let mut line = String::new();
        if !stdin().read_line(&mut line).is_ok_and(|length| length > 0) {
            return false;
        }
        let (verb, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        match &*verb.to_lowercase() {
            "y" | "yes" if rest.is_empty() => match check_denials(consents) {
                Ok(()) => return true,
                Err(failure) => say(&explain("error", &failure)),
            },
            "" | "n" | "no" => return false,
            verb @ ("ask" | "deny" | "allow" | "narrow") => match answer(consents, verb, rest, by) {
                Ok(()) => show(inspect::requests(consents, new)),
                Err(failure) => say(&explain("error", &failure)),
            },
            _ => {}
        }
    }
}

/// List what installed packs may do, change it, or work out the least that a run needed
#[derive(clap::Args)]
pub struct Args {
    /// Only this pack
    pack: Option<String>,
    /// Print the smallest `[[grants]]` of a manifest that would have allowed this run
    #[arg(long, value_name = "RUN", conflicts_with_all = ["pack", "allow", "ask", "narrow", "deny"])]
    from: Option<String>,
    #[command(flatten)]
    answers: Answers,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        if let Some(run) = self.from {
            let requests = context.call(&Needs { run }).await?;
            return context.print(&requests, || {
                Vec::from_iter(plane_pack::manifest::section(&requests).lines().map(String::from))
            });
        }
        let packs = match self.pack.or(app::current().map(|app| app.name.clone())) {
            None if self.answers.is_empty() => context.all_packs().await?,
            None => {
                return Err(Error::Usage(
                    Failure::invalid("name the pack").hint("write `plane grants PACK --revoke 1`"),
                ));
            }
            Some(name) if self.answers.is_empty() => vec![context.get_pack(&name).await?],
            Some(name) => {
                let mut installed = context.get_pack(&name).await?;
                let earlier = Some(installed.clone());
                self.answers.apply(&mut installed.consents, context.client.user())?;
                context.change_pack(ChangePack { name, earlier, now: Some(installed.clone()), file: None }).await?;
                say(&labelled(
                    "note",
                    "runs under way keep their grants; a schedule that has lost one starts no more runs",
                ));
                vec![installed]
            }
        };
        let row = |pack: &Installed| json!({ "pack": pack.label.about.name, "digest": pack.label.digest, "consents": pack.consents });
        context.print(&Vec::from_iter(packs.iter().map(row)), || packs.iter().flat_map(describe))
    }
}

fn describe(pack: &Installed) -> Vec<String> {
    let latest = pack.consents.iter().max_by_key(|consent| &consent.at);
    let decided = latest.map(|it| format!(", last decided by {} on {:.10}", it.by, it.at)).unwrap_or_default();
    let requests = inspect::requests(&pack.consents, &[]).into_iter().map(|line| format!("  {line}"));
    [format!("{}{decided}", pack.label.about.title())].into_iter().chain(requests).collect()
}
