//! Prints an answer that comes in parts, as it comes.

use std::io::{self, Write};

use plane_server::{Next, api::Request};

use super::text::safe;
use crate::context::{Context, Result, write_json};

/// With `--json` each item is a line of JSON, and otherwise the lines that `text` gives.
pub async fn print_items<R: Request, L: IntoIterator<Item = String>>(
    context: &Context,
    request: &R,
    mut text: impl FnMut(&R::Item) -> L,
) -> Result<R::Reply> {
    let mut answer = context.client.send(request).await?;
    let mut out = io::BufWriter::new(io::stdout());
    loop {
        match answer.next().await? {
            Next::Item(item) if context.json => write_json(&mut out, &item)?,
            Next::Item(item) => text(&item).into_iter().try_for_each(|line| writeln!(out, "{}", safe(&line)))?,
            Next::Reply(reply) => return Ok(out.flush().map(|()| reply)?),
        }
    }
}
