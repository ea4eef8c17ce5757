//! Scales a recording down for a small model, keeping who shares what with whom and when each request was sent.

mod blocks;
mod separate;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use blocks::Merger;

use crate::build::{self, Options};
use crate::weka::{self, Entry, Fault, Line, Recording, Writer};
use crate::{Error, Notice, Notify, Trace};

#[derive(Debug, Clone, Copy)]
pub struct Target {
    /// The largest prompt plus output of any request afterwards.
    pub max_context: u32,
    /// Smaller blocks keep finer differences between prompts. By default a trace keeps its own size.
    pub block_size: Option<u32>,
    /// Multiplies every time and duration.
    pub time_scale: f64,
}

/// Shrinks the traces of some files, or the first `max_traces` of them, and writes them in their order.
pub fn write(
    files: &[PathBuf],
    max_traces: Option<usize>,
    target: Target,
    writer: &mut Writer,
    notify: Notify,
) -> Result<(), Error> {
    let (mut written, mut reshaped) = (0, Vec::new());
    let convert = |recording| {
        let (shrunk, same_streams) = shrink_and_compare(recording, target)?;
        Ok((Line::new(&shrunk), (!same_streams).then_some(shrunk.id)))
    };
    weka::read(files, notify, convert, |(line, reshaped_id)| {
        writer.add(&line)?;
        written += 1;
        reshaped.extend(reshaped_id);
        Ok(if Some(written) == max_traces { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    if let Some(first) = reshaped.first() {
        let message = format!(
            "{} of {written} traces, such as {first:?}, now split into other streams; \
             a larger --max-context or a smaller --block-size keeps more detail",
            reshaped.len()
        );
        notify(Notice::Warning { code: "streams_changed", message });
    }
    Ok(())
}

/// Multiplies all lengths of the trace by one factor that makes it fit. A trace that fits already keeps its lengths.
pub fn shrink(recording: Recording, target: Target) -> Result<Recording, Fault> {
    shrink_and_compare(recording, target).map(|(shrunk, _)| shrunk)
}

/// Also tells whether the result has the streams of the original.
fn shrink_and_compare(mut recording: Recording, target: Target) -> Result<(Recording, bool), Fault> {
    let block_size = target.block_size.unwrap_or(recording.block_size);
    if !(1..=recording.block_size).contains(&block_size) {
        return Err(Fault::whole(format!("--block-size must be from 1 to the trace's own {}", recording.block_size)));
    }
    let trace = streams_of(&recording)?;
    // A prompt can be longer than recorded when its last hash id covers a partial block.
    let peak = trace.turns().map(|turn| turn.prompt_tokens + turn.max_tokens).fold(trace.peak_context, u32::max);
    let keeps_lengths = peak <= target.max_context && block_size == recording.block_size;
    if keeps_lengths && target.time_scale == 1.0 {
        return Ok((recording, true));
    }
    if !keeps_lengths {
        if target.max_context / 4 < block_size {
            let cause =
                format!("--max-context must hold 4 blocks of {block_size} tokens; raise it or lower --block-size");
            return Err(Fault::whole(cause));
        }
        // Rounding up adds less than a block to a prompt, and at most a token to an output.
        let factor = (f64::from(target.max_context - block_size - 1) / f64::from(trace.peak_context)).min(1.0);
        scale_lengths(&mut recording, &trace, factor, block_size);
    }
    if target.time_scale != 1.0 {
        scale_times(&mut recording, target.time_scale);
    }

    // No stream may open with fewer blocks than it declares, and it takes a build to learn which request opens it.
    let declared: Vec<_> = prefixes(&mut recording).map(|(_, parts)| parts.map(std::mem::take)).collect();
    let shrunk = separate::separate(&mut recording, &trace, streams_of)
        .map_err(|fault| Fault { cause: format!("once shrunk, {}", fault.cause), ..fault })?;
    let openings = openings(&shrunk);
    for ((owner, [tools, system]), [declared_tools, declared_system]) in prefixes(&mut recording).zip(declared) {
        let room = openings.get(&owner).map_or(u32::MAX, |blocks| blocks.saturating_mul(block_size));
        *tools = declared_tools.min(room);
        *system = declared_system.min(room - *tools);
    }
    Ok((recording, separate::have_same_streams(&trace, &shrunk)))
}

fn streams_of(recording: &Recording) -> Result<Trace, Fault> {
    build::build(recording.clone(), &Options::default())?.ok_or_else(|| Fault::whole("the trace has no request"))
}

fn scale_lengths(recording: &mut Recording, trace: &Trace, factor: f64, block_size: u32) {
    let old_size = recording.block_size;
    let old_per_new = f64::from(block_size) / factor / f64::from(old_size);
    let scale = |tokens: u32| ((f64::from(tokens) * factor) as u32).max(tokens.min(1));
    let mut merger = Merger::new(trace, old_per_new);
    // This gives the numbers that the built trace has.
    recording.renumber();
    for (source, request) in recording.placed_requests_mut() {
        let covered = request.ids.len().min(request.input_tokens / old_size);
        request.ids = merger.merge(source, &request.ids, covered);
        let blocks = request.ids.len();
        // What is left of a block is lost in the rounding, but a prompt whose ids are missing keeps its length.
        let filler = request.input_tokens - covered * old_size;
        request.input_tokens = blocks * block_size + if blocks == 0 || filler >= old_size { scale(filler) } else { 0 };
        request.output_tokens = scale(request.output_tokens);
    }
    for (_, [tools, system]) in prefixes(recording) {
        let old_blocks = (*tools + *system).div_ceil(old_size);
        let total = merger.blocks_within(old_blocks).max(old_blocks.min(1)) * block_size;
        *tools = scale(*tools).min(total);
        *system = total - *tools;
    }
    recording.block_size = block_size;
}

/// The blocks of the first request of the root, and of each subagent by its position.
fn openings(trace: &Trace) -> BTreeMap<Option<u32>, u32> {
    let heads = (0..).zip(&trace.streams).filter(|(number, stream)| stream.scope == *number);
    let firsts = heads.filter_map(|(_, stream)| stream.turns.first());
    firsts.map(|first| (first.source.inner.map(|_| first.source.outer), first.ids.len())).collect()
}

/// The tool and system tokens of the trace, then those of each subagent with its position.
fn prefixes(recording: &mut Recording) -> impl Iterator<Item = (Option<u32>, [&mut u32; 2])> {
    let of_subagents = (0..).zip(&mut recording.entries).filter_map(|(outer, entry)| match entry {
        Entry::Subagent(subagent) => Some((Some(outer), [&mut subagent.tool_tokens, &mut subagent.system_tokens])),
        Entry::Request(_) => None,
    });
    std::iter::once((None, [&mut recording.tool_tokens, &mut recording.system_tokens])).chain(of_subagents)
}

fn scale_times(recording: &mut Recording, factor: f64) {
    recording.make_times_absolute();
    for request in recording.requests_mut() {
        request.start *= factor;
        request.api_time.iter_mut().chain(&mut request.think_time).for_each(|seconds| *seconds *= factor);
    }
    for entry in &mut recording.entries {
        if let Entry::Subagent(subagent) = entry {
            subagent.start *= factor;
            // Rounded down, so that the turn which waited for the subagent still does.
            subagent.duration_ms.iter_mut().for_each(|duration| *duration = (*duration as f64 * factor) as i64);
        }
    }
}
