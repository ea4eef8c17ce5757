//! Turns a recording into the streams that are replayed. `docs/traces.md` describes each step.

mod anchors;
mod barriers;
mod chains;
mod layout;
mod names;
mod options;
mod reuse;
mod streams;

pub use options::{Detection, Options};
use streams::{Builder, Placed};

use crate::weka::{Fault, MAX_IDS, Recording};
use crate::{Trace, Trigger};

/// With the limit on streams, this keeps a build to seconds.
const MAX_REQUESTS: usize = 100_000;

/// Builds a trace. Gives `None` when `max_input_tokens` removes every top-level request.
pub fn build(mut recording: Recording, options: &Options) -> Result<Option<Trace>, Fault> {
    check_size(&recording)?;
    let distinct_ids = renumber(&mut recording)?;
    recording.make_times_absolute();

    let mut top: Vec<Placed> = recording.top_level_requests().collect();
    top.retain(|(_, request)| options.max_input_tokens.is_none_or(|max| request.input_tokens <= max));
    if top.is_empty() {
        return Ok(None);
    }

    let mut builder = Builder::new(&recording, options);
    let root = builder.add_streams(&top)?;

    let mut streams = builder.streams;
    let branches = anchors::anchor(builder.units, &root, &mut streams)?;
    reuse::count_hits(&mut streams, distinct_ids);
    let mut trace = Trace {
        id: recording.id.clone(),
        block_size: recording.block_size,
        peak_context: recording.peak_context(options.max_output_tokens),
        timed: !options.ignore_delays,
        streams,
        branches,
    };
    if trace.timed {
        barriers::add(&mut trace.streams)?;
    } else {
        drop_times(&mut trace);
    }
    Ok(Some(trace))
}

fn check_size(recording: &Recording) -> Result<(), Fault> {
    let id = &recording.id;
    if recording.top_level_requests().next().is_none() {
        return Err(Fault::whole(format!("trace {id:?} has no top-level request to replay; remove it")));
    }
    if recording.requests().count().max(recording.entries.len()) > MAX_REQUESTS {
        return Err(Fault::whole(format!("trace {id:?} is past the limit of {MAX_REQUESTS} requests; split it")));
    }
    Ok(())
}

fn renumber(recording: &mut Recording) -> Result<usize, Fault> {
    let distinct = recording.renumber();
    if distinct > u64::from(MAX_IDS) {
        let id = &recording.id;
        return Err(Fault::whole(format!("trace {id:?} is past the limit of {MAX_IDS} hash ids; split it")));
    }
    Ok(distinct as usize)
}

fn drop_times(trace: &mut Trace) {
    for stream in &mut trace.streams {
        stream.anchor.iter_mut().for_each(|anchor| anchor.offset_ms = 0.0);
        stream.turns.iter_mut().for_each(|turn| (turn.start_ms, turn.api_ms, turn.delay_ms) = (0.0, None, 0.0));
    }
    trace.branches.iter_mut().for_each(|branch| (branch.start_ms, branch.trigger) = (0.0, Trigger::Return));
}
