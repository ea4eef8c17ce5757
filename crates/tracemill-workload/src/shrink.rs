//! Scales a recording down for a small model, keeping who shares what with whom and when each request was sent.

use std::collections::HashMap;

use crate::BlockIds;
use crate::ids::{Renumbering, Run};
use crate::weka::{Entry, Fault, Recording};

#[derive(Debug, Clone, Copy)]
pub struct Target {
    /// The largest prompt plus output of any request afterwards.
    pub max_context: u32,
    /// Smaller blocks keep finer differences between prompts. By default a trace keeps its own size.
    pub block_size: Option<u32>,
    /// Multiplies every time and duration.
    pub time_scale: f64,
}

/// Divides all lengths of the trace by one factor, the smallest that makes it fit.
pub fn shrink(mut recording: Recording, target: Target) -> Result<Recording, Fault> {
    let block_size = target.block_size.unwrap_or(recording.block_size);
    if block_size > recording.block_size {
        return Err(Fault::whole(format!("--block-size is above the trace's own {}; lower it", recording.block_size)));
    }
    if recording.peak_context(None) > target.max_context || block_size != recording.block_size {
        if target.max_context / 4 < block_size {
            let cause =
                format!("--max-context must hold 4 blocks of {block_size} tokens; raise it or lower --block-size");
            return Err(Fault::whole(cause));
        }
        scale_lengths(&mut recording, target.max_context, block_size);
    }
    if target.time_scale != 1.0 {
        scale_times(&mut recording, target.time_scale);
    }
    Ok(recording)
}

fn scale_lengths(recording: &mut Recording, max_context: u32, block_size: u32) {
    let old_size = recording.block_size;
    let factor = (f64::from(max_context) / f64::from(recording.peak_context(None).max(1))).min(1.0);
    let scale = |tokens: u32| (f64::from(tokens) * factor) as u32;
    let mut merger = Merger { old_per_new: f64::from(block_size) / factor / f64::from(old_size), ids: HashMap::new() };
    let mut renumbering = Renumbering::default();
    for request in recording.requests_mut() {
        renumbering.apply(&mut request.ids);
        let covered = request.ids.len().min(request.input_tokens / old_size);
        // A request keeps at least one id, because without any it could not be told from the main conversation.
        let blocks = (scale(covered * old_size) / block_size).max(covered.min(1));
        request.ids = merger.merge(&request.ids.prefix(covered), blocks);
        request.input_tokens = scale(request.input_tokens).max(blocks * block_size).clamp(1, max_context - 1);
        if request.ids.len() * block_size > request.input_tokens {
            request.ids = request.ids.prefix(request.input_tokens / block_size);
        }
        let output = scale(request.output_tokens).max(request.output_tokens.min(1));
        request.output_tokens = output.min(max_context - request.input_tokens);
    }

    // The prefix is rounded down, since no stream may open with fewer blocks than it declares.
    let scale_prefix = |tool_tokens: &mut u32, system_tokens: &mut u32| {
        let whole_blocks = (*tool_tokens + *system_tokens) / old_size * old_size;
        let total = scale(whole_blocks) / block_size * block_size;
        *tool_tokens = scale(*tool_tokens).min(total);
        *system_tokens = total - *tool_tokens;
    };
    scale_prefix(&mut recording.tool_tokens, &mut recording.system_tokens);
    for entry in &mut recording.entries {
        if let Entry::Subagent(subagent) = entry {
            scale_prefix(&mut subagent.tool_tokens, &mut subagent.system_tokens);
        }
    }
    recording.block_size = block_size;
}

/// Replaces stretches of old blocks by new ones. Two prompts get the same new id exactly when they agree up to there.
struct Merger {
    old_per_new: f64,
    /// The new id for a predecessor and the old blocks that follow it.
    ids: HashMap<(u64, Vec<Run>), u64>,
}

impl Merger {
    fn merge(&mut self, old: &BlockIds, blocks: u32) -> BlockIds {
        let (mut previous, mut from) = (0, 0);
        (1..=blocks)
            .map(|block| {
                let to = ((f64::from(block) * self.old_per_new - 1e-9).ceil() as u32).min(old.len());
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
