//! What the engines count of speculative decoding.

use tracemill_scrape::prometheus;

/// A counter is absent until it first counts, and is 0 here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Counters {
    /// Verification steps.
    pub(super) drafts: f64,
    /// Without the target's own token of each step.
    pub(super) accepted_tokens: f64,
    /// SGLang does not count these.
    pub(super) drafted_tokens: f64,
}

impl Counters {
    pub(super) fn of(page: &str) -> Self {
        let samples = prometheus::parse(page).samples;
        let sum = |wanted: &str| -> f64 {
            let is_named = |name: &str| name.trim_end_matches("_total").ends_with(wanted);
            let own = samples.iter().filter(|sample| is_named(sample.name()) && sample.value.is_finite());
            own.fold(0.0, |sum, sample| sum + sample.value)
        };
        if samples.iter().any(|sample| sample.name().starts_with("sglang:")) {
            let drafts = sum("sglang:spec_verify_calls");
            // A request's first token comes from its prefill, and from no verification.
            let verified = sum("sglang:generation_tokens") - sum("sglang:num_requests");
            return Self { drafts, accepted_tokens: verified - drafts, drafted_tokens: 0.0 };
        }
        Self {
            drafts: sum("spec_decode_num_drafts"),
            accepted_tokens: sum("spec_decode_num_accepted_tokens"),
            drafted_tokens: sum("spec_decode_num_draft_tokens"),
        }
    }

    pub(super) fn since(self, before: Self) -> Self {
        Self {
            drafts: self.drafts - before.drafts,
            accepted_tokens: self.accepted_tokens - before.accepted_tokens,
            drafted_tokens: self.drafted_tokens - before.drafted_tokens,
        }
    }

    /// Whether a server with this draft length could have counted so. Drafts may be cut short, but those that average
    /// a whole number were not.
    pub(super) fn fits(self, draft_length: u32) -> bool {
        let (length, mean) = (f64::from(draft_length), self.drafted_tokens / self.drafts);
        let is_shorter = mean > 0.0 && mean.ceil() < length && mean.ceil() - mean < 0.02;
        mean <= length && !is_shorter && self.accepted_tokens <= length * self.drafts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_engine_gives_the_same_counts() {
        let pages = [
            "vllm:spec_decode_num_drafts_total{engine=\"0\"} 60\nvllm:spec_decode_num_drafts_total{engine=\"1\"} 40\n\
             vllm:spec_decode_num_drafts_created 1e9\nvllm:spec_decode_num_accepted_tokens_total 150\n\
             vllm:spec_decode_num_accepted_tokens_per_pos_total{position=\"0\"} 90\n",
            "llamacpp:spec_decode_num_drafts 100\nllamacpp:spec_decode_num_accepted_tokens 150\n",
            "sglang:spec_verify_calls_total 100\nsglang:generation_tokens_total 254\nsglang:num_requests_total 4\n\
             sglang:spec_accept_length 9\n",
        ];
        for page in pages {
            assert_eq!(Counters::of(page), Counters { drafts: 100.0, accepted_tokens: 150.0, drafted_tokens: 0.0 });
        }
    }

    #[test]
    fn another_draft_length_is_noticed() {
        let fitting = |drafted_tokens| {
            let counters = Counters { drafts: 100.0, accepted_tokens: 150.0, drafted_tokens };
            (1..=4).filter(|&length| counters.fits(length)).collect::<Vec<_>>()
        };
        assert_eq!([300.0, 299.0, 240.0, 0.0].map(fitting), [vec![3], vec![3], vec![3, 4], vec![2, 3, 4]]);
    }
}
