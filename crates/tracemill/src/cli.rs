//! The commands, and the help that lists them.

use std::fmt::Write;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands;
use crate::exit::Outcome;
use crate::terminal::help_flags;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Start", &["demo", "init", "completions"]),
    ("Measure a server", &["profile", "bench", "eval", "acceptance", "sweep"]),
    ("Without a GPU", &["forecast", "sim", "traces"]),
    ("A run's files", &["recover", "aggregate"]),
    ("Results", &["results", "serve", "report"]),
    ("The catalog", &["plan", "check", "changelog", "retire"]),
];

/// Benchmarks LLM inference servers under real coding-agent traffic.
#[derive(Parser)]
#[command(name = "tracemill", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Sweep two simulated deployments and write a report, with nothing to set up
    Demo(commands::demo::Args),
    /// Replay agent traces against a server
    #[command(disable_help_flag = true, args = help_flags())]
    Profile(Box<tracemill_replay::agentic::Flags>),
    /// Send prompts of fixed lengths to a server
    #[command(disable_help_flag = true, args = help_flags())]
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
    /// Check a server's accuracy with lm-eval or SWE-bench
    Eval(Box<commands::eval::Args>),
    /// Measure the acceptance length of speculative decoding
    Acceptance(Box<commands::acceptance::Args>),
    /// Print a script that completes commands and flags in a shell
    Completions(commands::completions::Args),
    #[command(flatten)]
    Catalog(commands::catalog::Command),
}

/// The whole command line. clap would list its commands under one heading.
pub(crate) fn command() -> clap::Command {
    let command = Cli::command();
    let (heading, name_style) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut listing = String::new();
    for (group, names) in GROUPS {
        let _ = writeln!(listing, "\n{heading}{group}:{heading:#}");
        for name in names {
            let about = command.find_subcommand(name).and_then(clap::Command::get_about).cloned().unwrap_or_default();
            let _ = writeln!(listing, "  {name_style}{name:<12}{name_style:#} {about}");
        }
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}");
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n{listing}\n{options}"))
}

/// Runs the command that the process's arguments name.
pub(crate) fn run() -> Outcome {
    let cli = Cli::from_arg_matches_mut(&mut command().get_matches()).unwrap_or_else(|error| error.exit());
    match cli.command {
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
        Command::Completions(args) => commands::completions::run(&args, command()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_command_is_in_a_group() {
        let command = command();
        let shown = command.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name);
        let grouped = GROUPS.iter().flat_map(|(_, names)| names.iter().copied());
        assert_eq!(shown.collect::<BTreeSet<_>>(), grouped.collect());
    }
}
