//! Reads typed values from nodes, noting every mistake instead of stopping at the first.

use std::cell::RefCell;
use std::sync::Arc;

use super::node::{Node, Value};
use crate::fault::{Defect, Fault, Kind};
use crate::source::{Place, Source};
use crate::words::{nearest, quoted, suggest};

/// No count in a catalog comes near this, and below it the planner's arithmetic cannot overflow.
const COUNT_MAX: u32 = 100_000_000;

pub(crate) struct Reader<'a> {
    source: &'a Arc<Source>,
    /// What messages start with, such as a config key.
    subject: &'a str,
    defects: RefCell<Vec<Defect>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(source: &'a Arc<Source>, subject: &'a str) -> Self {
        Self { source, subject, defects: RefCell::default() }
    }

    pub(crate) fn finish(self) -> Vec<Defect> {
        self.defects.into_inner()
    }

    pub(crate) fn place(&self, line: u32) -> Place {
        self.source.at(line)
    }

    pub(crate) fn report(&self, kind: Kind, line: u32, message: &str, fix: &str) {
        let separator = if self.subject.is_empty() { "" } else { ": " };
        let fault = Fault::new(&self.place(line), format!("{}{separator}{message}", self.subject), fix);
        self.defects.borrow_mut().push(Defect { kind, fault });
    }

    fn mistyped<T>(&self, name: &str, node: &Node, expected: &str, fix: &str) -> Option<T> {
        self.report(Kind::Schema, node.line, &format!("`{name}` must be {expected}, but is {}", node.describe()), fix);
        None
    }

    /// A mapping whose names are free.
    pub(crate) fn mapping(&'a self, name: &str, node: &'a Node) -> Option<Fields<'a>> {
        match node.is_map() {
            true => Some(Fields { reader: self, node, what: name.to_owned(), misspelt: Vec::new() }),
            false => self.mistyped(name, node, "a mapping", "write `name: value` lines, indented alike"),
        }
    }

    /// A mapping with only the `known` names.
    pub(crate) fn fields(&'a self, name: &str, node: &'a Node, known: &[&'a str]) -> Option<Fields<'a>> {
        let mut fields = self.mapping(name, node)?;
        for field in node.fields().iter().filter(|field| !known.contains(&&*field.name)) {
            let unused = || known.iter().copied().filter(|name| node.field(name).is_none());
            fields.misspelt.extend(nearest(&field.name, unused()));
            let fix = suggest(&field.name, unused(), &format!("remove it; the fields are {}", quoted(known)));
            self.report(Kind::UnknownField, field.line, &format!("unknown field `{}` in `{name}`", field.name), &fix);
        }
        Some(fields)
    }

    pub(crate) fn text(&self, name: &str, node: &'a Node) -> Option<&'a str> {
        node.text().or_else(|| match node.value {
            Value::List(_) => self.mistyped(name, node, "text", "write one value, without brackets"),
            Value::Map(_) => self.mistyped(name, node, "text", "put it in quotes, since `: ` starts a mapping"),
            Value::Null => self.mistyped(name, node, "text", "give it a value"),
            _ => self.mistyped(name, node, "text", "put it in quotes"),
        })
    }

    pub(crate) fn filled_text(&self, name: &str, node: &'a Node) -> Option<&'a str> {
        let text = self.text(name, node)?;
        if text.trim().is_empty() { self.mistyped(name, node, "non-empty", "give it a value") } else { Some(text) }
    }

    pub(crate) fn choice<T: Copy>(&self, name: &str, node: &'a Node, choices: &[(&str, T)]) -> Option<T> {
        let names = || choices.iter().map(|(name, _)| *name);
        choices.iter().find(|(name, _)| node.text() == Some(name)).map(|(_, value)| *value).or_else(|| {
            let fix = suggest(node.text().unwrap_or_default(), names(), "write one of these");
            self.mistyped(name, node, &format!("one of {}", quoted(names())), &fix)
        })
    }

    pub(crate) fn number(&self, name: &str, node: &Node) -> Option<f64> {
        node.number().or_else(|| self.mistyped(name, node, "a number", &number_fix(name, node)))
    }

    /// A whole number from `least` up. `64.0` counts as 64.
    pub(crate) fn count(&self, name: &str, node: &Node, least: u32) -> Option<u32> {
        let Some(number) = node.number().filter(|number| number.fract() == 0.0) else {
            return self.mistyped(name, node, "one whole number", &number_fix(name, node));
        };
        match (f64::from(least)..=f64::from(COUNT_MAX)).contains(&number) {
            true => Some(number as u32),
            false => self.mistyped(name, node, &format!("from {least} to {COUNT_MAX}"), "correct the number"),
        }
    }

    pub(crate) fn list(&self, name: &str, node: &'a Node) -> Option<&'a [Node]> {
        match node.is_list() {
            true => Some(node.items()),
            false => self.mistyped(name, node, "a list", "write `[a, b]`, or start each element with `- `"),
        }
    }
}

fn number_fix(name: &str, node: &Node) -> String {
    match node.items() {
        [only] if only.number().is_some() => format!("remove the brackets: `{name}: {}`", only.to_json()),
        [_, _, ..] if name.starts_with("conc-") && name != "conc-list" => "use `conc-list` for several values".into(),
        _ if node.text().is_some() && node.loose_number().is_some() => "write it in plain digits, unquoted".into(),
        _ => "write a number, such as 8".into(),
    }
}

/// A mapping being read. A getter gives `None` for a field that is absent, null or, once reported, wrong.
pub(crate) struct Fields<'a> {
    pub reader: &'a Reader<'a>,
    pub node: &'a Node,
    what: String,
    /// Absent fields whose misspelling has been reported already.
    misspelt: Vec<&'a str>,
}

impl<'a> Fields<'a> {
    /// Whether the author wrote the field, or tried to.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.node.get(name).is_some() || self.misspelt.contains(&name)
    }

    /// The line of a field, or of the mapping if it lacks the field.
    pub(crate) fn line(&self, name: &str) -> u32 {
        self.node.field(name).map_or(self.node.line, |field| field.line)
    }

    pub(crate) fn place(&self, name: &str) -> Place {
        self.reader.place(self.line(name))
    }

    pub(crate) fn reject(&self, name: &str, message: &str, fix: &str) {
        self.reader.report(Kind::Schema, self.line(name), message, fix);
    }

    pub(crate) fn require(&self, names: &[&str]) {
        for name in names.iter().filter(|name| !self.has(name)) {
            self.reject(name, &format!("`{name}` is missing from `{}`", self.what), &format!("set `{name}`"));
        }
    }

    pub(crate) fn text(&self, name: &str) -> Option<&'a str> {
        self.reader.text(name, self.node.get(name)?)
    }

    pub(crate) fn filled_text(&self, name: &str) -> Option<&'a str> {
        self.reader.filled_text(name, self.node.get(name)?)
    }

    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.reader.choice(name, self.node.get(name)?, choices)
    }

    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        let node = self.node.get(name)?;
        node.flag().or_else(|| self.reader.mistyped(name, node, "true or false", "write `true` or `false`, unquoted"))
    }

    pub(crate) fn number(&self, name: &str) -> Option<f64> {
        self.reader.number(name, self.node.get(name)?)
    }

    pub(crate) fn count(&self, name: &str, least: u32) -> Option<u32> {
        self.reader.count(name, self.node.get(name)?, least)
    }

    pub(crate) fn list(&self, name: &str) -> Option<&'a [Node]> {
        self.reader.list(name, self.node.get(name)?)
    }

    pub(crate) fn filled_list(&self, name: &str) -> Option<&'a [Node]> {
        let items = self.list(name)?;
        if items.is_empty() {
            self.reject(name, &format!("`{name}` is an empty list"), "add at least one element");
        }
        Some(items)
    }

    pub(crate) fn mapping(&self, name: &str) -> Option<Fields<'a>> {
        self.reader.mapping(name, self.node.get(name)?)
    }

    pub(crate) fn fields(&self, name: &str, known: &[&'a str]) -> Option<Fields<'a>> {
        self.reader.fields(name, self.node.get(name)?, known)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.node.fields().iter().map(|field| &*field.name)
    }
}
