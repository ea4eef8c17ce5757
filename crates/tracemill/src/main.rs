//! The `tracemill` command. Each file under `commands` parses its arguments, calls a library and prints.

mod cli;
mod commands;
mod exit;
mod signals;
#[cfg(test)]
mod surface;
mod terminal;

fn main() -> std::process::ExitCode {
    exit::report(cli::run())
}
