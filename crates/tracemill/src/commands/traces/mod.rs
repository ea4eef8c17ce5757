//! `tracemill traces`: look at, make and scale down traces.

mod tables;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::value_parser;
use tracemill_workload::build::Options;
use tracemill_workload::corpus::{self, Filter, Location};
use tracemill_workload::hub::Hub;
use tracemill_workload::weka::Writer;
use tracemill_workload::{Error, Notify, Trace, datasets, describe, inspect, shrink, synth};

use crate::exit::{Failure, Outcome};
use crate::terminal::{self, Loading};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Describe a corpus in a few figures
    Inspect(Inspect),
    /// Show the streams and turns that a trace is replayed as
    Streams(Streams),
    /// Make a seeded corpus with the shape of the real one
    Synth(Synth),
    /// Scale traces down for a small model, keeping their sharing and shape
    Shrink(Shrink),
}

#[derive(clap::Args)]
struct Inspect {
    /// Leave out traces whose prompt plus output is ever longer
    #[arg(long, value_name = "TOKENS", value_parser = value_parser!(u32).range(1..))]
    max_context_length: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
struct Streams {
    /// The served models that the trace's own are mapped to, separated by commas
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',', default_value = "model")]
    model: Vec<String>,
    /// Show only the trace with this id
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// Print one JSON object for each trace, with every turn and message
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
struct Synth {
    /// How many traces to make
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    count: u64,
    /// The same seed gives the same traces, whatever their count
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct Shrink {
    /// The longest prompt plus output afterwards. Leave room for the chat template
    #[arg(long, value_name = "TOKENS", value_parser = value_parser!(u32).range(1..))]
    max_context: u32,
    /// Use smaller blocks, which keep finer differences between prompts [default: the trace's own]
    #[arg(long, value_name = "TOKENS", value_parser = value_parser!(u32).range(1..))]
    block_size: Option<u32>,
    /// Multiply all times by this, from 0.0001 to 1
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = time_scale)]
    time_scale: f64,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Traces", group = clap::ArgGroup::new("source").required(true))]
struct Input {
    /// A .json or .jsonl file, plain or compressed, or a folder of them
    #[arg(group = "source")]
    path: Option<PathBuf>,
    /// A published corpus, by its alias
    #[arg(long, group = "source", value_name = "ALIAS", value_parser = repo_of_alias)]
    public_dataset: Option<String>,
    /// A data set on the Hugging Face hub
    #[arg(long, group = "source", value_name = "REPO")]
    hf_weka_dataset: Option<String>,
    /// Take only the first so many traces
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    num_dataset_entries: Option<usize>,
}

#[derive(clap::Args)]
struct Output {
    /// A new .jsonl, .jsonl.gz or .jsonl.zst file, or else a new folder [default: JSONL on stdout]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

fn time_scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|factor| (1e-4..=1.0).contains(factor)).ok_or("give a number from 0.0001 to 1")
}

fn repo_of_alias(alias: &str) -> Result<String, String> {
    let unknown = || format!("use an alias such as {}, or --hf-weka-dataset", datasets::SCENARIO_ALIAS);
    datasets::by_alias(alias).map(|dataset| dataset.repo).ok_or_else(unknown)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Input {
    fn files(&self, notify: Notify) -> Result<Vec<PathBuf>, Error> {
        let location = match self.public_dataset.as_ref().or(self.hf_weka_dataset.as_ref()) {
            Some(repo) => Location::Hub { repo: repo.clone() },
            None => Location::Local(self.path.clone().unwrap_or_default()),
        };
        location.files(&Hub::from_variables(&variable), notify)
    }

    fn load(&self, max_context: Option<u32>) -> Result<Vec<Trace>, Failure> {
        let loading = Loading::new();
        let notify = |notice| loading.show(notice);
        let filter = Filter { max_context, max_traces: self.num_dataset_entries };
        let options =
            Options { detection: tracemill_replay::agentic::chain_detection(&variable)?, ..Options::default() };
        Ok(corpus::load(&self.files(&notify)?, &options, filter, &notify)?)
    }
}

impl Output {
    fn write(&self, fill: impl FnOnce(&mut Writer) -> Result<(), Error>) -> Result<(), Failure> {
        let path = self.output.as_ref().filter(|path| path.as_os_str() != "-");
        let mut writer = match path {
            Some(path) => Writer::create(path)?,
            None if std::io::stdout().is_terminal() => {
                return Err(anyhow!("traces are too long for a terminal; name a file with --output").into());
            }
            None => Writer::to_stream(std::io::stdout()),
        };
        if let Some(staging) = writer.staging_folder() {
            crate::signals::remove_on_signal(staging.to_owned()).map_err(Failure::of_run)?;
        }
        let count = fill(&mut writer).and_then(|()| writer.finish()).map_err(|error| match error {
            Error::Io(error) => Failure::of_run(error),
            other => other.into(),
        })?;
        if let Some(path) = path {
            terminal::note(&format!("wrote {count} trace{} to {}", if count == 1 { "" } else { "s" }, path.display()));
        }
        Ok(())
    }
}

pub(crate) fn run(args: Args) -> Outcome {
    match args.command {
        Command::Inspect(Inspect { input, max_context_length, json }) => {
            let shape = inspect::shape(&input.load(max_context_length)?);
            if json { terminal::print_json(&shape) } else { terminal::print(&tables::shape(&shape)) }?;
        }
        Command::Streams(args) => streams(&args)?,
        Command::Synth(Synth { count, seed, output }) => output.write(|writer| synth::write(seed, count, writer))?,
        Command::Shrink(Shrink { max_context, block_size, time_scale, output, input }) => output.write(|writer| {
            let loading = Loading::new();
            let notify = |notice| loading.show(notice);
            let target = shrink::Target { max_context, block_size, time_scale };
            shrink::write(&input.files(&notify)?, input.num_dataset_entries, target, writer, &notify)
        })?,
    }
    Ok(ExitCode::SUCCESS)
}

fn streams(args: &Streams) -> Result<(), Failure> {
    let mut traces = args.input.load(None)?;
    if let Some(id) = &args.trace {
        let unknown = anyhow!("no trace has the id {id:?}; the first is {:?}", traces[0].id);
        traces = vec![traces.into_iter().find(|trace| trace.id == *id).ok_or(unknown)?];
    }
    if args.json {
        let print = |trace| terminal::print_json(&describe::streams(trace, args.model.len() as u32));
        return Ok(traces.iter().try_for_each(print)?);
    }
    Ok(terminal::print(&tables::streams(&traces, &args.model))?)
}
