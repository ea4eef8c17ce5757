//! Tests of the real binary, one module per command.

mod aggregate;
mod bench;
mod catalog;
mod profile;
mod recover;
mod results;
mod sim;
mod support;
mod traces;
