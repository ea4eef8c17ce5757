//! Keeps credentials out of files and messages.

use serde_json::Value;

pub(super) const REDACTED: &str = "<redacted>";
/// Hiding a shorter text wherever it occurs would garble ordinary words.
const MIN_SECRET_BYTES: usize = 6;

const MAX_QUOTED_CHARS: usize = 300;

/// Texts that a server may echo in an error.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// Adds a value, and its last word too, since `Bearer KEY` comes back as `KEY`.
    pub(super) fn add(&mut self, value: &str) {
        let forms = [Some(value), value.rsplit(' ').next()].into_iter().flatten();
        self.0.extend(forms.filter(|form| form.len() >= MIN_SECRET_BYTES).map(str::to_owned));
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }

    /// A server's text, scrubbed and cut to fit in one line of a message.
    pub(crate) fn quote(&self, text: &str) -> String {
        let line = tracemill_measure::one_line(&self.scrub(text));
        match line.char_indices().nth(MAX_QUOTED_CHARS) {
            Some((end, _)) => format!("{}...", &line[..end]),
            None => line,
        }
    }

    /// A copy of request fields without the values of those that are named like a credential, which are remembered.
    pub(crate) fn hide_fields(&mut self, value: &Value) -> Value {
        let Value::Object(fields) = value else { return value.clone() };
        let hide = |(name, value): (&String, &Value)| {
            if !is_credential_name(name) {
                return (name.clone(), self.hide_fields(value));
            }
            self.add(value.as_str().unwrap_or_default());
            (name.clone(), REDACTED.into())
        };
        Value::Object(fields.iter().map(hide).collect())
    }
}

fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    let endings =
        ["apikey", "accesskey", "authorization", "password", "secret", "accesstoken", "authtoken", "apitoken"];
    ["key", "token", "hftoken"].contains(&name.as_str()) || endings.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echoed_key_is_scrubbed_with_or_without_its_scheme() {
        let mut secrets = Secrets::default();
        secrets.add("Bearer sk-12345");
        secrets.add("no");
        assert_eq!(secrets.scrub("no key sk-12345 in Bearer sk-12345"), "no key <redacted> in <redacted>");
    }
}
