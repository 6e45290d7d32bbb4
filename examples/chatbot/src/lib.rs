//! Talks with a person for as long as they like. The replies stream to whoever follows the run, and between
//! messages it costs nothing, so plane can be stopped or killed at any point.

use plane::{
    FailureKind, Outcome, Result, done,
    model::{self, Message},
    next, report,
};

const GOODBYE: &str = "/bye";
/// Past this many messages, the older half is forgotten.
const MOST_REMEMBERED: usize = 200;

#[plane::data]
#[derive(Default)]
struct Talk {
    /// How many messages were answered.
    turns: u64,
    /// Who answered last, as `PROVIDER/MODEL`.
    answered_by: Option<String>,
    /// The latest messages.
    history: Vec<Message>,
}

/// Chats until it is told `/bye`.
#[plane::node(entry)]
fn chatbot(
    /// An alias, or a model's name.
    #[plane(default = "default")]
    model: String,
    /// How the model is to behave.
    #[plane(default = "You are a helpful assistant. Be brief.")]
    system: String,
    /// The first message, in place of asking for it.
    message: Option<String>,
) -> Result<Outcome<Talk>> {
    let mut talk = Talk::default();
    if let Some(said) = message {
        answer(&model, &system, Message::user(said), &mut talk)?;
    }
    next(turn, (model, system, talk))
}

/// Answers one message, and hands its place on. So resuming never gets slower, however long the talk.
#[plane::node]
fn turn(model: String, system: String, mut talk: Talk) -> Result<Outcome<Talk>> {
    let said = match plane::ask(format!("Your message, or {GOODBYE}")) {
        Err(failure) if failure.kind == FailureKind::Rejected => return done(talk),
        said => said?,
    };
    if said.trim().eq_ignore_ascii_case(GOODBYE) {
        return done(talk);
    }
    if !said.trim().is_empty() {
        answer(&model, &system, Message::user(said), &mut talk)?;
    }
    next(turn, (model, system, talk))
}

fn answer(model: &str, system: &str, said: Message, talk: &mut Talk) -> Result {
    let reply = match model::chat(talk.history.iter().chain([&said])).model(model).system(system).send() {
        // A provider that is down for a while does not end the talk.
        Err(failure) if talk.turns > 0 && matches!(failure.kind, FailureKind::Error | FailureKind::Timeout) => {
            report::warn(failure.context("no reply; say it again"));
            return Ok(());
        }
        reply => reply?,
    };
    if talk.answered_by.replace(reply.author()) != talk.answered_by {
        report::info(format_args!("answered by {}", reply.author()));
    }
    talk.turns += 1;
    talk.history.extend([said, reply.message]);
    if talk.history.len() > MOST_REMEMBERED {
        talk.history.drain(..MOST_REMEMBERED / 2);
    }
    Ok(())
}
