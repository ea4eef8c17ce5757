//! Keeps credentials out of files and messages.

use serde_json::Value;

use crate::pairs;

pub(crate) const REDACTED: &str = "<redacted>";
/// Hiding a shorter text wherever it occurs would garble ordinary words.
const MIN_SECRET_BYTES: usize = 6;

/// Texts that a server may echo in an error.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// Adds a value, and its last word too, since `Bearer KEY` comes back as `KEY`.
    pub(crate) fn add(&mut self, value: &str) {
        let forms = [Some(value), value.rsplit(' ').next()].into_iter().flatten();
        self.0.extend(forms.filter(|form| form.len() >= MIN_SECRET_BYTES).map(str::to_owned));
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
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

/// The command line for a run's files, quoted for a shell. Any header may be a credential, so none keeps its value.
pub(crate) fn command_line(arguments: &[String]) -> String {
    let mut flag = "";
    let mut words = vec!["tracemill".to_owned()];
    for argument in arguments {
        let value_at = match argument.as_bytes() {
            [b'-', b'-', ..] => argument.find('=').map_or(argument.len(), |at| at + 1),
            [b'-', letter, b'=', ..] if letter.is_ascii_alphabetic() => 3,
            [b'-', letter, ..] if letter.is_ascii_alphabetic() => 2,
            _ => 0,
        };
        let (prefix, value) = argument.split_at(value_at);
        if !prefix.is_empty() {
            flag = prefix.trim_end_matches('=');
        }
        words.push(quoted(&format!("{prefix}{}", hide_value(flag, value))));
    }
    words.join(" ")
}

fn hide_value(flag: &str, value: &str) -> String {
    let items = [value.to_owned()];
    match flag {
        _ if value.is_empty() => String::new(),
        "--api-key" => REDACTED.to_owned(),
        "--header" | "-H" => {
            let headers = pairs::headers(&items).unwrap_or_default();
            headers.iter().map(|(name, _)| format!("{name}:{REDACTED}")).collect::<Vec<_>>().join(",")
        }
        "--extra-inputs" => {
            let fields = Value::from(pairs::parse(&items, pairs::typed).unwrap_or_default());
            let hidden = Secrets::default().hide_fields(&fields);
            if hidden == fields { value.to_owned() } else { hidden.to_string() }
        }
        _ if value.contains(['@', '?'])
            && (value.contains("://") || matches!(flag, "--url" | "-u" | "--server-metrics")) =>
        {
            super::urls::parse(value).map_or(REDACTED.to_owned(), |url| super::urls::shown(&url))
        }
        "--endpoint" | "--custom-endpoint" => {
            value.split_once('?').map_or(value.to_owned(), |(route, _)| format!("{route}?{REDACTED}"))
        }
        _ => value.to_owned(),
    }
}

fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=:,./@+%".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_flag_leaves_a_credential_in_the_command_line() {
        let line = "profile --api-key s1 --api-key=s2 -H A:s3,B:s4 {\"C\":\"s5\"} -HD:s6 --header=E:s7 \
                    -u me:s8@host host?k=s9 --extra-inputs api_key:sa max_tokens:5 --otel-url http://u:sb@h -m it's";
        let arguments: Vec<_> = line.split_whitespace().map(String::from).collect();
        assert_eq!(
            command_line(&arguments).replace(REDACTED, "*"),
            "tracemill profile --api-key '*' '--api-key=*' -H 'A:*,B:*' 'C:*' '-HD:*' '--header=E:*' -u http://host \
             'http://host?k=*' --extra-inputs '{\"api_key\":\"*\"}' max_tokens:5 --otel-url http://h -m 'it'\\''s'"
        );
    }

    #[test]
    fn an_echoed_key_is_scrubbed_with_or_without_its_scheme() {
        let mut secrets = Secrets::default();
        secrets.add("Bearer sk-12345");
        secrets.add("no");
        assert_eq!(secrets.scrub("no key sk-12345 in Bearer sk-12345"), "no key <redacted> in <redacted>");
    }
}
