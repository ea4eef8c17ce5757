//! The prompts as the client built them, beside what the server said of them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::record::Request;
use crate::sample::Sample;

/// Sums over successful requests.
#[derive(Default)]
pub(crate) struct PromptTally {
    /// The blocks that the traces mark as reusable, and all blocks.
    pub(crate) hit_blocks: u64,
    pub(crate) total_blocks: u64,
    /// The requests whose usage has a prompt length, that length, and the length that they were built to have.
    pub(crate) reported_requests: u64,
    pub(crate) reported_tokens: u64,
    pub(crate) built_tokens: u64,
    /// The rest is in the server's tokens where it gave a prompt length, and in the client's elsewhere.
    pub(crate) prompt_tokens: u64,
    pub(crate) cacheable_tokens: u64,
    /// Absent until a response reports its hits.
    pub(crate) cached_tokens: Option<u64>,
    /// The part of `cacheable_tokens` in responses that did not report their hits, which means unknown and not 0.
    pub(crate) unreported_tokens: u64,
    pub(crate) plays: FxHashMap<u64, PlayTally>,
}

pub(crate) struct PlayTally {
    pub(crate) trace_id: Arc<str>,
    pub(crate) lane: u32,
    pub(crate) cacheable_tokens: u64,
    pub(crate) lost_tokens: u64,
}

impl PromptTally {
    pub(super) fn add(&mut self, request: &Request, sample: &Sample) {
        self.hit_blocks += u64::from(request.hit_blocks);
        self.total_blocks += u64::from(request.total_blocks);
        let built = u64::from(request.built_tokens);
        let reported = sample.usage.prompt.get().map(u64::from);
        if let Some(reported) = reported {
            self.reported_requests += 1;
            self.reported_tokens += reported;
            self.built_tokens += built;
        }
        let prompt = reported.unwrap_or(built);
        let cacheable = (u64::from(request.cacheable_tokens).min(built) * prompt).checked_div(built).unwrap_or(0);
        self.prompt_tokens += prompt;
        self.cacheable_tokens += cacheable;
        let Some(cached) = sample.usage.cache_read.get().map(u64::from) else {
            self.unreported_tokens += cacheable;
            return;
        };
        *self.cached_tokens.get_or_insert(0) += cached;
        if cacheable > 0 {
            let play = self.plays.entry(request.play).or_insert_with(|| PlayTally {
                trace_id: request.trace_id.clone(),
                lane: request.lane,
                cacheable_tokens: 0,
                lost_tokens: 0,
            });
            play.cacheable_tokens += cacheable;
            play.lost_tokens += cacheable.saturating_sub(cached);
        }
    }
}
