//! The routes that compute: frontiers, history and the best deployment. `assets/offline` mirrors them for a report.

use serde::Serialize;
use tracemill_store::{Axes, Frontier, History, Point, Prices, Pricing, Query, Scope, Store, Target, X, frontiers};

use super::answer::Answer;
use super::fault::Fault;
use super::params::Params;

/// More would make a chart slow, and could not be told apart.
pub(crate) const MAX_MARKS: usize = 3000;
pub(crate) const MAX_STEPS: usize = 5000;

pub(super) fn frontier(store: &Store, prices: &Prices, mut params: Params) -> Result<Answer, Fault> {
    #[derive(Serialize)]
    struct Chart<'a> {
        axes: Axes,
        tier: Option<String>,
        frontiers: &'a [Frontier<'a>],
        points: Vec<&'a Point>,
        omitted: usize,
    }
    let (filter, workload) = params.chart_filter()?;
    let (query, axes) = (params.query(filter)?, params.axes(workload)?);
    let pricing = pricing(prices, &query, &mut params)?;
    params.finish()?;
    let points = store.points(&query)?;
    let mut frontiers = frontiers(&points, axes, &pricing);
    let omitted = thin(&mut frontiers);
    let points = frontiers.iter().flat_map(|frontier| &frontier.marks).map(|mark| mark.point).collect();
    Ok(Answer::json(&Chart { axes, tier: pricing.tier, frontiers: &frontiers, points, omitted }))
}

/// Drops the marks that are neither optimal nor a peak if there are too many, and then spreads the room evenly over
/// the rest. Returns how many it dropped.
fn thin(frontiers: &mut [Frontier]) -> usize {
    let count = |frontiers: &[Frontier]| frontiers.iter().map(|frontier| frontier.marks.len()).sum::<usize>();
    let all = count(frontiers);
    if all > MAX_MARKS {
        frontiers.iter_mut().for_each(|frontier| frontier.marks.retain(|mark| mark.optimal || mark.peak.is_some()));
        let mut is_kept = (0..count(frontiers).div_ceil(MAX_MARKS)).map(|place| place == 0).cycle();
        frontiers.iter_mut().for_each(|frontier| frontier.marks.retain(|_| is_kept.next() == Some(true)));
    }
    all - count(frontiers)
}

pub(super) fn history(store: &Store, prices: &Prices, mut params: Params) -> Result<Answer, Fault> {
    let (filter, workload) = params.chart_filter()?;
    let axes = params.axes(workload)?;
    let at = params.positive("at")?.ok_or_else(|| Fault::bad_request("`at` is missing; give the x to follow"))?;
    let pricing = pricing(prices, &Query::default(), &mut params)?;
    params.finish()?;
    let mut histories = store.history(&filter, axes, at, &pricing)?;
    let mut omitted = 0;
    if histories.iter().map(|history| history.steps.len()).sum::<usize>() > MAX_STEPS {
        let room = MAX_STEPS.div_ceil(histories.len());
        for History { steps, .. } in &mut histories {
            omitted += steps.drain(..steps.len().saturating_sub(room)).len();
        }
    }
    Ok(Answer::json(
        &serde_json::json!({ "axes": axes, "tier": pricing.tier, "histories": histories, "omitted": omitted }),
    ))
}

pub(super) fn best(store: &Store, prices: &Prices, mut params: Params) -> Result<Answer, Fault> {
    let (filter, workload) = params.chart_filter()?;
    let (query, usual) = (params.query(filter)?, Axes::usual(workload));
    let stat = params.optional("stat")?.unwrap_or(usual.stat);
    let tokens = params.optional("tokens")?.unwrap_or(usual.tokens);
    let mut targets = Vec::new();
    for &x in X::ALL {
        targets.extend(params.positive(x.name())?.map(|limit| Target { x, stat, limit }));
    }
    let pricing = pricing(prices, &query, &mut params)?;
    params.finish()?;
    Ok(Answer::json(&tracemill_store::best(&store.points(&query)?, &targets, tokens, &pricing)))
}

fn pricing(prices: &Prices, query: &Query, params: &mut Params) -> Result<Pricing, Fault> {
    let date = if let Scope::AsOf(date) = query.scope { Some(date) } else { None };
    Ok(prices.pricing(params.optional::<String>("tier")?.as_deref(), date)?)
}
