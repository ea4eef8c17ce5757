use jiff::Timestamp;
use jiff::tz::Offset;

/// Makes text from a server or a trace safe to show as one line: it cannot move the cursor, start a line of its own
/// or reverse the direction of what follows.
pub fn one_line(text: &str) -> String {
    let is_steering = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace(is_steering, "\u{fffd}")
}

/// Makes text safe as a cell of a CSV file: a spreadsheet would run one that starts like a formula.
pub fn cell_text(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && text.parse::<f64>().is_err() { format!("'{text}") } else { text.to_owned() }
}

/// To the nearest microsecond and without an offset, as upstream writes it.
pub fn local_time(at_ns: u64, utc_offset_seconds: i32) -> Option<String> {
    let instant = Timestamp::from_nanosecond(i128::from(at_ns) + 500).ok()?;
    Some(format!("{:.6}", Offset::from_seconds(utc_offset_seconds).ok()?.to_datetime(instant)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_starts_like_a_formula_is_quoted() {
        let cells = ["=1+1", "  @a", "\tb", "-2+3", "-2", "+Inf", "a=b"].map(super::cell_text);
        assert_eq!(cells, ["'=1+1", "'  @a", "'\tb", "'-2+3", "-2", "+Inf", "a=b"]);
    }
}
