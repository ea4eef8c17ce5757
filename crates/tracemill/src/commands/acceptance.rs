use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use serde_json::{Map, Value};
use tracemill_catalog::Thinking;
use tracemill_sweep::acceptance::{GoldenFile, Measured, Server, Trial, read_prompts};

use crate::exit::{Failure, Outcome};
use crate::signals::Interrupt;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A server with real speculative decoding and no other load
    #[arg(short, long, default_value = "http://localhost:8000", conflicts_with = "command")]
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
    /// Fields to add to each request, such as the sampling settings
    #[arg(long, value_name = "JSON", value_parser = object, default_value = "{}")]
    extra_body: Map<String, Value>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,

    /// Starts a server for each draft length, with {draft_length}, {draft_tokens} (one more) and {port} filled in
    #[arg(last = true, requires = "draft_length")]
    command: Vec<String>,

    /// The server's draft length; with a command, a list such as 1,2,3
    #[arg(long, value_delimiter = ',', value_name = "LIST", help_heading = "Lengths")]
    #[arg(value_parser = value_parser!(u32).range(1..=1024))]
    draft_length: Vec<u32>,
    /// The modes to measure in, as in on,off
    #[arg(long, value_delimiter = ',', default_value = "on", value_name = "LIST", help_heading = "Lengths")]
    #[arg(value_parser = PossibleValuesParser::new(["on", "off"]).map(mode))]
    thinking: Vec<Thinking>,
    /// The fields that turn thinking on [default: thinking and enable_thinking in chat_template_kwargs]
    #[arg(long, value_name = "JSON", value_parser = object, help_heading = "Lengths")]
    thinking_on_body: Option<Map<String, Value>>,
    /// The fields that turn it off
    #[arg(long, value_name = "JSON", value_parser = object, help_heading = "Lengths")]
    thinking_off_body: Option<Map<String, Value>>,
    /// Set the lengths in this golden file, which keeps its others
    #[arg(short, long, value_name = "FILE", requires = "draft_length", help_heading = "Lengths")]
    output: Option<PathBuf>,
}

fn mode(name: String) -> Thinking {
    if name == "on" { Thinking::On } else { Thinking::Off }
}

fn object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!("expected a JSON object: {error}"))
}

pub(crate) fn run(args: Args) -> Outcome {
    let Args { url, model, api_key, max_tokens, concurrency, extra_body: extra, command, .. } = args;
    if !command.is_empty() {
        Server::check(&command).map_err(|reason| anyhow!(reason))?;
    } else if args.draft_length.len() > 1 {
        return Err(anyhow!("a server has one draft length; for several, give its command after `--`").into());
    }
    let name = model.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_lowercase();
    let golden = args.output.map(|path| GoldenFile { path, model: name });
    golden.as_ref().map(GoldenFile::check).transpose()?;
    let (prompts, others) = read_prompts(&args.prompts, &args.category)?;
    if others > 0 {
        terminal::note(&format!("leaving out {others} prompts that are not of the category `{}`", args.category));
    }
    let switches = [args.thinking_on_body, args.thinking_off_body];
    let trial = Trial { api_key, model, prompts, max_tokens, concurrency, extra, switches };

    let interrupt = Interrupt::listen().map_err(Failure::of_run)?;
    let mut all = Vec::new();
    let mut measure = |draft_length: Option<u32>| -> Result<(), String> {
        let own = draft_length.filter(|_| !command.is_empty());
        let server = own.map(|length| Server::start(&command, length, &interrupt.is_requested)).transpose()?;
        for &thinking in &args.thinking {
            terminal::note(&format!("{}: sending {} prompts", thinking.name(), trial.prompts.len()));
            let url = server.as_ref().map_or(&url, |server| &server.url);
            let measured = trial.measure(url, thinking, draft_length, &interrupt.is_requested)?;
            let length = measured.acceptance_length;
            all.push(measured);
            // At once, so that a later failure loses nothing.
            if let Some((golden, draft_length)) = golden.as_ref().zip(draft_length) {
                golden.set(thinking, draft_length, length).map_err(|error| error.to_string())?;
                terminal::note(&format!("wrote {length:.2} to {}", golden.path.display()));
            }
        }
        Ok(())
    };
    let lengths = args.draft_length.iter().copied().map(Some).chain(args.draft_length.is_empty().then_some(None));
    let errors = lengths.take_while(|_| interrupt.exit_code().is_none()).filter_map(|length| {
        let place = length.map(|length| format!("draft length {length}: ")).unwrap_or_default();
        measure(length).err().map(|reason| format!("error: {place}{reason}"))
    });
    let errors: Vec<String> = errors.collect();
    let printed = match args.json {
        true => terminal::print_json(&all),
        false if all.is_empty() => Ok(()),
        false => terminal::print(&table(&all)),
    };
    errors.iter().for_each(|error| terminal::note(error));
    match interrupt.exit_code() {
        Some(code) => Ok(code),
        None if errors.is_empty() => Ok(printed.map(|()| ExitCode::SUCCESS)?),
        None => Ok(ExitCode::FAILURE),
    }
}

fn table(all: &[Measured]) -> String {
    let header = ["MODE", "DRAFT LENGTH", "ACCEPTANCE LENGTH", "DRAFTS"].map(str::to_owned).to_vec();
    let rows = all.iter().map(|measured| {
        vec![
            measured.mode.to_owned(),
            measured.draft_length.map_or_else(|| "-".to_owned(), |length| length.to_string()),
            format!("{:.2}", measured.acceptance_length),
            measured.drafts.to_string(),
        ]
    });
    terminal::table(&std::iter::once(header).chain(rows).collect::<Vec<_>>(), 1)
}
