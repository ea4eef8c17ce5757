//! Tests of the crate through its public interface.

mod bad_traces;
mod chat;
mod files;
mod harness;
mod hub;
mod hub_server;
mod prompts;
mod random;
mod shrink;
mod streams;
mod support;
mod synth;
mod tokenizers;
