//! `plane export`.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use plane_graph::Failure;
use plane_server::{
    Next,
    export::Export,
    otlp::{Encoding, Spans},
    views::Subject,
    web::ExportPage,
};

use crate::{
    context::{Context, Error, Result, write_json},
    views::{
        phrases::count,
        subject::{RunArg, absolute},
    },
};

/// Write a run and its child runs to one signed file, a web page or OpenTelemetry spans
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// The file to write. A page and spans go to standard output without it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Plane)]
    format: Format,
    /// Sign a run that verifies, although the home's chain of seals does not
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For `plane verify`, `show`, `why`, `graph` and `replay`
    Plane,
    /// A web page that shows the run, and needs no server
    Html,
    /// OTLP as JSON, one request a line
    Otlp,
    /// OTLP as one request in Protocol Buffers
    OtlpProto,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let (run, output) = (self.run.subject()?, self.output.filter(|path| path.as_os_str() != "-"));
        if let Some(output) = &output {
            crate::output::check_place(context, output)?;
            if let Subject::Exported { file, .. } = &run {
                crate::output::check_not_input(output, file)?;
            }
        }
        let encoding = match (self.format, run.clone(), &output) {
            (Format::Html, ..) => {
                let page = context.call(&ExportPage { run }).await?;
                let mut out = create(output.as_deref())?;
                return Ok(out.write_all(page.as_bytes()).and_then(|()| out.flush())?);
            }
            (Format::Otlp, ..) => Encoding::Json,
            (Format::OtlpProto, ..) => Encoding::Protobuf,
            (Format::Plane, Subject::Stored(run), Some(file)) => {
                let export = Export { run, file: absolute(file)?, force: self.force };
                let exported = match crate::remote::is_chosen() {
                    true => crate::remote::download(context, export).await?,
                    false => context.call(&export).await?,
                };
                let (runs, events) = (count(exported.runs.len() as u64, "run"), count(exported.events, "event"));
                let what = format!("wrote {}: {runs}, {events}, {}", file.display(), count(exported.bytes, "byte"));
                return context.print(&exported, || [what, format!("signer  {}", exported.signer)]);
            }
            (Format::Plane, Subject::Stored(_), None) => {
                return Err(Error::Usage(Failure::invalid("an export needs a file").hint("add `-o FILE`")));
            }
            (Format::Plane, Subject::Exported { file, .. }, _) => {
                let failure = Failure::invalid(format!("{} is a file, not a run", file.display()));
                return Err(Error::Usage(failure.hint("write `plane export RUN -o FILE`")));
            }
        };
        let mut answer = context.client.send(&Spans { run, encoding }).await?;
        // Before the file is touched, so that a run that is not found costs nothing.
        let mut next = answer.next().await?;
        let mut out = create(output.as_deref())?;
        while let Next::Item(request) = next {
            match encoding {
                Encoding::Json => write_json(&mut out, &plane_graph::Json(String::from_utf8_lossy(&request).into()))?,
                Encoding::Protobuf => out.write_all(&request)?,
            }
            next = answer.next().await?;
        }
        Ok(out.flush()?)
    }
}

/// Standard output, if there is no path. A new file is private, since it holds what the run read.
fn create(path: Option<&Path>) -> Result<Box<dyn Write>> {
    let Some(path) = path else { return Ok(Box::new(io::stdout())) };
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
        .map_err(|error| Failure::error(format!("cannot write {}: {error}", path.display())))?;
    Ok(Box::new(file))
}
