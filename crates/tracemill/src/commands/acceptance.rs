use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::value_parser;
use serde_json::{Map, Value};
use tracemill_catalog::Thinking;
use tracemill_sweep::acceptance::{Cell, Trial, read_prompts};

use crate::exit::{Failure, Outcome};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A vLLM server with real speculative decoding and no other load
    #[arg(short, long, default_value = "http://localhost:8000")]
    url: String,
    /// The model's name on the server
    #[arg(short, long, value_name = "NAME")]
    model: String,
    /// Sent as a bearer token
    #[arg(long, env = "TRACEMILL_API_KEY", hide_env_values = true, allow_hyphen_values = true, value_name = "KEY")]
    api_key: Option<String>,
    /// JSON Lines with a `prompt` or `turns`, such as SPEED-Bench's qualitative split
    #[arg(long, value_name = "FILE")]
    prompts: PathBuf,
    /// Of the prompts that have a category, keep these
    #[arg(long, default_value = "coding", value_name = "NAME")]
    category: String,
    /// The longest answer
    #[arg(long, default_value_t = 4096, value_name = "TOKENS", value_parser = value_parser!(u32).range(1..))]
    max_tokens: u32,
    /// Requests at a time
    #[arg(long, default_value_t = 8, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    concurrency: u32,
    /// Fields to add to each request, such as those that turn thinking on
    #[arg(long, value_name = "JSON", value_parser = object, default_value = "{}")]
    extra_body: Map<String, Value>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,

    /// Set the length in this file, which keeps its other lengths
    #[arg(short, long, value_name = "FILE", requires = "draft_length", help_heading = "Golden file")]
    output: Option<PathBuf>,
    /// The server's num_speculative_tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = "Golden file")]
    draft_length: Option<u32>,
    /// File the length under thinking_off
    #[arg(long, help_heading = "Golden file")]
    thinking_off: bool,
}

fn object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!("expected a JSON object: {error}"))
}

pub(crate) fn run(args: Args) -> Outcome {
    let Args { url, model, api_key, max_tokens, concurrency, extra_body: extra, .. } = args;
    let thinking = if args.thinking_off { Thinking::Off } else { Thinking::On };
    let name = model.rsplit('/').next().unwrap_or_default().to_lowercase();
    let cell = args.output.zip(args.draft_length).map(|(file, draft_length)| Cell {
        file,
        model: name,
        thinking,
        draft_length,
    });
    cell.as_ref().map(Cell::check).transpose()?;
    let prompts = read_prompts(&args.prompts, &args.category)?;
    terminal::note(&format!("sending {} prompts", prompts.len()));
    let trial = Trial { url, api_key, model, prompts, max_tokens, concurrency, extra };
    let measured = trial.measure().map_err(|reason| Failure::of_run(anyhow!(reason)))?;
    let line = format!("acceptance length {:.2}, over {} drafts", measured.acceptance_length, measured.drafts);
    let printed = if args.json { terminal::print_json(&measured) } else { terminal::print(&line) };
    if let Some(cell) = cell {
        cell.write(measured.acceptance_length).map_err(Failure::of_run)?;
        terminal::note(&format!("wrote {}", cell.file.display()));
    }
    Ok(printed.map(|()| ExitCode::SUCCESS)?)
}
