//! `plane serve`.

use plane_server::{Client, Launch, Server, access::ListTokens, http::Listen};

use crate::context::{Context, Result, labelled, program, say};

/// Be the runtime until stopped, and serve its API over HTTP
#[derive(clap::Args)]
pub struct Args {
    /// HOST:PORT, or a port on loopback [default: `server.listen` in config.toml, or 127.0.0.1:7526]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    serverless: super::serverless::Flags,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        if self.serverless.serverless {
            return self.serverless.serve(context, self.listen).await;
        }
        let home = context.client.home();
        let server = Server::open_service(home.clone(), program()?).await?;
        let client = Client::new(home.clone(), program()?, Launch::Never);
        let listening = match client.call(&Listen { address: self.listen }).await {
            Ok(listening) => listening,
            Err(error) => {
                server.hand_over().await;
                return Err(error.into());
            }
        };
        let printed = context.print(&listening, || [format!("listening on {}", listening.url)]);
        if client.call(&ListTokens).await.is_ok_and(|tokens| tokens.is_empty()) {
            say(&labelled("note", "the API needs a token; make one with `plane token create NAME --role ROLE`"));
        }
        server.stopped(crate::give_memory_back).await;
        printed
    }
}
