//! `tracemill demo`: `profile` on made-up traces against the simulated engine, all in this process.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args as _, FromArgMatches};
use tracemill_replay::agentic::Flags;
use tracemill_sim::engine::EngineConfig;
use tracemill_sim::{Config, Counting, Server, Timing};
use tracemill_workload::shrink::{Target, shrink};
use tracemill_workload::synth;
use tracemill_workload::text::{Pool, Tokenizer};

use crate::exit::{Failure, Outcome};
use crate::terminal;

const TRACES: u64 = 48;
/// Real sessions pause for about 10 s between turns, which would leave a short run with few requests.
const SCALE: Target = Target { max_context: 262_144, block_size: None, time_scale: 0.02 };

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Agent sessions at a time
    #[arg(long, default_value_t = 16, value_name = "LANES", value_parser = clap::value_parser!(u32).range(1..))]
    concurrency: u32,
    /// How long to measure
    #[arg(long, default_value_t = 15, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    benchmark_duration: u32,
    /// Where the run's files go
    #[arg(long, alias = "artifact-dir", default_value = "tracemill-demo", value_name = "DIR")]
    output_artifact_dir: PathBuf,
}

pub(crate) fn run(args: &Args) -> Outcome {
    terminal::note("demo: made-up traces against a simulated engine; the figures describe no real hardware");
    let folder = tempfile::tempdir().map_err(Failure::of_run)?;
    let traces = folder.path().join("traces.jsonl");
    write_traces(&traces).map_err(Failure::of_run)?;
    let bytes_per_token = Pool::new(&Tokenizer::builtin()?)?.bytes_per_token();
    let config = Config {
        timing: Timing::Engine(engine()),
        counting: Counting::Estimate { bytes_per_token },
        ..Config::default()
    };
    let server = Server::start(config).map_err(Failure::of_run)?;

    let line = format!(
        "profile --url {} --tokenizer builtin --concurrency {} --benchmark-duration {} --benchmark-grace-period 15 \
         --warmup-requests-per-lane 2 --burst-phase-starts --trace-idle-gap-cap-seconds 2 --stats-interval 5",
        server.url(),
        args.concurrency,
        args.benchmark_duration
    );
    let mut words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
    for (flag, path) in [("--input-file=", &traces), ("--output-artifact-dir=", &args.output_artifact_dir)] {
        words.push([flag.as_ref(), path.as_os_str()].into_iter().collect());
    }
    let matches = Flags::augment_args(clap::Command::new("profile")).try_get_matches_from(words)?;
    super::profile::replay(&Flags::from_arg_matches(&matches)?, &|_| None)
}

/// Several times as fast as real engines, for the same reason as [`SCALE`].
fn engine() -> EngineConfig {
    EngineConfig {
        cache_tokens: 8_000_000,
        prefill_tokens_per_second: 1e6,
        step: Duration::from_millis(1),
        decode_per_request: Duration::from_micros(20),
        decode_per_million_tokens: Duration::from_micros(200),
        ..EngineConfig::default()
    }
}

pub(super) fn write_traces(path: &Path) -> anyhow::Result<()> {
    let mut file = std::io::BufWriter::new(fs_err::File::create(path)?);
    for index in 0..TRACES {
        let recording = shrink(synth::recording(0, index), SCALE).map_err(|fault| anyhow::anyhow!("{fault:?}"))?;
        serde_json::to_writer(&mut file, &recording)?;
        writeln!(file)?;
    }
    Ok(file.flush()?)
}
