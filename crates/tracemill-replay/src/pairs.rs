//! The `key:value` syntax of `--extra-inputs` and `--header`.

use serde_json::{Map, Value};

/// Reads items that are each a JSON object, or pairs separated by commas. Values of pairs pass through `convert`.
/// An error never quotes an item, which may hold a credential.
pub(crate) fn parse(items: &[String], convert: fn(&str) -> Value) -> Result<Map<String, Value>, String> {
    let mut pairs = Map::new();
    for (item, number) in items.iter().zip(1..) {
        if item.trim_start().starts_with('{') {
            let object: Map<_, _> = serde_json::from_str(item)
                .map_err(|error| format!("item {number} is not a JSON object ({error}); check its quotes"))?;
            pairs.extend(object);
            continue;
        }
        for pair in item.split(',').filter(|pair| !pair.trim().is_empty()) {
            let (key, value) = pair.split_once(':').filter(|(key, _)| !key.trim().is_empty()).ok_or_else(|| {
                format!("item {number} is not key:value; write a value that has a comma as JSON: {{\"key\":\"a,b\"}}")
            })?;
            pairs.insert(key.trim().to_owned(), convert(value.trim()));
        }
    }
    Ok(pairs)
}

/// Turns booleans, nulls, integers and plain decimals into JSON's own. `007` and `1e3` stay text.
pub(crate) fn typed(text: &str) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => return true.into(),
        "false" => return false.into(),
        "null" | "none" => return Value::Null,
        _ => {}
    }
    let digits = text.strip_prefix('-').unwrap_or(text);
    let whole = digits.split('.').next().unwrap_or_default();
    let is_plain =
        digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && (whole == "0" || !whole.starts_with('0'));
    let number = match digits.contains('.') {
        true => text.parse::<f64>().ok().map(Value::from),
        false => serde_json::from_str::<Value>(text).ok().filter(|number| !number.is_f64()),
    };
    number.filter(|_| is_plain).unwrap_or_else(|| text.into())
}

/// Reads `--header` items.
pub(crate) fn headers(items: &[String]) -> Result<Vec<(String, String)>, String> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(parse(items, |value| value.into())?.into_iter().map(|(name, value)| (name, text(value))).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pairs_and_json_objects_mix_and_the_last_value_wins() {
        let items = ["a:1, b: x:y ,", r#"{"c":{"d":[1,2]},"a":2}"#, "e:"].map(String::from);
        assert_eq!(
            Value::from(parse(&items, typed).unwrap()),
            json!({"a": 2, "b": "x:y", "c": {"d": [1, 2]}, "e": ""})
        );
    }

    #[test]
    fn only_plain_values_are_converted() {
        let texts = ["True", "FALSE", "None", "0", "-12", "0.5", ".5", "007", "1e3", "1.2.3", "inf", "-", "no"];
        let expected = json!([true, false, null, 0, -12, 0.5, 0.5, "007", "1e3", "1.2.3", "inf", "-", "no"]);
        assert_eq!(Value::from(texts.map(typed).to_vec()), expected);
    }

    #[test]
    fn an_error_does_not_quote_the_item() {
        for item in ["Bearer hunter22", ":hunter22", r#"{"a": hunter22}"#] {
            let error = parse(&[item.to_owned()], typed).unwrap_err();
            assert!(error.starts_with("item 1 ") && !error.contains("hunter22"), "{error}");
        }
    }
}
