//! Which requests go wrong, and how. The choice depends only on the seed and on a request's place in arrival order.

use std::str::FromStr;

use serde::{Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The kinds from `Reset` on strike after half of the output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// HTTP 500.
    ServerError,
    /// HTTP 429.
    RateLimit,
    /// HTTP 400 with the text of a context overflow.
    Overflow,
    /// The connection closes before any byte of a response.
    Hangup,
    /// HTTP 200 with no output.
    Empty,
    /// A TCP reset.
    Reset,
    /// The connection closes in the middle of the HTTP body.
    Disconnect,
    /// Silence until the client leaves.
    Stall,
    /// An error object in the stream.
    StreamError,
    /// The HTTP body ends properly, but with no finish reason, usage or `[DONE]`.
    Truncate,
    /// An event that is not JSON, and then a normal end.
    Malformed,
    /// `finish_reason: "abort"`.
    Abort,
}

impl Fault {
    pub const ALL: [Self; 12] = [
        Self::ServerError,
        Self::RateLimit,
        Self::Overflow,
        Self::Hangup,
        Self::Empty,
        Self::Reset,
        Self::Disconnect,
        Self::Stall,
        Self::StreamError,
        Self::Truncate,
        Self::Malformed,
        Self::Abort,
    ];

    /// The name on the command line and in the log.
    pub fn name(self) -> &'static str {
        match self {
            Self::ServerError => "500",
            Self::RateLimit => "429",
            Self::Overflow => "overflow",
            Self::Hangup => "hangup",
            Self::Empty => "empty",
            Self::Reset => "reset",
            Self::Disconnect => "disconnect",
            Self::Stall => "stall",
            Self::StreamError => "stream-error",
            Self::Truncate => "truncate",
            Self::Malformed => "malformed",
            Self::Abort => "abort",
        }
    }
}

impl Serialize for Fault {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Frequency {
    /// A chance from 0 to 1 for each request.
    Rate(f64),
    /// Requests N, 2N and so on, counted from 1.
    Every(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FaultRule {
    pub fault: Fault,
    pub frequency: Frequency,
}

/// Reads `KIND`, `KIND:RATE` or `KIND:every=N`.
impl FromStr for FaultRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, frequency) = text.split_once(':').unwrap_or((text, "every=1"));
        let fault = Fault::ALL.into_iter().find(|fault| fault.name() == name).ok_or_else(|| {
            format!("`{name}` is not a fault; the kinds are {}", Fault::ALL.map(Fault::name).join(", "))
        })?;
        let parsed = match frequency.strip_prefix("every=") {
            Some(period) => period.parse().ok().filter(|&period| period > 0).map(Frequency::Every),
            None => frequency.parse().ok().filter(|rate| (0.0..=1.0).contains(rate)).map(Frequency::Rate),
        };
        parsed.map(|frequency| Self { fault, frequency }).ok_or_else(|| {
            format!("`{frequency}` is not a frequency; write a rate from 0 to 1, as in {name}:0.05, or {name}:every=20")
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Faults {
    /// The first rule that picks a request decides its fault.
    pub rules: Vec<FaultRule>,
    pub seed: u64,
    /// Neither picks nor counts requests for one token, which is what a replay's warmup sends.
    pub spare_one_token: bool,
}

impl Faults {
    /// The fault, if any, of the request with this number among those that can have one.
    pub(crate) fn pick(&self, number: u64) -> Option<Fault> {
        let picks = |place: usize, rule: &FaultRule| match rule.frequency {
            Frequency::Every(period) => number.is_multiple_of(period),
            Frequency::Rate(rate) => {
                let key = u128::from(number) << 64 | place as u128;
                let draw = xxh3_64_with_seed(&key.to_le_bytes(), self.seed) >> 11;
                (draw as f64) < rate * (1u64 << 53) as f64
            }
        };
        self.rules.iter().enumerate().find(|(place, rule)| picks(*place, rule)).map(|(_, rule)| rule.fault)
    }
}
