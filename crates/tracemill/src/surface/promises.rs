//! What scripts may rely on. An update only adds to the snapshot, so whatever was once offered must keep working.

use std::collections::BTreeSet;

use clap::{Arg, Command};

use super::{
    HOW_TO_UPDATE, arguments, commands, default_of, full_name, in_repository, is_updating, read, root, takes_value,
};

/// A line for each spelling of an argument, and for each thing that it accepts or assumes.
fn of_argument(argument: &Arg) -> Vec<String> {
    let longs = argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
    let shorts = argument.get_short().into_iter().chain(argument.get_all_short_aliases().unwrap_or_default());
    let names: Vec<_> = (longs.map(|long| format!("--{long}")))
        .chain(shorts.map(|short| format!("-{short}")))
        .chain(argument.get_index().map(|index| format!("#{index}")))
        .collect();
    let counts = argument.get_num_args().unwrap_or_default();
    let forms = [(0, "alone"), (1, "with a value"), (2, "with several values")]
        .into_iter()
        .filter(|(count, _)| (counts.min_values()..=counts.max_values()).contains(count));
    let choices = if takes_value(argument) { argument.get_possible_values() } else { Vec::new() };
    let facts = (forms.map(|(_, form)| form.to_owned()))
        .chain(choices.iter().flat_map(|choice| choice.get_name_and_aliases()).map(|choice| format!("takes {choice}")))
        .chain((!argument.is_required_set() && !argument.is_hide_set()).then(|| "may be left out".to_owned()))
        .chain(argument.get_env().map(|variable| format!("reads {}", variable.display())))
        .chain(default_of(argument).map(|default| format!("defaults to {default}")));
    let aliases = names[1..].iter().map(|alias| format!("is also {alias}"));
    facts.chain(aliases).map(|fact| format!("{} {fact}", names[0])).collect()
}

fn of_tree(root: &Command) -> BTreeSet<String> {
    let of_command = |command: &Command| {
        // A new required argument would break every call, so the count is promised too.
        let required = arguments(command).filter(|argument| argument.is_required_set()).count();
        let aliases = command.get_all_aliases().map(|alias| format!("is also {alias}"));
        let facts = arguments(command).flat_map(of_argument).chain(aliases).chain([format!("requires {required}")]);
        facts.map(|fact| format!("{}: {fact}", full_name(command))).collect::<Vec<_>>()
    };
    commands(root).into_iter().flat_map(of_command).collect()
}

#[test]
fn the_command_line_keeps_every_promise() {
    let (path, offered) = (in_repository("fixtures/compatibility/command-line.txt"), of_tree(&root()));
    let promised: BTreeSet<_> = read(&path).lines().map(str::to_owned).collect();
    let broken: Vec<_> = promised.difference(&offered).collect();
    assert!(broken.is_empty(), "scripts may rely on these, so keep them, as aliases if need be: {broken:#?}");
    if is_updating() {
        return fs_err::write(&path, offered.into_iter().map(|line| line + "\n").collect::<String>()).unwrap();
    }
    let new: Vec<_> = offered.difference(&promised).collect();
    assert!(new.is_empty(), "these are new; {HOW_TO_UPDATE}: {new:#?}");
}

#[test]
fn a_change_that_breaks_a_call_loses_a_line() {
    let lines = |flags: &[Arg]| {
        let mut command = Command::new("tool").args(flags);
        command.build();
        of_tree(&command)
    };
    let flag = || Arg::new("mode").long("mode").short('m').env("MODE").value_parser(["a", "b"]).default_value("a");
    let other = Arg::new("other").long("other");
    let before = lines(&[flag()]);
    let breaks = [
        vec![],
        vec![flag().long("kind")],
        vec![flag().short(None)],
        vec![flag().env(None)],
        vec![flag().value_parser(["a"])],
        vec![flag().default_value("b")],
        vec![flag().num_args(2)],
        vec![flag(), other.clone().required(true)],
    ];
    for flags in breaks {
        assert!(!before.is_subset(&lines(&flags)), "{flags:?}");
    }
    assert!(before.is_subset(&lines(&[flag().alias("kind").value_parser(["a", "b", "c"]), other])));
}
