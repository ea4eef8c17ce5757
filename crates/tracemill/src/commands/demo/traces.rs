//! Made-up traces, scaled down for runs of a few seconds.

use std::io::Write;
use std::path::Path;

use tracemill_workload::shrink::{Target, shrink};
use tracemill_workload::synth;
use tracemill_workload::weka::{Entry, Recording};

/// Real sessions pause for about 10 s between turns, which would leave a short run with few requests.
const TIME_SCALE: f64 = 0.02;

pub(crate) fn write_for_init(path: &Path) -> anyhow::Result<()> {
    write(path, 48, 262_144, |_| {})
}

/// Ten replays share the machine, so prompts are small. No long answer may outlast a run, and no answer of a token or
/// two decide its percentiles.
pub(super) fn write_for_demo(path: &Path) -> anyhow::Result<()> {
    write(path, 32, 16_384, |recording| {
        for entry in &mut recording.entries {
            let requests = match entry {
                Entry::Request(request) => std::slice::from_mut(request),
                Entry::Subagent(subagent) => &mut subagent.requests,
            };
            requests.iter_mut().for_each(|request| request.output_tokens = request.output_tokens.clamp(32, 64));
        }
    })
}

fn write(path: &Path, traces: u64, max_context: u32, edit: impl Fn(&mut Recording)) -> anyhow::Result<()> {
    let target = Target { max_context, block_size: None, time_scale: TIME_SCALE };
    let mut file = std::io::BufWriter::new(fs_err::File::create(path)?);
    for index in 0..traces {
        let mut recording = shrink(synth::recording(0, index), target).map_err(|fault| anyhow::anyhow!("{fault:?}"))?;
        edit(&mut recording);
        serde_json::to_writer(&mut file, &recording)?;
        writeln!(file)?;
    }
    Ok(file.flush()?)
}
