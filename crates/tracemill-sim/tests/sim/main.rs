//! Tests of the engine model, and of the server over loopback.

#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod client;
mod engine;
mod faults;
mod pace;
mod reference;
mod routes;
