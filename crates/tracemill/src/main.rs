//! The `tracemill` command. Each file under `commands` parses its arguments, calls a library and prints.

mod commands;
mod exit;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Benchmarks LLM inference servers under real coding-agent traffic.
#[derive(Parser)]
#[command(version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Sweep two simulated deployments and write a report, with nothing to set up
    Demo(commands::demo::Args),
    /// Replay agent traces against a server
    Profile(Box<tracemill_replay::agentic::Flags>),
    /// Send prompts of fixed lengths to a server
    Bench(Box<commands::bench::Args>),
    /// Rebuild a run's files from its journal
    Recover(commands::recover::Args),
    /// Turn a run into an InferenceX result row
    Aggregate(Box<commands::aggregate::Args>),
    /// Store results, and list, compare and export them
    Results(Box<commands::results::Args>),
    /// Serve the dashboard of a store
    Serve(commands::serve::Args),
    /// Write the dashboard of a run, a sweep or a store as one HTML file
    Report(commands::report::Args),
    /// Look at, make and scale down traces
    Traces(commands::traces::Args),
    /// Serve a simulated engine behind the OpenAI routes
    Sim(Box<commands::sim::Args>),
    /// Predict a replay from a model of the engine, in seconds
    Forecast(Box<commands::forecast::Args>),
    /// Write a small catalog that runs as it is
    Init(commands::init::Args),
    /// Run a catalog's points, or several concurrencies on one server
    Sweep(Box<commands::sweep::Args>),
    /// Check a server's accuracy with lm-eval
    Eval(Box<commands::eval::Args>),
    /// Measure the acceptance length of speculative decoding
    Acceptance(Box<commands::acceptance::Args>),
    #[command(flatten)]
    Catalog(commands::catalog::Command),
}

fn main() -> ExitCode {
    exit::report(match Cli::parse().command {
        Command::Demo(args) => commands::demo::run(&args),
        Command::Profile(flags) => commands::profile::run(&flags),
        Command::Bench(args) => commands::bench::run(*args),
        Command::Recover(args) => commands::recover::run(args),
        Command::Aggregate(args) => commands::aggregate::run(*args),
        Command::Results(args) => commands::results::run(*args),
        Command::Serve(args) => commands::serve::run(args),
        Command::Report(args) => commands::report::run(args),
        Command::Traces(args) => commands::traces::run(args),
        Command::Sim(args) => commands::sim::run(*args),
        Command::Forecast(args) => commands::forecast::run(&args),
        Command::Init(args) => commands::init::run(&args),
        Command::Sweep(args) => commands::sweep::run(*args),
        Command::Eval(args) => commands::eval::run(*args),
        Command::Acceptance(args) => commands::acceptance::run(*args),
        Command::Catalog(command) => commands::catalog::run(command),
    })
}
