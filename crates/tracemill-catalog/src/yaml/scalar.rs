//! What an unquoted scalar means in YAML 1.1.

use super::node::Value;

pub(super) fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Value::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Value::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '.')) => {
            Value::Text(text.into())
        }
        _ if is_date(text) => Value::Date(text.into()),
        _ => number(text).unwrap_or_else(|| Value::Text(text.into())),
    }
}

fn number(text: &str) -> Option<Value> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let whole = |magnitude: f64| match magnitude < 2f64.powi(53) {
        true => Value::Int((sign * magnitude) as i64),
        false => Value::Float(sign * magnitude),
    };
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") {
        return Some(Value::Float(sign * f64::INFINITY));
    }
    if let Ok(number) = text.parse()
        && !unsigned.starts_with('0')
    {
        return Some(Value::Int(number));
    }
    if let Some((integer, rest)) = unsigned.split_once('.') {
        let (fraction, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "+0"));
        let leading = if integer.is_empty() && text == unsigned { fraction } else { integer };
        let well_formed = leading.starts_with(|c: char| c.is_ascii_digit()) && exponent.starts_with(['-', '+']);
        return text.replace('_', "").parse().ok().filter(|_| well_formed).map(Value::Float);
    }
    let magnitude = match unsigned.as_bytes() {
        [b'0', b'x', ..] => digits(&unsigned[2..], 16),
        [b'0', b'b', ..] => digits(&unsigned[2..], 2),
        [b'0', ..] => digits(unsigned, 8),
        [b'1'..=b'9', ..] => {
            let mut parts = unsigned.split(':');
            let first = digits(parts.next()?, 10)?;
            parts.try_fold(first, |sum, part| {
                Some(sum * 60.0 + digits(part, 10).filter(|&n| n < 60.0 && part.len() < 3)?)
            })
        }
        _ => None,
    };
    magnitude.map(whole)
}

fn digits(text: &str, radix: u32) -> Option<f64> {
    let mut digits = text.chars().filter(|&c| c != '_').peekable();
    digits.peek()?;
    digits.try_fold(0.0, |sum, c| Some(sum * f64::from(radix) + f64::from(c.to_digit(radix)?)))
}

fn is_date(text: &str) -> bool {
    let fits = |shape: &str| {
        text.len() >= shape.len()
            && text.bytes().zip(shape.bytes()).all(|(c, s)| if s == b'0' { c.is_ascii_digit() } else { c == s })
    };
    let is_time = || text[19..].bytes().all(|c| c.is_ascii_digit() || b".Z+-: ".contains(&c));
    (text.len() == 10 && fits("0000-00-00"))
        || ((fits("0000-00-00T00:00:00") || fits("0000-00-00 00:00:00")) && is_time())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The right-hand sides are what PyYAML 6 gives.
    #[test]
    fn scalars_resolve_as_in_pyyaml() {
        let cases = [
            ("2_063_837", "Int(2063837)"),
            ("-12", "Int(-12)"),
            ("0", "Int(0)"),
            ("010", "Int(8)"),
            ("08", "Text(\"08\")"),
            ("0x1F", "Int(31)"),
            ("0b11", "Int(3)"),
            ("4:00:00", "Int(14400)"),
            ("04:00:00", "Text(\"04:00:00\")"),
            ("0.80", "Float(0.8)"),
            (".5", "Float(0.5)"),
            ("64.", "Float(64.0)"),
            ("1.0e+3", "Float(1000.0)"),
            ("1.0e3", "Text(\"1.0e3\")"),
            ("1e3", "Text(\"1e3\")"),
            ("1.6.0", "Text(\"1.6.0\")"),
            ("4x8x16", "Text(\"4x8x16\")"),
            ("-", "Text(\"-\")"),
            (".", "Text(\".\")"),
            ("off", "Bool(false)"),
            ("y", "Text(\"y\")"),
            ("None", "Text(\"None\")"),
            ("~", "Null"),
            ("2026-08-22", "Date(\"2026-08-22\")"),
            ("2026-08-22-nightly", "Text(\"2026-08-22-nightly\")"),
        ];
        for (text, value) in cases {
            assert_eq!(format!("{:?}", resolve(text)), value, "{text}");
        }
    }
}
