//! `plane replay`.

use plane_engine::Replayed;
use plane_graph::Failure;
use plane_server::api::Replay;
use serde_json::json;

use crate::{
    context::{Context, Error, Result, explain, labelled, print_json, say},
    views::{
        phrases::{count, title},
        subject::RunArg,
    },
};

/// Run a run's code again from its record alone, and say whether every call and result is the same
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        report(context, context.call(&Replay(self.run.subject()?)).await?)
    }
}

fn report(context: &Context, Replayed { nodes, calls, differences, outcome }: Replayed) -> Result {
    let same = differences.is_empty();
    let result = outcome.result.as_ref().and_then(|result| result.as_ref().ok());
    let error = outcome.result.as_ref().and_then(|result| result.as_ref().err());
    let size = format!("{} and {}", count(nodes, "node"), count(calls, "call"));
    if context.json {
        let status = outcome.status;
        print_json(&json!({
            "same": same, "nodes": nodes, "calls": calls, "differences": differences,
            "status": status, "result": result, "error": error,
        }))?;
    } else if same {
        say(&format!("replayed {size}: every call and result was the same"));
        error.inspect(|failure| say(&labelled("it failed, as before", &failure.message)));
        result.map(print_json).transpose()?;
    } else {
        for difference in &differences {
            let place = title(difference.node, &difference.name, None);
            say(&explain(
                if difference.lacking { "lacks" } else { "differs" },
                &Failure::error(&difference.what).context(place),
            ));
        }
        let verdict = match differences.iter().all(|difference| difference.lacking) {
            true => "the record lacks what some nodes need; all else was the same",
            false => "the code did not do what the record says",
        };
        say(&format!("replayed {size}: {verdict}"));
    }
    if same { Ok(()) } else { Err(Error::Exit(Error::FAILED)) }
}
