//! Makes each of InferenceX's variables a flag of the same name.

use std::marker::PhantomData;

use clap::{Arg, ArgMatches, Command};
use tracemill_aggregate::settings::{self, Group, Kind, Variable, Variables};

pub(super) trait Table {
    const GROUPS: &'static [Group];
}

pub(super) struct Agentic;

impl Table for Agentic {
    const GROUPS: &'static [Group] = settings::AGENTIC;
}

pub(super) struct Fixed;

impl Table for Fixed {
    const GROUPS: &'static [Group] = settings::FIXED;
}

/// Makes a [`Table`] part of a command line.
pub(super) struct Flags<T> {
    pub given: Variables,
    table: PhantomData<T>,
}

fn arg(variable: &Variable) -> Arg {
    let arg = Arg::new(variable.name).long(variable.flag()).help(variable.help);
    let arg = if variable.is_flag_only() { arg } else { arg.env(variable.name).hide_env(true) };
    match variable.kind {
        Kind::Text => arg.value_name("TEXT"),
        Kind::Path => arg.value_name("PATH"),
        Kind::Count => arg.value_name("N"),
        Kind::Share => arg.value_name("SHARE"),
        Kind::Json => arg.value_name("JSON"),
        Kind::Switch => arg.value_name("BOOL").num_args(0..=1).default_missing_value("true"),
    }
}

impl<T: Table> clap::Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        let group =
            |&(heading, variables): &Group| variables.iter().map(move |variable| arg(variable).help_heading(heading));
        command.args(T::GROUPS.iter().flat_map(group))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Table> clap::FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let names = T::GROUPS.iter().flat_map(|(_, variables)| *variables).map(|variable| variable.name);
        let given = names.filter_map(|name| Some((name, matches.get_one::<String>(name)?.as_str()))).collect();
        Ok(Self { given, table: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
