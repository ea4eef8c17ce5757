//! Tests that keep two committed files in step with the command line. `TRACEMILL_UPDATE=1 cargo test` writes them.

mod promises;
mod reference;

use std::path::{Path, PathBuf};

use clap::{Arg, Command};

const HOW_TO_UPDATE: &str = "run `TRACEMILL_UPDATE=1 cargo test -p tracemill --bin tracemill`";

fn is_updating() -> bool {
    std::env::var_os("TRACEMILL_UPDATE").is_some()
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Git may have checked the file out with other line ends.
fn read(path: &Path) -> String {
    fs_err::read_to_string(path).expect("the file is committed").replace("\r\n", "\n")
}

fn root() -> Command {
    let mut root = crate::cli::command();
    root.build();
    root
}

/// Each command that users can see, a parent before its children.
fn commands(parent: &Command) -> Vec<&Command> {
    let children = parent.get_subcommands().filter(|child| !child.is_hide_set() && child.get_name() != "help");
    std::iter::once(parent).chain(children.flat_map(commands)).collect()
}

/// Such as `tracemill results list`.
fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| argument.get_id() != "help")
}

fn takes_value(argument: &Arg) -> bool {
    argument.get_action().takes_values()
}

fn default_of(argument: &Arg) -> Option<String> {
    let values: Vec<_> = argument.get_default_values().iter().map(|value| value.to_string_lossy()).collect();
    (takes_value(argument) && !values.is_empty()).then(|| values.join(","))
}
