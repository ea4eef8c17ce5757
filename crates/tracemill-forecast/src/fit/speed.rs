//! The settings that a fit can estimate. Each is a cost in seconds for one unit of work.

use std::time::Duration;

use crate::Deployment;

/// The most that a flag takes.
const DAY_MS: f64 = 86_400_000.0;
/// What a cost of 0 is written as.
const MAX_RATE: f64 = 1e9;

/// Of two that a run cannot tell apart, the earlier one is estimated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Speed {
    Step,
    Prefill,
    Decode,
    Request,
    Context,
    Attention,
    Tokenize,
}

use Speed::{Attention, Context, Decode, Prefill, Request, Step, Tokenize};

/// A number for each speed, in the order of [`Speed::ALL`].
pub(super) type PerSpeed = [f64; Speed::ALL.len()];

impl Speed {
    pub(super) const ALL: [Self; 7] = [Step, Prefill, Decode, Request, Context, Attention, Tokenize];

    pub(super) fn flag(self) -> &'static str {
        match self {
            Step => "step-ms",
            Prefill => "prefill-rate",
            Decode => "decode-ms",
            Request => "request-ms",
            Context => "context-ms",
            Attention => "attention-ms",
            Tokenize => "tokenize-ms",
        }
    }

    /// Whether it passes before the engine, and so holds up no other request.
    pub(super) fn is_delay(self) -> bool {
        matches!(self, Request | Tokenize)
    }

    /// Why a run may say nothing about it.
    pub(super) fn obstacle(self) -> &'static str {
        match self {
            Step => "too few responses have more than one token",
            Prefill => "the lengths of the prefills vary too little",
            Decode => "the size of the batch varies too little",
            Request => "too few requests found no prefill ahead of them",
            Context | Attention | Tokenize => "the lengths of the prompts vary too little",
        }
    }

    /// The units of work that its flag is stated for.
    fn units(self) -> f64 {
        match self {
            Context | Tokenize => 1e6,
            Attention => 1e9,
            Step | Prefill | Decode | Request => 1.0,
        }
    }

    /// Its flag's value for a cost, to four digits so that the flags as printed repeat the forecast.
    pub(super) fn value(self, cost: f64) -> f64 {
        let value = match self {
            Prefill => cost.recip().clamp(1.0, MAX_RATE),
            // A `Duration` holds whole nanoseconds.
            _ => (cost * self.units() * 1e9).round().min(DAY_MS * 1e6) / 1e6,
        };
        format!("{value:.3e}").parse().unwrap_or(value)
    }

    pub(super) fn cost(self, deployment: &Deployment) -> f64 {
        let value = deployment.settings()[self.flag()].as_f64().unwrap_or_default();
        if self == Prefill { value.recip() } else { value / 1e3 / self.units() }
    }

    pub(super) fn set(self, deployment: &mut Deployment, cost: f64) {
        let (engine, value) = (&mut deployment.engine, self.value(cost));
        let time = match self {
            Prefill => return engine.prefill_tokens_per_second = value,
            Step => &mut engine.step,
            Decode => &mut engine.decode_per_request,
            Context => &mut engine.decode_per_million_tokens,
            Attention => &mut engine.attention_per_billion_pairs,
            Request => &mut deployment.delay_per_request,
            Tokenize => &mut deployment.delay_per_million_tokens,
        };
        *time = Duration::from_secs_f64(value / 1e3);
    }
}
