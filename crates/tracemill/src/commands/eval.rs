use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::value_parser;
use serde_json::json;
use tracemill_sweep::eval::{self, Exam, Run, Score};

use crate::exit::{Failure, Outcome};
use crate::signals::Interrupt;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if a score is below its threshold, or if there is none.")]
pub(crate) struct Args {
    /// The server
    #[arg(short, long, default_value = "http://localhost:8000")]
    url: String,
    /// The model's name on the server
    #[arg(short, long, value_name = "NAME")]
    model: String,
    /// Sent as a bearer token
    #[arg(long, env = "TRACEMILL_API_KEY", hide_env_values = true, allow_hyphen_values = true, value_name = "KEY")]
    api_key: Option<String>,
    /// gsm8k, gpqa, swebench, another task of lm-eval, or a task file
    #[arg(long, default_value = eval::TASK)]
    task: String,
    /// Requests, or agents, at a time
    #[arg(long, default_value_t = 16, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    concurrency: u32,
    /// The server's context length
    #[arg(long, default_value_t = eval::CONTEXT_TOKENS, value_name = "TOKENS", value_parser = value_parser!(u32).range(2..))]
    max_model_len: u32,
    /// Ask only the first N questions
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// The lowest score that passes [default: InferenceX's, for the task and --model-prefix]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    threshold: Option<f64>,
    /// A new folder for the results [default: evals/TIME]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The tool's executable [default: lm_eval, or mini-extra for SWE-bench]
    #[arg(long, value_name = "PATH")]
    program: Option<String>,
    /// Print the scores as JSON
    #[arg(long)]
    json: bool,
    /// More arguments for the tool
    #[arg(last = true, value_name = "ARGS")]
    args: Vec<String>,

    /// The Python that has the harness [default: python3]
    #[arg(long, value_name = "PATH", help_heading = "SWE-bench")]
    python: Option<String>,
    /// One more argument for the harness, such as --modal=true; may be repeated
    #[arg(long, allow_hyphen_values = true, value_name = "ARG", help_heading = "SWE-bench")]
    scoring_arg: Vec<String>,

    /// The model's short name, such as dsr1
    #[arg(long, default_value = "unknown", value_name = "NAME", help_heading = "Labels for the store")]
    model_prefix: String,
    /// Such as b200
    #[arg(long, default_value = "unknown", help_heading = "Labels for the store")]
    hardware: String,
    /// Such as vllm
    #[arg(long, default_value = "unknown", help_heading = "Labels for the store")]
    framework: String,
    /// Such as fp8
    #[arg(long, default_value = "unknown", help_heading = "Labels for the store")]
    precision: String,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("give a share from 0 to 1")
}

pub(crate) fn run(args: Args) -> Outcome {
    let folder =
        args.output.unwrap_or_else(|| jiff::Timestamp::now().strftime("evals/%Y%m%d-%H%M%S").to_string().into());
    let meta = [
        ("model", json!(args.model)),
        ("infmax_model_prefix", json!(args.model_prefix)),
        ("hw", json!(args.hardware)),
        ("framework", json!(args.framework)),
        ("precision", json!(args.precision)),
        ("conc", json!(args.concurrency)),
    ];
    let run = Run {
        exam: Exam {
            program: args.program,
            model: args.model,
            task: args.task,
            concurrency: args.concurrency,
            context_tokens: args.max_model_len,
            limit: args.limit,
            args: args.args,
            python: args.python,
            scoring_args: args.scoring_arg,
        },
        url: args.url,
        api_key: args.api_key,
        folder: folder.clone(),
        meta: meta.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        threshold: args.threshold,
    };
    let of_run = |failure: tracemill_sweep::Failure| Failure::of_run(anyhow!(failure.reason));
    let interrupt = Interrupt::listen().map_err(Failure::of_run)?;
    let scores = run.scores(&interrupt.is_requested)?;
    if let Some(code) = interrupt.exit_code() {
        return Ok(code);
    }
    let scores = scores.map_err(of_run)?;
    terminal::note(&format!("the results are in {}", folder.display()));
    let printed = if args.json { terminal::print_json(&scores) } else { terminal::print(&table(&scores)) };
    eval::gate(&scores).map_err(of_run)?;
    Ok(printed.map(|()| ExitCode::SUCCESS)?)
}

fn table(scores: &[Score]) -> String {
    let header = ["TASK", "METRIC", "VERDICT", "SCORE", "ERROR", "THRESHOLD"].map(str::to_owned).to_vec();
    let rows = scores.iter().map(|score| {
        vec![
            score.task.clone(),
            score.name.clone(),
            if score.passed { "passed" } else { "failed" }.to_owned(),
            format!("{:.4}", score.value),
            score.standard_error.map_or_else(|| "-".to_owned(), |error| format!("{error:.4}")),
            score.threshold.to_string(),
        ]
    });
    terminal::table(&std::iter::once(header).chain(rows).collect::<Vec<_>>(), 3)
}
