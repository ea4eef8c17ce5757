//! The command reference in the manual.

use clap::{Arg, Command};

use super::{HOW_TO_UPDATE, arguments, commands, default_of, full_name, in_repository, is_updating, read, root};

const OPENING: &str = "# Commands

This page is generated from the command line. Data goes to stdout, and progress to stderr. The exit status is 0 for
success, 1 for a failed run or a finding, 2 for bad usage or input, and 128 plus the signal after an interrupt.
[Moving from AIPerf and InferenceX](migrating.md) lists the other flags of upstream that are accepted.
";

fn cell(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().filter(|_| argument.get_long().is_some()).map(|short| format!("`-{short}`, "));
    let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let choices = argument.get_possible_values();
    let choices: Vec<_> =
        choices.iter().filter(|choice| !choice.is_hide_set()).map(|choice| choice.get_name()).collect();
    if !choices.is_empty() && !argument.is_hide_possible_values_set() {
        meaning += &format!(" [one of: {}]", choices.join(", "));
    }
    if let Some(variable) = argument.get_env().filter(|_| !argument.is_hide_env_set()) {
        meaning += &format!(" [env: `{}`]", variable.display());
    }
    if let Some(default) = default_of(argument).filter(|_| !argument.is_hide_default_value_set()) {
        meaning += &format!(" [default: `{default}`]");
    }
    let meaning = cell(&meaning).replace('<', "\\<");
    format!("| {}`{}` | {meaning} |\n", short.unwrap_or_default(), cell(&argument.to_string()))
}

fn section(command: &Command) -> String {
    let depth = full_name(command).split(' ').count().min(3);
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let rows: String = arguments(command).filter(|argument| !argument.is_hide_set()).map(row).collect();
    let table = if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n| --- | --- |\n{rows}") };
    format!("\n{} {}\n\n{}.\n{table}", "#".repeat(depth), full_name(command), about.trim_end_matches('.'))
}

#[test]
fn the_reference_is_current() {
    let path = in_repository("docs/commands.md");
    let page = OPENING.to_owned() + &commands(&root()).into_iter().skip(1).map(section).collect::<String>();
    if is_updating() {
        fs_err::write(&path, &page).unwrap();
    }
    assert!(read(&path) == page, "docs/commands.md is stale; {HOW_TO_UPDATE}");
}

#[test]
fn every_argument_that_is_shown_has_help() {
    let root = root();
    let mut bare = Vec::new();
    for command in commands(&root) {
        let without_help =
            arguments(command).filter(|argument| !argument.is_hide_set() && argument.get_help().is_none());
        bare.extend(without_help.map(|argument| format!("{} {argument}", full_name(command))));
    }
    assert!(bare.is_empty(), "{bare:#?}");
}
