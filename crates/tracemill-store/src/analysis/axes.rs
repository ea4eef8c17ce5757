//! The quantities that a chart can show.

use serde::{Deserialize, Serialize};

use super::prices::Price;
use crate::model::deployment::Workload;
use crate::model::metrics::RATES;
use crate::model::point::Measurement;
use crate::model::quality::Interval;

/// An enum whose variants have one name each, for flags, URLs and JSON alike.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$note:meta])* $variant:ident = $name:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $type { $($(#[$note])* #[serde(rename = $name)] $variant),+ }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let known = Self::ALL.iter().find(|value| value.name() == text);
                known.copied().ok_or_else(|| format!("{text:?} is not one of {}", [$($name),+].join(", ")))
            }
        }
    };
}

named! {
    /// What a user of the server feels.
    X {
        /// Output tokens over the whole latency. Only agentic points have it.
        NormalisedInteractivity = "normalised-interactivity",
        Interactivity = "interactivity",
        Ttft = "ttft",
        Latency = "latency",
    }
}

named! {
    /// A percentile of an interactivity is that of the time per token, so a higher one is slower.
    Stat { Mean = "mean", Median = "median", P75 = "p75", P90 = "p90", P95 = "p95", P99 = "p99" }
}

named! {
    /// What the owner of the server pays or gets.
    Y {
        ThroughputPerGpu = "throughput",
        /// Of the whole deployment, which needs no count of GPUs.
        Throughput = "total-throughput",
        Cost = "cost",
        TokensPerDollar = "tokens-per-dollar",
        ThroughputPerMegawatt = "throughput-per-mw",
        /// From the all-in power of the table of prices.
        ProvisionedEnergy = "energy",
        MeasuredEnergy = "measured-energy",
    }
}

named! {
    /// Which tokens count. Each kind bears the whole cost, so input and output do not add up to the total.
    Tokens { Total = "total", Input = "input", Output = "output" }
}

impl X {
    pub fn higher_is_better(self) -> bool {
        matches!(self, Self::NormalisedInteractivity | Self::Interactivity)
    }

    pub fn unit(self) -> &'static str {
        if self.higher_is_better() { "tok/s/user" } else { "s" }
    }

    pub fn metric(self, stat: Stat) -> String {
        let name = match self {
            Self::NormalisedInteractivity => "e2e_norm_intvty",
            Self::Interactivity => "intvty",
            Self::Ttft => "ttft",
            Self::Latency => "e2el",
        };
        format!("{}_{name}", stat.name())
    }
}

impl Y {
    pub fn higher_is_better(self) -> bool {
        !matches!(self, Self::Cost | Self::ProvisionedEnergy | Self::MeasuredEnergy)
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::ThroughputPerGpu => "tok/s/GPU",
            Self::Throughput => "tok/s",
            Self::Cost => "$/M tok",
            Self::TokensPerDollar => "tok/$",
            Self::ThroughputPerMegawatt => "tok/s/MW",
            Self::ProvisionedEnergy | Self::MeasuredEnergy => "J/tok",
        }
    }

    /// The stored figure that this quantity comes from.
    pub(crate) fn metric(self, tokens: Tokens) -> &'static str {
        let energies = ["joules_per_total_token", "joules_per_input_token", "joules_per_output_token"];
        let (whole, per_gpu) = RATES[tokens as usize];
        match self {
            Self::MeasuredEnergy => energies[tokens as usize],
            Self::Throughput => whole,
            _ => per_gpu,
        }
    }

    /// The value of that figure. Energy is withheld if its measurement failed the checks.
    pub(crate) fn source(self, tokens: Tokens, point: &Measurement) -> Option<f64> {
        let is_withheld = self == Self::MeasuredEnergy && point.metrics.get("power_valid") == Some(0.0);
        let of_all_gpus = || {
            let gpus = point.deployment.gpus.filter(|_| self == Self::Throughput)?;
            // The input and the output rate of a disaggregated point are each over one role's GPUs.
            let per_gpu = point.metrics.get(Self::ThroughputPerGpu.metric(tokens))?;
            (tokens == Tokens::Total || !point.deployment.disagg).then(|| per_gpu * f64::from(gpus))
        };
        point.metrics.get(self.metric(tokens)).or_else(of_all_gpus).filter(|&value| value > 0.0 && !is_withheld)
    }

    pub(crate) fn convert(self, source: f64, price: Price) -> Option<f64> {
        let value = match self {
            Self::ThroughputPerGpu | Self::Throughput | Self::MeasuredEnergy => source,
            Self::Cost => price.dollars_per_gpu_hour? * 1e6 / (3600.0 * source),
            Self::TokensPerDollar => 3600.0 * source / price.dollars_per_gpu_hour?,
            Self::ThroughputPerMegawatt => 1000.0 * source / price.all_in_kw?,
            Self::ProvisionedEnergy => 1000.0 * price.all_in_kw? / source,
        };
        value.is_finite().then_some(value)
    }

    /// Absent if the point lacks the figure, or its chip the price.
    pub fn of(self, tokens: Tokens, point: &Measurement, price: Price) -> Option<f64> {
        self.convert(self.source(tokens, point)?, price)
    }

    pub(crate) fn interval(self, tokens: Tokens, point: &Measurement, price: Price) -> Option<Interval> {
        point.quality.intervals.get(self.metric(tokens))?.map(|source| self.convert(source, price).unwrap_or(f64::NAN))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axes {
    pub x: X,
    pub stat: Stat,
    pub y: Y,
    pub tokens: Tokens,
}

impl Axes {
    /// Upstream's default chart for a workload.
    pub fn usual(workload: Workload) -> Self {
        let (x, stat) = match workload {
            Workload::Agentic => (X::NormalisedInteractivity, Stat::P90),
            Workload::Fixed { .. } => (X::Interactivity, Stat::Median),
        };
        Self { x, stat, y: Y::ThroughputPerGpu, tokens: Tokens::Total }
    }
}
