//! Makes up the code, logs and remarks of a coding session. All of it is ASCII.

use rand::RngExt;
use rand::seq::IndexedRandom;

/// Snippets, separated by blank lines. `$` and a letter stands for a made-up word; see [`fill`].
const TEMPLATES: &str = include_str!("templates.txt");

const NOUNS: &str = "account address batch block branch bucket buffer cache channel client column command config \
    connection context cursor device document entry event field file filter frame graph group handle header image \
    index input item job key label layer limit line link list lock message method metric model module name node offset \
    option order output owner packet page parser path payload policy pool port query queue range reader record region \
    report request resource response result route row rule schema scope server service session signal size socket \
    source state status stream table target task template thread timeout token tree user value version window worker";
const VERBS: &str = "add apply build check clear close collect compare compute convert copy create decode delete \
    encode fetch find flush format insert load merge move open parse read register remove render reset resolve retry \
    save scan send sort split start store update validate write";
const ADJECTIVES: &str = "active broken cached closed current default empty expired extra failed final hidden idle \
    invalid large local missing nested old open partial pending private ready remote shared stale unknown unused valid";

/// A line, or several, cut after its first word. Every tokenizer in use starts a new token at that cut, so lines can
/// be put in any order and keep their tokens.
pub(super) struct Line {
    /// The indentation and the first word, which is fixed by the template.
    pub head: &'static str,
    /// Starts with a space and ends with a newline.
    pub rest: String,
}

struct Words {
    nouns: Vec<&'static str>,
    verbs: Vec<&'static str>,
    adjectives: Vec<&'static str>,
}

/// Every template once per round, with fresh words.
pub(super) fn lines(rounds: usize, rng: &mut impl RngExt) -> Vec<Line> {
    let list = |words: &'static str| words.split_whitespace().collect();
    let words = Words { nouns: list(NOUNS), verbs: list(VERBS), adjectives: list(ADJECTIVES) };
    let mut lines: Vec<Line> = Vec::new();
    for template in (0..rounds).flat_map(|_| TEMPLATES.lines()) {
        let head = head_of(template);
        if let Some(head) = head {
            lines.push(Line { head, rest: String::new() });
        }
        if let Some(line) = lines.last_mut() {
            fill(&template[head.map_or(0, str::len)..], &words, rng, &mut line.rest);
            line.rest.push('\n');
        }
    }
    lines
}

/// A few hundred tokens of the pool's kind of text, from lines of every sort. It is no part of any prompt.
pub fn sample() -> String {
    let lines = lines(1, &mut <rand_pcg::Pcg64 as rand::SeedableRng>::seed_from_u64(1));
    lines.iter().step_by(3).flat_map(|line| [line.head, &line.rest]).collect()
}

fn head_of(template: &str) -> Option<&str> {
    let (word, rest) = template.trim_start().split_once(' ')?;
    let is_clean_cut = word.chars().all(|c| c.is_ascii_alphabetic()) && !rest.starts_with(' ');
    is_clean_cut.then(|| &template[..template.len() - rest.len() - 1])
}

fn fill(template: &str, words: &Words, rng: &mut impl RngExt, out: &mut String) {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    let mut parts = template.split('$');
    out.extend(parts.next());
    for part in parts {
        let [noun, other, verb, adjective] = [&words.nouns, &words.nouns, &words.verbs, &words.adjectives]
            .map(|list| list.choose(rng).copied().unwrap_or_default());
        let (kind, literal) = part.split_at(part.len().min(1));
        out.push_str(&match kind {
            "w" => noun.to_owned(),
            "v" => verb.to_owned(),
            "a" => adjective.to_owned(),
            "n" => format!("{noun}_{other}"),
            "c" => format!("{verb}{}", capitalised(noun)),
            "T" => capitalised(noun) + &capitalised(other),
            "p" => format!("src/{noun}/{other}.py"),
            "d" => rng.random_range(1..200).to_string(),
            "h" => format!("{:x}", rng.random_range(0xa00..0x1000)),
            other => format!("${other}"),
        });
        out.push_str(literal);
    }
}
