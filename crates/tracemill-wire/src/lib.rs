//! A request in, a timed response out. This crate knows nothing of traces.
//!
//! [`Client`] is a small HTTP/1.1 client of its own because it is the measured hot path: a general client costs about
//! twice as much per chunk, cannot send a body from borrowed slices, and hides the kernel's receive timestamps.
//! Everything that is not measured, such as [`Fetcher`], uses an ordinary library.

mod client;
mod clock;
mod endpoint;
mod failure;
mod fetch;
mod parse;
mod response;

pub use client::{Client, Options, Payload, Reuse, TICK, Waker};
pub use clock::Clock;
pub use endpoint::{Endpoint, EndpointError, Trust};
pub use failure::{Failure, FailureKind, OVERFLOW_TEXTS};
pub use fetch::{FetchError, Fetcher, Page};
pub use parse::{Progress, ResponseParser};
pub use response::{Response, Text, Usage};
