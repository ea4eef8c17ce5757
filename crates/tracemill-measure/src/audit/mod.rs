//! How far a run's figures can be trusted.

mod cache;
mod client;
mod failures;
mod intervals;
mod tokens;
mod validity;
mod window;

pub use cache::{CacheAudit, PlayLoss};
pub use client::{ClientLag, client_bound};
pub(crate) use failures::{failed_requests, warmup_failures};
pub use intervals::{Interval, Intervals};
pub use tokens::TokenAudit;
pub use validity::{Coverage, InvalidReason, Validity};
pub use window::Window;
