//! The command line as a run's files state it.

use serde_json::Value;

use super::secrets::{REDACTED, Secrets};
use super::urls;
use crate::pairs;

const URL_FLAGS: [&str; 4] = ["--url", "-u", "--base-url", "--server-metrics"];

/// Quoted for a shell. Any header may be a credential, so none keeps its value.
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
        _ if value.contains(['@', '?']) && (value.contains("://") || URL_FLAGS.contains(&flag)) => {
            let hide = |url| urls::parse(url).map_or(REDACTED.to_owned(), |url| urls::shown(&url));
            urls::split(value).into_iter().map(hide).collect::<Vec<_>>().join(",")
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
    fn every_url_of_a_list_loses_its_credentials() {
        for (flag, urls, shown) in [
            ("--url", "http://a:s1@one,http://b:s2@two", "http://one,http://two"),
            ("--url", "http://one,http://b:s2@two?k=s3,s4", "'http://one,http://two?k=*'"),
            ("--server-metrics", "one?k=s1,https://b:s2@two", "'http://one?k=*,https://two'"),
            ("--base-url", "a:s1@one", "http://one"),
        ] {
            let line = command_line(&[flag, urls].map(String::from)).replace(REDACTED, "*");
            assert_eq!(line, format!("tracemill {flag} {shown}"));
        }
    }
}
