//! Estimates a deployment's speeds from a measured run.
//!
//! Every term of a step's length is a cost times an amount of work. `timeline` works out the amounts for the intervals
//! that the run measured, and `regression` finds the costs.

mod records;
mod regression;
mod speed;
mod timeline;

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use tracemill_measure::Warning;
use tracemill_measure::stats::percentile;
use tracemill_workload::Trace;

use self::records::Record;
use self::regression::Interval;
use self::speed::Speed;
use crate::{Deployment, Error};

/// Each pass places the prefills in time by the speeds of the pass before.
const PASSES: usize = 3;
/// A difference of this many standard errors is taken to be real.
const SIGNIFICANT_ERRORS: f64 = 2.0;
/// A median error above this says that the server does not work as the model does.
const POOR_ERROR: f64 = 0.2;
/// So does a standard error above this for the step or the prefill rate.
const VAGUE_ERROR: f64 = 0.5;

#[derive(Debug, Clone, Serialize)]
pub struct Fit {
    /// The file that was read.
    pub records: String,
    pub requests: usize,
    /// The most requests that decoded at once, on all workers.
    pub peak_batch: u64,
    cached_tokens: Hits,
    pub speeds: Vec<Estimate>,
    /// The times to first token of the requests that found no prefill ahead of them.
    pub first_token: Option<Residuals>,
    /// The times from first to last token.
    pub decode: Option<Residuals>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Estimate {
    pub flag: &'static str,
    pub value: f64,
    #[serde(flatten)]
    pub source: Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum Source {
    /// The standard error is a share of the value, and absent if the cost is 0.
    Estimated {
        standard_error: Option<f64>,
    },
    Given,
    Default {
        reason: &'static str,
    },
}

/// How far the fitted model is from the measured times, as a share of them.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Residuals {
    pub intervals: usize,
    pub median_error: f64,
    pub p90_error: f64,
}

/// Where the counts of cached tokens come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Hits {
    Reported,
    /// From the traces, as if nothing was ever evicted.
    Assumed,
    Unknown,
}

/// Sets the deployment's speeds to those of a run, apart from the ones whose flags are `given`. The run is taken to
/// have had the deployment's workers.
pub fn fit(
    run: &Path,
    traces: &[Trace],
    deployment: &mut Deployment,
    given: &dyn Fn(&str) -> bool,
) -> Result<Fit, Error> {
    let path = records::find(run)?;
    let mut records = records::read(&path)?;
    let cached_tokens = complete_hits(&mut records, traces);
    let known = Speed::ALL.map(|speed| speed.cost(deployment));
    let mut equations = timeline::equations(&records, deployment, &Default::default());
    if regression::identifiable(&equations, Speed::ALL.into_iter()).is_empty() {
        return Err(Error(format!(
            "{} has {} streamed successes with token counts, which is too few for --fit; name a longer run that \
             streamed its responses",
            path.display(),
            records.len()
        )));
    }
    let identifiable = regression::identifiable(&equations, Speed::ALL.into_iter().filter(|own| !given(own.flag())));
    let mut unknown = identifiable.clone();
    for _ in 1..PASSES {
        equations = timeline::equations(&records, deployment, &regression::solve(&equations, &unknown, known).0);
    }
    let (mut costs, mut standard_errors) = loop {
        let (costs, errors) = regression::solve(&equations, &unknown, known);
        // A finer term keeps its default unless the run measures it or rules that out. It would only fit the noise.
        let is_noise = |&speed: &Speed| {
            let (at, is_basic) = (speed as usize, matches!(speed, Speed::Step | Speed::Prefill));
            !is_basic && costs[at].max((costs[at] - known[at]).abs()) < errors[at] * SIGNIFICANT_ERRORS
        };
        match unknown.iter().rposition(is_noise) {
            Some(position) => _ = unknown.remove(position),
            None => break (costs, errors),
        }
    };
    let of_engine: Vec<_> = unknown.iter().copied().filter(|speed| !speed.is_delay()).collect();
    let factor = regression::balance(&equations, &of_engine, &costs);
    for speed in of_engine {
        costs[speed as usize] *= factor;
        standard_errors[speed as usize] *= factor;
    }
    unknown.iter().for_each(|&speed| speed.set(deployment, costs[speed as usize]));

    let settings = deployment.settings();
    let estimate = |speed: Speed| {
        let (flag, cost) = (speed.flag(), costs[speed as usize]);
        let source = match speed {
            _ if given(flag) => Source::Given,
            _ if unknown.contains(&speed) => {
                Source::Estimated { standard_error: (cost > 0.0).then(|| standard_errors[speed as usize] / cost) }
            }
            _ if identifiable.contains(&speed) => Source::Default { reason: "it is lost in the noise" },
            Speed::Prefill | Speed::Attention | Speed::Request | Speed::Tokenize if cached_tokens == Hits::Unknown => {
                Source::Default { reason: "the run does not say which tokens were cached" }
            }
            _ => Source::Default { reason: speed.obstacle() },
        };
        Estimate { flag, value: settings[flag].as_f64().unwrap_or_default(), source }
    };
    let residuals = |interval| {
        let errors = regression::errors(&equations, interval, &costs);
        let at = |p| percentile(&errors, p);
        (!errors.is_empty()).then(|| Residuals { intervals: errors.len(), median_error: at(50.0), p90_error: at(90.0) })
    };
    Ok(Fit {
        records: path.display().to_string(),
        requests: records.len(),
        peak_batch: timeline::peak_batch(&records) as u64,
        cached_tokens,
        speeds: Speed::ALL.map(estimate).to_vec(),
        first_token: residuals(Interval::FirstToken),
        decode: residuals(Interval::Decode),
    })
}

/// Gives every record a count of cached tokens, or none.
fn complete_hits(records: &mut [Record], traces: &[Trace]) -> Hits {
    if records.iter().any(|record| record.cached_tokens.is_some()) {
        // Some engines leave a count of 0 out.
        records.iter_mut().for_each(|record| _ = record.cached_tokens.get_or_insert(0.0));
        return Hits::Reported;
    }
    let streams = traces.iter().flat_map(|trace| &trace.streams);
    let turns: FxHashMap<_, _> = streams.map(|stream| (stream.id.as_str(), &stream.turns)).collect();
    let mut sessions = FxHashSet::default();
    let assumed = records.iter().map(|record| {
        let turn = turns.get(record.stream.as_str())?.get(record.turn)?;
        let is_primer = sessions.insert(&record.session) && record.is_warmup;
        let share = if is_primer { 0.0 } else { f64::from(turn.hit_blocks) / f64::from(turn.ids.len().max(1)) };
        Some(share * record.prompt_tokens)
    });
    let Some(assumed) = assumed.collect::<Option<Vec<_>>>() else { return Hits::Unknown };
    records.iter_mut().zip(assumed).for_each(|(record, tokens)| record.cached_tokens = Some(tokens));
    Hits::Assumed
}

impl Fit {
    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let advice = "have the server report them, as vLLM does with --enable-prompt-tokens-details";
        let hits = match self.cached_tokens {
            Hits::Reported => None,
            Hits::Assumed => Some("the fit takes every hit that the traces allow to have happened"),
            Hits::Unknown => Some("its traces are not these, so the time of its prefills counts as decoding"),
        };
        let hits = hits.map(|effect| {
            Warning::new("fit_without_hits", format!("the run has no counts of cached tokens, and {effect}; {advice}"))
        });
        let worst = self.first_token.iter().chain(&self.decode).map(|own| own.median_error).fold(0.0, f64::max);
        let poor = (worst > POOR_ERROR).then(|| {
            let message = format!(
                "the fitted model misses the run's own times by {:.0}% in the median; check that --workers, \
                 --prefill-chunk and any speed that you gave are the run's, or fit on a run with less queueing",
                worst * 100.0
            );
            Warning::new("poor_fit", message)
        });
        let is_vague = |own: &&Estimate| {
            [Speed::Step, Speed::Prefill].map(Speed::flag).contains(&own.flag)
                && matches!(own.source, Source::Estimated { standard_error: Some(error) } if error > VAGUE_ERROR)
        };
        let vague = self.speeds.iter().find(is_vague).map(|own| {
            let advice = "give it yourself, or fit on a longer run with a varying batch";
            Warning::new("poor_fit", format!("the run hardly determines --{}; {advice}", own.flag))
        });
        hits.into_iter().chain(poor.or(vague))
    }
}
