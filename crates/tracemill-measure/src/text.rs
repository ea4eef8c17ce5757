/// Makes text from a server or a trace safe to show as one line: it cannot move the cursor, start a line of its own
/// or reverse the direction of what follows.
pub fn one_line(text: &str) -> String {
    let is_steering = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace(is_steering, "\u{fffd}")
}
