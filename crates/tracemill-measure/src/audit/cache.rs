//! The prefix-cache hits that were possible, beside those that the server reported.

use std::cmp::Reverse;

use serde::Serialize;

use crate::run::Warning;
use crate::tally::PromptTally;

const PLAYS_LISTED: usize = 10;
/// Rounding to cache blocks costs under 1% of a real prompt. A tenth of all prompt tokens is a real loss.
const NOTABLE_SHARE: f64 = 0.10;

/// Over the successful requests. What the server did not report is absent.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct CacheAudit {
    pub prompt_tokens: u64,
    pub possible_tokens: u64,
    pub reported_tokens: Option<u64>,
    /// Summed over requests, so that a surplus in one does not hide a loss in another.
    pub lost_tokens: Option<u64>,
    /// Hits that were possible in responses that did not say whether they had them.
    pub unreported_tokens: u64,
    pub possible_percent: Option<f64>,
    pub reported_percent: Option<f64>,
    pub worst_plays: Vec<PlayLoss>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PlayLoss {
    pub play: u64,
    pub lane: u32,
    pub trace_id: String,
    pub possible_tokens: u64,
    pub lost_tokens: u64,
}

impl CacheAudit {
    pub(crate) fn of(prompts: &PromptTally) -> Self {
        let all = prompts.prompt_tokens;
        let percent = |tokens: u64| (all > 0).then(|| 100.0 * tokens as f64 / all as f64);
        let is_reported = prompts.cached_tokens.is_some();
        let mut losers: Vec<_> = prompts.plays.iter().filter(|(_, play)| play.lost_tokens > 0).collect();
        losers.sort_unstable_by_key(|&(&number, play)| (Reverse(play.lost_tokens), number));
        let worst_plays = losers.iter().take(PLAYS_LISTED).map(|&(&number, play)| PlayLoss {
            play: number,
            lane: play.lane,
            trace_id: play.trace_id.to_string(),
            possible_tokens: play.cacheable_tokens,
            lost_tokens: play.lost_tokens,
        });
        Self {
            prompt_tokens: all,
            possible_tokens: prompts.cacheable_tokens,
            reported_tokens: prompts.cached_tokens,
            lost_tokens: is_reported.then(|| losers.iter().map(|(_, play)| play.lost_tokens).sum()),
            unreported_tokens: prompts.unreported_tokens,
            possible_percent: percent(prompts.cacheable_tokens),
            reported_percent: prompts.cached_tokens.and_then(percent),
            worst_plays: worst_plays.collect(),
        }
    }

    pub(crate) fn warning(&self) -> Option<Warning> {
        let is_notable = |tokens: u64| tokens as f64 > self.prompt_tokens as f64 * NOTABLE_SHARE;
        let (possible, reported) = (self.possible_percent?, self.reported_percent.unwrap_or(0.0));
        let hits =
            format!("the server reported {reported:.1}% of prompt tokens cached, where {possible:.1}% were possible");
        let (code, message) = if is_notable(self.lost_tokens.unwrap_or(0)) {
            let advice = "check that prefix caching is on and has room, and that a session stays on one worker";
            ("cache_hits_lost", format!("{hits}; {advice}"))
        } else if is_notable(self.unreported_tokens) {
            let which = if self.reported_tokens.is_some() { "some responses do" } else { "the server does" };
            let advice = "start vLLM with --enable-prompt-tokens-details, or SGLang with --enable-cache-report";
            ("cache_not_reported", format!("{which} not report cached tokens, so their hits are unknown; {advice}"))
        } else if is_notable(self.reported_tokens?.saturating_sub(self.possible_tokens)) {
            let advice = "it may still hold an earlier run's prompts, so restart it, or turn on --cache-bust";
            ("cache_was_warm", format!("{hits}; {advice}"))
        } else {
            return None;
        };
        Some(Warning::new(code, message))
    }
}
