//! The definitions of the metrics that follow from whole requests.

mod name;
mod per_request;
mod window;

pub use name::Metrics;
pub(crate) use name::{Metric, Name, name};
pub use per_request::check_goodput_tag;
pub(crate) use per_request::{CHUNK_GAPS, ERROR_ISL, REQUEST_METRICS};
pub(crate) use window::{OVERFLOWS, SKIPPED_OVERFLOWS, window_metrics};
