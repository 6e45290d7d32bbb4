//! `plane ui`.
//!
//! Invariant: the link that signs a person in is in no process's arguments, which other users can read.
//! The browser is given a file in the home that leads to it.

use std::fs;

use plane_pack::io_failure;
use plane_server::web::OpenPage;

use crate::context::{Context, Result, labelled, say};

/// Open the web page in a browser, signed in
#[derive(clap::Args)]
pub struct Args {
    /// The run to show: its id, the start of one, or `last`
    run: Option<String>,
    /// Only print the link, which works once
    #[arg(long)]
    no_open: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let link = context.call(&OpenPage { run: self.run }).await?;
        context.print(&link, || [link.sign_in.clone()])?;
        if !self.no_open {
            let file = context.client.home().path().join("sign-in.html");
            fs::write(&file, link.forwarder()).map_err(io_failure("write", &file))?;
            let lead = if open::that_detached(&file).is_ok() { "if no browser opens" } else { "no browser was found" };
            say(&labelled("note", &format!("{lead}, open that link within five minutes; it works once")));
        }
        Ok(())
    }
}
