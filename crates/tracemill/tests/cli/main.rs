//! Tests of the real binary, one module per command.

#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod aggregate;
mod bench;
mod catalog;
mod completions;
mod dashboard;
mod demo;
mod forecast;
mod profile;
mod recover;
mod results;
mod sim;
mod support;
mod sweep;
mod traces;
