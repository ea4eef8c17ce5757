//! Times each step between a corpus on disk and its first prompt.
//!
//! `cargo run --release -p tracemill-workload --example startup -- TRACES [TOKENIZER]`

use std::time::Instant;

use tracemill_workload::build::Options;
use tracemill_workload::corpus::{self, Filter};
use tracemill_workload::hub::Hub;
use tracemill_workload::text::{BUILTIN, Pool, Prompts, Tokenizer};
use tracemill_workload::weka;

/// The CPU time of all threads so far. Only Linux tells.
fn cpu_seconds() -> f64 {
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
    stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e9
}

fn timed<T>(step: &str, work: impl FnOnce() -> T) -> T {
    let (start, cpu_before) = (Instant::now(), cpu_seconds());
    let result = work();
    eprintln!("{step:<10} {:6.3} s, {:6.3} s of CPU", start.elapsed().as_secs_f64(), cpu_seconds() - cpu_before);
    result
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let files = weka::trace_files(arguments.next().ok_or("name a trace file or folder")?.as_ref())?;
    let tokenizer = arguments.next().unwrap_or(BUILTIN.to_owned());
    let hub = Hub::from_variables(&|name| std::env::var(name).ok());

    let traces = timed("traces", || corpus::load(&files, &Options::default(), Filter::default(), &drop))?;
    let tokenizer = timed("tokenizer", || Tokenizer::load(&tokenizer, "main", &hub, &drop))?;
    let pool = timed("pool", || Pool::new(&tokenizer))?;
    let (corpus_digest, tokenizer_digest) = timed("digests", || (corpus::digest(&traces), tokenizer.digest()));
    timed("placement", || Prompts::new(traces.into(), pool, 0));
    eprintln!("corpus {corpus_digest}, tokenizer {tokenizer_digest}");
    Ok(())
}
