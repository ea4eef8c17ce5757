mod settings;
mod variables;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::Value;
use tracemill_aggregate::Aggregate;

use self::variables::Declared;
use crate::exit::{Failure, Outcome};
use crate::terminal::{self, Loading};

const ABOUT_VARIABLES: &str = "Each flag is also InferenceX's variable of the same name: --ep-size is EP_SIZE. \
    --failed-request-threshold and --required-server-metric-prefix take AIPERF_ in front.";

/// A label, the places where a row may have the figure, and the factor to show it by.
const HEADLINES: [(&str, [&str; 2], f64); 10] = [
    ("GPUs", ["/tracemill/num_gpus"; 2], 1.0),
    ("requests that succeeded (%)", ["/tracemill/success_rate"; 2], 100.0),
    ("tokens/s per GPU", ["/tracemill/per_gpu/tput_per_gpu"; 2], 1.0),
    ("output tokens/s per GPU", ["/tracemill/per_gpu/output_tput_per_gpu"; 2], 1.0),
    ("median time to first token (ms)", ["/request_metrics/latency/ttft/p50", "/median_ttft"], 1000.0),
    ("median tokens/s per user", ["/request_metrics/latency/intvty/p50", "/median_intvty"], 1.0),
    (
        "cache hits (%)",
        ["/tracemill/server_metrics/cache/overall_cache_hit_rate", "/server_metrics/cache/overall_cache_hit_rate"],
        100.0,
    ),
    (
        "peak KV use (%)",
        ["/tracemill/server_metrics/kv_cache/gpu_usage_pct", "/server_metrics/kv_cache/gpu_usage_pct"],
        100.0,
    ),
    ("watts per GPU", ["/avg_power_w"; 2], 1.0),
    ("joules per output token", ["/joules_per_output_token"; 2], 1.0),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    kind: Kind,
    /// Print the row instead of a table
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Kind {
    /// The row of a replay, by tracemill or by the AgentX harness
    #[command(after_help = ABOUT_VARIABLES)]
    Agentic {
        /// The run's folder, in place of --result-dir
        dir: Option<PathBuf>,
        #[command(flatten)]
        given: Declared<settings::Agentic>,
    },
    /// The row of a fixed-length run, by tracemill or by benchmark_serving.py
    #[command(after_help = ABOUT_VARIABLES)]
    Fixed {
        /// The run's result; the row goes beside it, with agg_ before its name
        file: Option<PathBuf>,
        #[command(flatten)]
        given: Declared<settings::Fixed>,
    },
}

pub(crate) fn run(args: Args) -> Outcome {
    let (aggregate, path) = match args.kind {
        Kind::Agentic { dir, given } => {
            let (run, path) = settings::agentic(&given.0, dir)?;
            let loading = Loading::new();
            (tracemill_aggregate::agentic(&run, &|notice| loading.show(notice))?, path)
        }
        Kind::Fixed { file, given } => {
            let (run, path) = settings::fixed(&given.0, file)?;
            (tracemill_aggregate::fixed(&run)?, path)
        }
    };
    report(&aggregate, &path, args.json)
}

fn report(aggregate: &Aggregate, path: &Path, as_json: bool) -> Outcome {
    let unsaved = aggregate.write(path).map_err(Failure::of_run)?;
    aggregate.warnings.iter().chain(&unsaved).for_each(|warning| terminal::warn(&warning.message));
    aggregate.failures.iter().for_each(|failure| terminal::note(&format!("error: {}", failure.message)));
    terminal::note(&format!("wrote {}", path.display()));
    let printed =
        if as_json { terminal::print_json(&aggregate.row) } else { terminal::print(&headlines(&aggregate.row)) };
    // A reader that has gone away must not turn a failed run into a success.
    if !aggregate.failures.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(printed.map(|()| ExitCode::SUCCESS)?)
}

fn headlines(row: &Value) -> String {
    let verdict = &row["tracemill"];
    let marks = [("simulated", true, "simulated"), ("client_bound", true, "client-bound"), ("valid", false, "failed")];
    let marks =
        marks.into_iter().filter(|(key, value, _)| verdict[key] == *value).map(|(.., mark)| format!(" ({mark})"));
    let title = format!(
        "{} at concurrency {}{}",
        row["model"].as_str().unwrap_or_default(),
        row["conc"],
        marks.collect::<String>()
    );
    let figures = HEADLINES.iter().filter_map(|(label, places, factor)| {
        let value = places.iter().find_map(|place| row.pointer(place)?.as_f64())? * factor;
        let decimals = if value.fract() == 0.0 {
            0
        } else if value < 10.0 {
            3
        } else {
            1
        };
        Some(vec![label.to_string(), format!("{value:.decimals$}")])
    });
    format!("{title}\n{}", terminal::table(&figures.collect::<Vec<_>>(), 1))
}
