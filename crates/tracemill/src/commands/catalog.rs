use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) fn run(command: Command) -> Outcome {
    match command {}
}
