//! Points, evals or anything else that is a list of objects, as CSV.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Map, Value};
use tracemill_measure::cell_text;

/// One line for each item, and one column for each value in any of them. A nested value's column is its path joined
/// by dots, except that a metric goes by its own name.
pub fn write_csv<T: Serialize>(out: &mut dyn Write, items: &[T]) -> io::Result<()> {
    // Items are flattened twice, so that only one is held at a time.
    let mut columns = Map::new();
    for item in items {
        for (name, cell) in flat(item)? {
            let is_used = columns.entry(name).or_insert(false.into());
            *is_used = (*is_used == true || !cell.is_null()).into();
        }
    }
    // An object that is absent in one item must not leave an empty column beside those of its members.
    let has_members =
        |name: &str| columns.keys().any(|other| other.strip_prefix(name).is_some_and(|r| r.starts_with('.')));
    let names: Vec<&String> = columns
        .iter()
        .filter(|(name, is_used)| **is_used == true || !has_members(name))
        .map(|(name, _)| name)
        .collect();
    let mut lines = csv::Writer::from_writer(out);
    if !names.is_empty() {
        lines.write_record(names.iter().map(|name| cell_text(name))).map_err(io_error)?;
    }
    for item in items {
        let cells = flat(item)?;
        lines
            .write_record(names.iter().map(|name| cells.get(*name).map(cell).unwrap_or_default()))
            .map_err(io_error)?;
    }
    lines.flush()
}

pub fn write_csv_cells(out: &mut dyn Write, rows: &[Vec<String>]) -> io::Result<()> {
    let mut lines = csv::Writer::from_writer(out);
    rows.iter().try_for_each(|row| lines.write_record(row.iter().map(|cell| cell_text(cell)))).map_err(io_error)?;
    lines.flush()
}

/// Keeps the kind of the error, so that a closed pipe is still known as one.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn flat(item: &impl Serialize) -> io::Result<Map<String, Value>> {
    fn add(cells: &mut Map<String, Value>, path: String, value: Value) {
        let Value::Object(members) = value else {
            cells.insert(path, value);
            return;
        };
        for (name, member) in members {
            let is_bare = path.is_empty() || (path == "metrics" && !cells.contains_key(&name));
            add(cells, if is_bare { name } else { format!("{path}.{name}") }, member);
        }
    }
    let mut cells = Map::new();
    add(&mut cells, String::new(), serde_json::to_value(item)?);
    Ok(cells)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => cell_text(text),
        Value::Array(items) => {
            let text =
                |item: &Value| item["message"].as_str().or(item.as_str()).map_or(item.to_string(), str::to_owned);
            cell_text(&items.iter().map(text).collect::<Vec<_>>().join(" | "))
        }
        other => other.to_string(),
    }
}
