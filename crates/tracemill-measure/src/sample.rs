//! What stays in memory of each request, from which all of its metrics follow.

use crate::record::{Ending, Exchange, Request};

/// An optional integer that is no larger than the integer. The greatest value stands for none.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Maybe<T>(T);

macro_rules! maybe {
    ($($type:ty)+) => {$(
        impl From<Option<$type>> for Maybe<$type> {
            fn from(value: Option<$type>) -> Self {
                Self(value.unwrap_or(<$type>::MAX))
            }
        }

        impl Maybe<$type> {
            pub(crate) fn get(self) -> Option<$type> {
                (self.0 != <$type>::MAX).then_some(self.0)
            }
        }
    )+};
}
maybe!(u32 u64);

impl Maybe<u32> {
    pub(crate) fn float(self) -> Option<f64> {
        self.get().map(f64::from)
    }
}

/// A request that succeeded or failed. Apart from `start_ns`, the times are durations.
#[derive(Debug, Clone)]
pub(crate) struct Sample {
    pub(crate) start_ns: u64,
    pub(crate) lateness_ns: u64,
    /// From the start to the last event, the last chunk and the end of the body.
    pub(crate) span_ns: u64,
    pub(crate) latency_ns: u64,
    pub(crate) body_ns: u64,
    /// Absent for a failure, and for a response that was not streamed.
    pub(crate) first_token_ns: Maybe<u64>,
    pub(crate) first_output_ns: Maybe<u64>,
    pub(crate) first_gap_ns: Maybe<u64>,
    pub(crate) connecting_ns: u64,
    pub(crate) sending_ns: Maybe<u64>,
    pub(crate) waiting_ns: Maybe<u64>,
    pub(crate) receiving_ns: Maybe<u64>,
    /// The lengths that the metrics use: the client's if it counted, or else the server's.
    pub(crate) input_tokens: Maybe<u32>,
    pub(crate) output_tokens: Maybe<u32>,
    pub(crate) reasoning_tokens: Maybe<u32>,
    pub(crate) max_tokens: Maybe<u32>,
    pub(crate) usage: ReportedTokens,
    pub(crate) sent_bytes: u32,
    pub(crate) received_bytes: u32,
    pub(crate) writes: u32,
    pub(crate) reads: u32,
    pub(crate) chunks: u32,
    pub(crate) lane: u32,
    pub(crate) play: u32,
    pub(crate) succeeded: bool,
    pub(crate) reused_connection: bool,
    pub(crate) counted_by_client: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct ReportedTokens {
    pub(crate) prompt: Maybe<u32>,
    pub(crate) completion: Maybe<u32>,
    pub(crate) total: Maybe<u32>,
    pub(crate) reasoning: Maybe<u32>,
    pub(crate) cache_read: Maybe<u32>,
    pub(crate) cache_write: Maybe<u32>,
    pub(crate) cache_miss: Maybe<u32>,
}

// A sample is most of what a request costs in memory.
const _: () = assert!(size_of::<Sample>() <= 176);

impl Sample {
    pub(crate) fn new(request: &Request, exchange: &Exchange, is_streamed: bool) -> Self {
        let succeeded = exchange.ending == Ending::Succeeded;
        let since_start = |at_ns: u64| at_ns.saturating_sub(exchange.start_ns);
        let between = |from: Option<u64>, to: Option<u64>| Some(to?.saturating_sub(from?));
        let streamed = |at_ns: Option<u64>| at_ns.filter(|_| succeeded && is_streamed);
        let chunk = |index: usize| streamed(exchange.chunks_ns.get(index).copied());
        let last_chunk_ns = exchange.chunks_ns.last().copied().unwrap_or(exchange.end_ns);
        // The kernel can stamp the answer before the client has noted the end of its last write.
        let upload_end_ns = exchange.upload_end_ns.map(|at_ns| at_ns.min(exchange.first_body_ns.unwrap_or(at_ns)));
        let usage = exchange.usage.unwrap_or_default();
        let (input_tokens, output_tokens, reasoning_tokens) = match exchange.client_counts {
            Some(counts) => {
                let reasoning = Some(counts.reasoning).filter(|&tokens| tokens > 0);
                (Some(counts.prompt), Some(counts.output.saturating_add(counts.reasoning)), reasoning)
            }
            None => (usage.prompt, usage.completion.max(usage.reasoning), usage.reasoning),
        };
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        Self {
            start_ns: exchange.start_ns,
            lateness_ns: exchange.start_ns.saturating_sub(request.issued_ns),
            span_ns: since_start(request_end_ns(exchange)),
            latency_ns: since_start(last_chunk_ns),
            body_ns: since_start(exchange.end_ns.max(last_chunk_ns)),
            first_token_ns: chunk(0).map(|at_ns| since_start(at_ns.min(last_chunk_ns))).into(),
            first_output_ns: streamed(exchange.first_output_ns).map(since_start).into(),
            first_gap_ns: between(chunk(0), chunk(1)).into(),
            connecting_ns: exchange.connecting_ns,
            sending_ns: between(exchange.upload_start_ns, upload_end_ns).into(),
            waiting_ns: between(upload_end_ns, exchange.first_body_ns).into(),
            receiving_ns: between(exchange.first_body_ns, Some(exchange.end_ns)).into(),
            input_tokens: input_tokens.into(),
            output_tokens: output_tokens.into(),
            reasoning_tokens: reasoning_tokens.into(),
            max_tokens: request.max_tokens.into(),
            usage: ReportedTokens {
                prompt: usage.prompt.into(),
                completion: usage.completion.into(),
                total: usage.total.into(),
                reasoning: usage.reasoning.into(),
                cache_read: usage.cache_read.into(),
                cache_write: usage.cache_write.into(),
                cache_miss: usage.cache_miss.into(),
            },
            sent_bytes: narrow(exchange.sent_bytes),
            received_bytes: narrow(exchange.received_bytes),
            writes: exchange.writes,
            reads: exchange.reads,
            chunks: narrow(exchange.chunks_ns.len() as u64),
            lane: request.lane,
            play: narrow(request.play),
            succeeded,
            reused_connection: exchange.reused_connection,
            counted_by_client: exchange.client_counts.is_some(),
        }
    }

    pub(crate) fn end_ns(&self) -> u64 {
        self.start_ns + self.span_ns
    }

    pub(crate) fn first_token_at_ns(&self) -> Option<u64> {
        Some(self.start_ns + self.first_token_ns.get()?)
    }

    /// From the first chunk to the last.
    pub(crate) fn decode_ms(&self) -> Option<f64> {
        Some(milliseconds(self.latency_ns - self.first_token_ns.get()?))
    }

    /// From the first chunk to the end of the body.
    pub(crate) fn full_decode_ms(&self) -> Option<f64> {
        Some(milliseconds(self.body_ns - self.first_token_ns.get()?))
    }

    pub(crate) fn first_token_ms(&self) -> Option<f64> {
        self.first_token_ns.get().map(milliseconds)
    }

    pub(crate) fn latency_ms(&self) -> Option<f64> {
        self.succeeded.then(|| milliseconds(self.latency_ns))
    }

    pub(crate) fn inter_token_ms(&self) -> Option<f64> {
        Some(self.decode_ms()? / self.tokens_after_first()?)
    }

    pub(crate) fn full_inter_token_ms(&self) -> Option<f64> {
        Some(self.full_decode_ms()? / self.tokens_after_first()?)
    }

    pub(crate) fn tokens_after_first(&self) -> Option<f64> {
        self.output_tokens.float().map(|tokens| tokens - 1.0).filter(|&tokens| tokens > 0.0)
    }

    /// The output's length less its limit, and the limit.
    pub(crate) fn output_excess(&self) -> Option<(f64, f64)> {
        let limit = self.max_tokens.float().filter(|&limit| limit > 0.0)?;
        Some((self.output_tokens.float()? - limit, limit))
    }

    /// Whether the output misses its limit by more than 5% or by more than 50 tokens.
    pub(crate) fn misses_output_limit(&self) -> Option<bool> {
        self.output_excess().map(|(excess, limit)| excess.abs() > (limit * 0.05).min(50.0))
    }
}

/// The last event. Upstream ends a request with an error status at its start, and results must compare.
fn request_end_ns(exchange: &Exchange) -> u64 {
    let has_error_status = matches!(&exchange.ending, Ending::Failed(error) if error.code.is_some());
    let without_events = if has_error_status { exchange.start_ns } else { exchange.end_ns };
    exchange.last_event_ns.unwrap_or(without_events).max(exchange.chunks_ns.last().copied().unwrap_or(0))
}

pub(crate) fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

pub(crate) fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}
