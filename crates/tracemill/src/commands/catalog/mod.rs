//! The commands that read or edit a catalog.

mod changelog;
mod check;
mod edit;
mod location;
mod plan;
mod retire;
pub(crate) mod selection;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the points of a sweep
    Plan(Box<plan::Args>),
    /// Find the mistakes in a catalog, or in a change to it
    Check(Box<check::Args>),
    /// Add a changelog entry, link it to its pull request, or resolve a conflict
    Changelog(Box<changelog::Args>),
    /// Archive or delete config entries
    Retire(Box<retire::Args>),
}

pub(crate) fn run(command: Command) -> Outcome {
    match command {
        Command::Plan(args) => plan::run(*args),
        Command::Check(args) => check::run(*args),
        Command::Changelog(args) => changelog::run(*args),
        Command::Retire(args) => retire::run(*args),
    }
}
