use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use serde::Serialize;
use tracemill_store::Store;

use super::flags::Selection;
use crate::exit::Outcome;

#[derive(clap::Args)]
pub(super) struct Args {
    /// [default: json for a file that ends so, else csv]
    #[arg(long)]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file in place of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write evals in place of points
    #[arg(long)]
    evals: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Csv,
    Json,
}

pub(super) fn run(db: &Path, args: Args) -> Outcome {
    let (store, query, output) = (Store::open_read_only(db)?, args.selection.query(), args.output.as_deref());
    if let Some(database) = output.filter(|output| tracemill_store::is_database(output)) {
        return Err(anyhow!("{} is a database; name another file with --output", database.display()).into());
    }
    let is_json = args.json || output.and_then(Path::extension).is_some_and(|end| end.eq_ignore_ascii_case("json"));
    let format = args.format.unwrap_or(if is_json { Format::Json } else { Format::Csv });
    if args.evals {
        export(&store.evals(&query)?, format, output)
    } else {
        export(&store.points(&query)?, format, output)
    }?;
    Ok(ExitCode::SUCCESS)
}

fn export(items: &[impl Serialize], format: Format, output: Option<&Path>) -> io::Result<()> {
    let write = |out: &mut dyn Write| match format {
        Format::Csv => tracemill_store::write_csv(out, items),
        Format::Json => serde_json::to_writer_pretty(&mut *out, items).map_err(Into::into).and_then(|()| writeln!(out)),
    };
    match output {
        Some(path) => tracemill_measure::write_output(path, write),
        None => {
            let mut out = BufWriter::new(io::stdout().lock());
            write(&mut out).and_then(|()| out.flush())
        }
    }
}
