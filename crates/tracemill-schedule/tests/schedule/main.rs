//! The scheduler in virtual time: cases with times worked out by hand, and seeded simulations under a checker.

#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod checker;
mod failures;
mod idle;
mod profiling;
mod replay;
mod simulation;
mod start;
mod traces;
mod warmup;
