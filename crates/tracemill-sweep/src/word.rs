//! The words of a command. No shell ever reads them, so a value from a config stays one argument.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// No argument can hold this, so no value can pass for a slot.
const MARK: char = '\0';
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];

pub(crate) type Variables = BTreeMap<String, Word>;

/// What is known only once a job runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Slot {
    Tracemill,
    Host,
    Port,
    /// The folder of the try.
    Dir,
    Seed,
    /// Those that the try has left to run, separated by spaces.
    Concurrencies,
    FirstConcurrency,
}

impl Slot {
    fn name(self) -> &'static str {
        ["TRACEMILL", "HOST", "PORT", "DIR", "SEED", "CONC_LIST", "CONC"][self as usize]
    }
}

impl std::fmt::Display for Slot {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{MARK}{}{MARK}", self.name())
    }
}

/// Text with slots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Word(String);

impl Word {
    /// Text from a user or a config.
    pub(crate) fn of(text: impl ToString) -> Self {
        Self(text.to_string().replace(MARK, "\u{fffd}"))
    }

    /// tracemill's own text, which may have slots.
    pub(crate) fn own(text: impl ToString) -> Self {
        Self(text.to_string())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn has_slot(&self) -> bool {
        self.0.contains(MARK)
    }

    /// Plain text and the names of slots, in turn.
    fn parts(&self) -> impl Iterator<Item = (bool, &str)> {
        self.0.split(MARK).enumerate().map(|(index, part)| (index % 2 == 1, part))
    }

    /// A slot without a value stays open.
    pub(crate) fn fill(&self, values: &[(Slot, String)]) -> Self {
        let value = |name: &str| values.iter().find(|(slot, _)| slot.name() == name).map(|(_, value)| value.clone());
        let filled = self.parts().map(|(is_slot, part)| match is_slot {
            true => value(part).unwrap_or_else(|| format!("{MARK}{part}{MARK}")),
            false => part.to_owned(),
        });
        Self(filled.collect())
    }

    /// As a shell would have to be given it, with each open slot as a variable.
    pub(crate) fn quoted(&self) -> String {
        let parts = self.parts().filter(|(_, part)| !part.is_empty());
        let text: String =
            parts.map(|(is_slot, part)| if is_slot { format!("${{{part}}}") } else { quote(part) }).collect();
        if text.is_empty() { quote("") } else { text }
    }
}

pub(crate) fn quote(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

pub(crate) fn line(words: &[Word]) -> String {
    words.iter().map(Word::quoted).collect::<Vec<_>>().join(" ")
}

/// Splits tracemill's own text at spaces.
pub(crate) fn own_words(text: &str) -> impl Iterator<Item = Word> + use<> {
    text.split_whitespace().map(Word::own).collect::<Vec<_>>().into_iter()
}

/// Replaces each `{name}` by the variable `NAME`. `{{name}}` stands for `{name}`, and other braces for themselves.
pub(crate) fn render(templates: &[String], variables: &Variables) -> Result<Vec<Word>, String> {
    let render_at =
        |(index, template): (usize, &String)| render_one(template, variables, awaits_shell_text(&templates[..index]));
    templates.iter().enumerate().map(render_at).collect()
}

/// Whether a shell would run the word that follows these: the first that is no option, after one with a `c`.
fn awaits_shell_text(words: &[String]) -> bool {
    let is_shell = |word: &String| SHELLS.iter().any(|shell| word.rsplit(['/', '=']).next() == Some(shell));
    let has_letter = |word: &str, letters: &[char]| {
        word.starts_with(['-', '+']) && !word.starts_with("--") && word.contains(letters)
    };
    let after_shell = words.iter().position(is_shell).map_or(&[][..], |shell| &words[shell + 1..]);
    let Some(flag) = after_shell.iter().rposition(|word| has_letter(word, &['c'])) else { return false };
    after_shell[flag..].windows(2).all(|pair| pair[1].starts_with(['-', '+']) || has_letter(&pair[0], &['o', 'O']))
}

pub(crate) fn render_one(template: &str, variables: &Variables, is_shell_text: bool) -> Result<Word, String> {
    let template = Word::of(template).0;
    let (mut word, mut rest) = (String::new(), &*template);
    while let Some((before, after)) = rest.split_once('{') {
        word += before;
        let is_in_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let (name, end) = after.split_at(after.find(|c| !is_in_name(c)).unwrap_or(after.len()));
        let is_placeholder =
            name.starts_with(|c: char| c.is_ascii_lowercase()) && end.starts_with('}') && !before.ends_with('$');
        if !is_placeholder {
            word.push('{');
            rest = after;
        } else if before.is_empty() && word.ends_with('{') && end.starts_with("}}") {
            word += name;
            rest = &end[1..];
        } else {
            let variable = name.to_uppercase();
            let Some(value) = variables.get(&variable) else {
                let known: Vec<_> = variables.keys().map(|name| name.to_lowercase()).collect();
                return Err(format!("`{{{name}}}` is no placeholder here; there are: {}", known.join(", ")));
            };
            if is_shell_text {
                return Err(format!("`{{{name}}}` would become shell text; write \"${variable}\" there"));
            }
            word += &value.0;
            rest = &end[1..];
        }
    }
    Ok(Word(word + rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(templates: &[&str]) -> Result<String, String> {
        let hostile = format!("it's $(x) {{port}} {}", Slot::Port);
        let variables = [("MODEL".to_owned(), Word::of(hostile)), ("PORT".to_owned(), Word::own(Slot::Port))].into();
        let words = render(&templates.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>(), &variables)?;
        Ok(line(&words.iter().map(|word| word.fill(&[(Slot::Port, "80".to_owned())])).collect::<Vec<_>>()))
    }

    #[test]
    fn a_value_is_never_read_again() {
        assert_eq!(rendered(&["{model}", "p={port}"]).unwrap(), "'it'\\''s $(x) {port} \u{fffd}PORT\u{fffd}' p=80");
    }

    #[test]
    fn other_braces_stay() {
        let words = [r#"{"a":{"b":{port}}}"#, "${port}", "{{port}}", "{", "{1}", ""];
        assert_eq!(rendered(&words).unwrap(), r#"'{"a":{"b":80}}' '${port}' '{port}' '{' '{1}' ''"#);
    }

    #[test]
    fn slips_are_refused() {
        assert!(rendered(&["{modle}"]).unwrap_err().contains("there are: model, port"));
        assert!(rendered(&["docker", "/bin/bash", "-lc", "serve {model}"]).unwrap_err().contains("\"$MODEL\""));
        for start in ["docker run --entrypoint=bash image -c", "bash -c --", "bash -ceuo pipefail", "sh -c -e"] {
            assert!(rendered(&Vec::from_iter(start.split(' ').chain(["serve {model}"]))).is_err(), "{start}");
        }
        assert!(rendered(&["server", "-c", "{port}"]).is_ok());
        assert!(rendered(&["sh", "-c", "exec \"$@\"", "sh", "{model}"]).is_ok());
    }
}
