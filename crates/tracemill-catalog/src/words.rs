//! Small pieces of messages.

use std::fmt::Display;

/// The share of characters that a name must have right to be taken for a slip.
const LIKENESS_MIN: f64 = 0.6;

/// The candidate that `name` most likely misspells.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // No name is this long, and comparing costs the product of the lengths.
    let name = shorten(name, 200).to_lowercase().replace('_', "-");
    let score = |candidate: &str| {
        let candidate = shorten(candidate, 200).to_lowercase().replace('_', "-");
        let length = name.len().max(candidate.len()).max(1) as f64;
        let edits = strsim::osa_distance(&name, &candidate);
        let likeness = 1.0 - edits as f64 / length;
        let is_close = name.len() > 1 && (edits == 1 || candidate.starts_with(&name) || name.starts_with(&candidate));
        if is_close { likeness.max(LIKENESS_MIN + likeness / 10.0) } else { likeness }
    };
    let scored = candidates.into_iter().map(|candidate| (score(candidate), candidate));
    let best = scored.reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.filter(|(score, _)| *score >= LIKENESS_MIN).map(|(_, candidate)| candidate)
}

/// A fix that offers the nearest candidate, or else is `otherwise`.
pub(crate) fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    nearest(name, candidates).map_or_else(|| otherwise.to_owned(), |nearest| format!("did you mean `{nearest}`?"))
}

pub(crate) fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// "`a`, `b`"
pub(crate) fn quoted(items: impl IntoIterator<Item = impl Display>) -> String {
    join(items.into_iter().map(|item| format!("`{item}`")), ", ")
}

pub(crate) fn shorten(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((at, _)) => format!("{}...", &text[..at]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn slips_find_their_field() {
        let fields = ["tp", "ep", "num-worker", "conc-list", "conc-start", "image", "dp-attn"];
        for (slip, field) in [("num_worker", "num-worker"), ("imgae", "image"), ("TP", "tp"), ("conc", "conc-list")] {
            assert_eq!(nearest(slip, fields), Some(field));
        }
        assert_eq!(nearest("duration", fields), None);
    }
}
