//! Pages and a JSON API over stored results.
//!
//! One page, under `assets`, draws every view from the answers of the API. A [`Server`] computes them from a store.
//! [`write_report`] puts a snapshot of the store into the page, from which `assets/offline` gives the same answers.

mod api;
mod app;
mod bundle;
mod forecast;
mod page;
mod report;
mod server;

pub use forecast::forecast_page;
pub use report::{ReportError, ReportOptions, Written, write_report};
pub use server::{Server, ServerOptions};
