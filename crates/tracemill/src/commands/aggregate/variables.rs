//! InferenceX's variables, each of which is also a flag of the same name.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use anyhow::{Result, anyhow};
use clap::{Arg, ArgMatches, Command};

/// Many shells have this set to the size of the whole node, which would change every rate unseen.
const FLAG_ONLY: &str = "NUM_GPUS";

/// A heading of the help, and the name and help of each variable under it. The help of a switch ends in `?`.
pub(super) type Group = (&'static str, &'static [(&'static str, &'static str)]);

pub(super) trait Table {
    const GROUPS: &'static [Group];
}

/// The values that were given. As in a workflow, an empty one counts as unset.
pub(super) struct Variables(BTreeMap<&'static str, String>);

/// Makes a [`Table`] part of a command line.
pub(super) struct Declared<T>(pub Variables, PhantomData<T>);

fn flag(name: &str) -> String {
    name.trim_start_matches("AIPERF_").to_lowercase().replace('_', "-")
}

/// How a message names a variable.
pub(super) fn both_names(name: &str) -> String {
    format!("{name} (--{})", flag(name))
}

impl<T: Table> clap::Args for Declared<T> {
    fn augment_args(command: Command) -> Command {
        let args = T::GROUPS.iter().flat_map(|&(heading, variables)| {
            variables.iter().map(move |&(name, help)| {
                let arg = Arg::new(name).long(flag(name)).hide_env(true).help_heading(heading);
                let arg = if name == FLAG_ONLY { arg } else { arg.env(name) };
                match help.strip_suffix('?') {
                    Some(help) => arg.help(help).value_name("BOOL").num_args(0..=1).default_missing_value("true"),
                    None => arg.help(help).value_name("VALUE"),
                }
            })
        });
        command.args(args)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Table> clap::FromArgMatches for Declared<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let names = T::GROUPS.iter().flat_map(|(_, variables)| *variables).map(|&(name, _)| name);
        let given = names.filter_map(|name| Some((name, matches.get_one::<String>(name)?.trim().to_owned())));
        Ok(Self(Variables(given.filter(|(_, value)| !value.is_empty()).collect()), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl Variables {
    pub(super) fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub(super) fn text_or(&self, name: &str, default: &str) -> String {
        self.text(name).unwrap_or_else(|| default.to_owned())
    }

    /// Names all that are missing at once.
    pub(super) fn require(&self, names: &[&str], purpose: &str) -> Result<()> {
        let missing: Vec<_> =
            names.iter().filter(|name| !self.0.contains_key(*name)).map(|name| both_names(name)).collect();
        if missing.is_empty() { Ok(()) } else { Err(anyhow!("{purpose} needs {}", missing.join(", "))) }
    }

    pub(super) fn parsed<V>(&self, name: &str, wanted: &str, parse: impl Fn(&str) -> Option<V>) -> Result<Option<V>> {
        let parse =
            |text: &String| parse(text).ok_or_else(|| anyhow!("{} is {text:?}; give {wanted}", both_names(name)));
        self.0.get(name).map(parse).transpose()
    }

    pub(super) fn count(&self, name: &str) -> Result<Option<u32>> {
        let is_count = |number: &f64| number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(number);
        self.parsed(name, "a whole number", |text| text.parse().ok().filter(is_count).map(|number| number as u32))
    }

    pub(super) fn switch(&self, name: &str) -> Result<Option<bool>> {
        self.parsed(name, "true or false", |text| match text.to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Some(true),
            "0" | "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }
}
