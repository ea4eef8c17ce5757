//! Scales a recording down for a small model, keeping who shares what with whom and when each request was sent.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::build::{self, Options};
use crate::ids::{Renumbering, Run};
use crate::weka::{self, Entry, Fault, Line, Recording, Writer};
use crate::{BlockIds, Error, Notify, Source, StreamKind, Trace};

/// Absorbs rounding where a product or quotient is meant to be whole.
const ROUNDING: f64 = 1e-9;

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
    let mut written = 0;
    let convert = |recording| shrink(recording, target).map(|shrunk| Line::new(&shrunk));
    weka::read(files, notify, convert, |line, _| {
        writer.add(&line)?;
        written += 1;
        Ok(if Some(written) == max_traces { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    if written == 0 { Err(Error::Corpus("the input holds no trace; check the path".to_owned())) } else { Ok(()) }
}

/// Multiplies all lengths of the trace by one factor that makes it fit. A trace that fits already keeps its lengths.
pub fn shrink(mut recording: Recording, target: Target) -> Result<Recording, Fault> {
    let block_size = target.block_size.unwrap_or(recording.block_size);
    if !(1..=recording.block_size).contains(&block_size) {
        return Err(Fault::whole(format!("--block-size must be from 1 to the trace's own {}", recording.block_size)));
    }
    let trace = streams_of(&recording)?;
    // A prompt can be longer than recorded when its last hash id covers a partial block.
    let peak = trace.turns().map(|turn| turn.prompt_tokens + turn.max_tokens).fold(trace.peak_context, u32::max);
    if peak > target.max_context || block_size != recording.block_size {
        if target.max_context / 4 < block_size {
            let cause =
                format!("--max-context must hold 4 blocks of {block_size} tokens; raise it or lower --block-size");
            return Err(Fault::whole(cause));
        }
        // Rounding up adds less than a block to a prompt, and at most a token to an output.
        let factor = (f64::from(target.max_context - block_size - 1) / f64::from(trace.peak_context)).min(1.0);
        scale_lengths(&mut recording, &trace, factor, block_size)?;
    }
    if target.time_scale != 1.0 {
        scale_times(&mut recording, target.time_scale);
    }
    Ok(recording)
}

fn streams_of(recording: &Recording) -> Result<Trace, Fault> {
    build::build(recording.clone(), &Options::default())?.ok_or_else(|| Fault::whole("the trace has no request"))
}

fn scale_lengths(recording: &mut Recording, trace: &Trace, factor: f64, block_size: u32) -> Result<(), Fault> {
    let old_size = recording.block_size;
    let old_per_new = f64::from(block_size) / factor / f64::from(old_size);
    let scale = |tokens: u32| ((f64::from(tokens) * factor) as u32).max(tokens.min(1));
    let futures = futures(trace);
    let mut merger = Merger { old_per_new, ids: FxHashMap::default() };
    let mut renumbering = Renumbering::default();
    for (source, request) in recording.placed_requests_mut() {
        // This gives the numbers that the built trace has.
        renumbering.apply(&mut request.ids);
        let covered = request.ids.len().min(request.input_tokens / old_size);
        let blocks = (f64::from(covered) / old_per_new - ROUNDING).ceil() as u32;
        request.ids = merger.merge(futures.get(&source).copied().unwrap_or(&request.ids), blocks);
        // What is left of a block is lost in the rounding, but a prompt whose ids are missing keeps its length.
        let filler = request.input_tokens - covered * old_size;
        request.input_tokens = blocks * block_size + if blocks == 0 || filler >= old_size { scale(filler) } else { 0 };
        request.output_tokens = scale(request.output_tokens);
    }
    recording.block_size = block_size;

    // No stream may open with fewer blocks than it declares, and it takes a build to learn which request opens it.
    let declared: Vec<_> = prefixes(recording).map(|(_, parts)| parts.map(std::mem::take)).collect();
    let shrunk = streams_of(recording)?;
    let openings: BTreeMap<Option<u32>, u32> = ((0..).zip(&shrunk.streams))
        .filter(|(number, stream)| stream.scope == *number)
        .filter_map(|(_, stream)| {
            let first = stream.turns.first()?;
            Some(((stream.kind == StreamKind::Subagent).then_some(first.source.outer), first.ids.len()))
        })
        .collect();
    for ((owner, [tools, system]), [old_tools, old_system]) in prefixes(recording).zip(declared) {
        let old_blocks = (old_tools + old_system).div_ceil(old_size);
        let blocks = ((f64::from(old_blocks) / old_per_new + ROUNDING) as u32).max(old_blocks.min(1));
        let total = blocks.min(openings.get(&owner).copied().unwrap_or(0)) * block_size;
        *tools = scale(old_tools).min(total);
        *system = total - *tools;
    }
    Ok(())
}

/// The tool and system tokens of the trace, then those of each subagent with its position.
fn prefixes(recording: &mut Recording) -> impl Iterator<Item = (Option<u32>, [&mut u32; 2])> {
    let of_subagents = (0..).zip(&mut recording.entries).filter_map(|(outer, entry)| match entry {
        Entry::Subagent(subagent) => Some((Some(outer), [&mut subagent.tool_tokens, &mut subagent.system_tokens])),
        Entry::Request(_) => None,
    });
    std::iter::once((None, [&mut recording.tool_tokens, &mut recording.system_tokens])).chain(of_subagents)
}

/// For each request, the longest prompt that its stream grows it into.
///
/// A prompt usually ends inside one of the new, coarser blocks. Completing that block from the stream's own future
/// keeps the prompt a prefix of its next turn without making it one of any other stream, so the chains stay the same.
fn futures(trace: &Trace) -> BTreeMap<Source, &BlockIds> {
    let mut futures = BTreeMap::new();
    for stream in &trace.streams {
        let mut longest: Option<&BlockIds> = None;
        for turn in stream.turns.iter().rev().filter(|turn| !turn.ids.is_empty()) {
            longest = longest.filter(|later| turn.ids.common_prefix(later) == turn.ids.len());
            futures.insert(turn.source, *longest.get_or_insert(&turn.ids));
        }
    }
    futures
}

/// Replaces stretches of old blocks by new ones. Two prompts get the same new id exactly when they agree up to there.
struct Merger {
    old_per_new: f64,
    /// The new id for a predecessor and the old blocks that follow it.
    ids: FxHashMap<(u64, Vec<Run>), u64>,
}

impl Merger {
    fn merge(&mut self, old: &BlockIds, blocks: u32) -> BlockIds {
        let (mut previous, mut from) = (0, 0);
        (1..=blocks)
            .map(|block| {
                let to = ((f64::from(block) * self.old_per_new - ROUNDING).ceil() as u32).min(old.len());
                let fresh = self.ids.len() as u64 + 1;
                previous = *self.ids.entry((previous, old.slice(from..to).collect())).or_insert(fresh);
                from = to;
                previous
            })
            .collect()
    }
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
