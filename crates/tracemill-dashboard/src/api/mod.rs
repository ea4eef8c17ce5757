//! The routes under `/api/v1/`, apart from HTTP.

mod answer;
pub(crate) mod charts;
mod fault;
pub(crate) mod overview;
mod params;
pub(crate) mod records;

pub(crate) use answer::Answer;
pub(crate) use fault::Fault;
use tracemill_store::{Prices, Scope, Store};

use self::params::Params;

/// `prices` take the place of the store's.
pub(crate) fn answer(store: &Store, prices: Option<&Prices>, route: &str, query: &str) -> Result<Answer, Fault> {
    let params = Params::parse(query)?;
    let prices = || prices.cloned().map_or_else(|| store.prices(), Ok);
    match route {
        "overview" => {
            params.finish()?;
            let (points, evals) = (store.points(&Scope::All.into())?, store.evals(&Scope::All.into())?);
            Ok(Answer::json(&overview::Overview::of(&points, &evals, prices()?)))
        }
        "frontier" => charts::frontier(store, &prices()?, params),
        "history" => charts::history(store, &prices()?, params),
        "best" => charts::best(store, &prices()?, params),
        "points" => records::points(store, params),
        "point" => records::point(store, params),
        "evals" => records::evals(store, params),
        "samples" => records::samples(store, params),
        "runs" => records::runs(store, params),
        "run" => records::run(store, params),
        "reliability" => records::reliability(store, params),
        _ => Err(Fault::not_found(format!(
            "there is no route {route:?}; the routes are overview, frontier, history, best, points, point, evals, \
            samples, runs, run and reliability"
        ))),
    }
}
