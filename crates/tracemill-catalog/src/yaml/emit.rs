//! Writes YAML that reads back as the same values.

use super::node::{Node, Value};
use super::scalar;

/// Text as a scalar, quoted unless it is plainly a name or a link.
pub(crate) fn scalar_text(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@*".contains(c))
        && !text.ends_with(':')
        && matches!(scalar::resolve(text), Value::Text(_));
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
            format!("\\u{:04x}", c as u32)
        }
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A document in block style.
pub(crate) fn block(node: &Node) -> String {
    let indented = |text: &str| text.lines().map(|line| format!("  {line}\n")).collect::<String>();
    let is_block = |node: &Node| !node.fields().is_empty() || !node.items().is_empty();
    match &node.value {
        Value::Null => "null\n".to_owned(),
        Value::Bool(flag) => format!("{flag}\n"),
        Value::Int(number) => format!("{number}\n"),
        Value::Float(number) if number.is_nan() => ".nan\n".to_owned(),
        Value::Float(number) if number.is_infinite() => format!("{number}\n").replace("inf", ".inf"),
        Value::Float(number) if number.fract() == 0.0 => format!("{number:.1}\n"),
        Value::Float(number) => format!("{number}\n"),
        Value::Text(text) => scalar_text(text) + "\n",
        Value::Date(text) => format!("{text}\n"),
        Value::List(items) if items.is_empty() => "[]\n".to_owned(),
        Value::List(items) => items.iter().map(|item| format!("- {}", &indented(&block(item))[2..])).collect(),
        Value::Map(fields) if fields.is_empty() => "{}\n".to_owned(),
        Value::Map(fields) => {
            let lines = fields.iter().map(|field| match is_block(&field.node) {
                true => format!("{}:\n{}", scalar_text(&field.name), indented(&block(&field.node))),
                false => format!("{}: {}", scalar_text(&field.name), block(&field.node)),
            });
            lines.collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Document;
    use crate::source::Source;

    #[test]
    fn what_is_written_reads_back_equal() {
        let text =
            r#"a: [1, 2.0, 1.0e-7, "3", "no", ~, [], {}, [[x]], {b: "c: d", "on": "\t\"é\\\n\u0085 #"}, "*x", "x:"]"#;
        let read = |text: &str| Document::parse(Source::new("a", text)).root.unwrap();
        assert_eq!(read(&super::block(&read(text))), read(text));
    }
}
