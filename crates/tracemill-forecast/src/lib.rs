//! A replay against the engine model, in virtual time.
//!
//! [`Forecast::new`] drives the scheduler of a live replay against a [`Deployment`], once for each concurrency.
//! [`fit`] estimates a deployment's speeds from a measured run.

mod client;
mod cluster;
mod deployment;
mod drive;
mod error;
mod fit;
mod forecast;
mod offered;
mod peak;
mod point;
mod reuse;
mod tally;

pub use deployment::{Deployment, Routing};
pub use error::Error;
pub use fit::{Fit, Source, fit};
pub use forecast::{Forecast, check_concurrencies};
pub use point::Point;
