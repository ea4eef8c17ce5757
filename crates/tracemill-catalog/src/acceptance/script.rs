//! The acceptance settings of a shell script, as far as reading it without running it can tell.

use std::collections::HashMap;
use std::sync::Arc;

use super::recipe::{Engine, SGLANG_LENGTH, TRT_ACCEPTED};
use crate::scripts::code;
use crate::source::{Place, Source};

const DRAFT_SETTINGS: [&str; 6] = [
    "num_speculative_tokens",
    "--num-speculative-tokens",
    "--speculative-num-steps",
    "--speculative-dspark-block-size",
    "max_draft_len",
    "num_nextn_predict_layers",
];
const FORCING_SETTINGS: [(&str, Engine); 4] = [
    ("synthetic_acceptance_length", Engine::Vllm),
    (SGLANG_LENGTH, Engine::Sglang),
    (TRT_ACCEPTED, Engine::TensorRt),
    ("--spec-decode-acceptance-length", Engine::Atom),
];

#[derive(Default)]
pub(crate) struct ScriptSpeculation {
    /// All that the script may choose. Empty if any of them is computed.
    pub draft_lengths: Vec<u32>,
    /// The acceptance lengths that it spells out.
    pub forced: Vec<(f64, Engine, Place)>,
    /// The first line that forces a length, spelt out or computed.
    pub forcing: Option<(Engine, Place)>,
    pub knows_evals: bool,
}

/// Each variable's assignments, with their lines.
type Assignments<'a> = HashMap<&'a str, Vec<(&'a str, u32)>>;

impl ScriptSpeculation {
    pub(crate) fn of(script: &Arc<Source>) -> Self {
        let lines =
            || (1..).zip(script.text.lines().map(code)).filter(|(_, line)| !line.trim_start().starts_with("echo "));
        let mut assignments = Assignments::new();
        for (number, line) in lines() {
            for (name, value) in line.split([' ', '\t', ';']).filter_map(|word| word.split_once('=')) {
                assignments.entry(name).or_default().push((value, number));
            }
        }
        let mut found = Self { knows_evals: lines().any(|(_, line)| line.contains("EVAL_ONLY")), ..Self::default() };
        let mut drafts = Vec::new();
        for (number, line) in lines() {
            let values = |name: &str| Some(numbers(value_after(line, name)?, number, &assignments, 0));
            drafts.extend(DRAFT_SETTINGS.into_iter().filter_map(values).flatten());
            for (engine, lengths) in
                FORCING_SETTINGS.into_iter().filter_map(|(name, engine)| Some((engine, values(name)?)))
            {
                found.forcing.get_or_insert_with(|| (engine, script.at(number)));
                let lengths = lengths.into_iter().flatten().filter(|&(length, _)| length > 0.0);
                found.forced.extend(lengths.map(|(length, line)| (length + engine.offset(), engine, script.at(line))));
            }
        }
        found.draft_lengths =
            drafts.into_iter().map(|draft| Some(draft?.0 as u32)).collect::<Option<_>>().unwrap_or_default();
        found.draft_lengths.sort_unstable();
        found.draft_lengths.dedup();
        found.forced.sort_by_key(|(.., place)| place.line);
        found.forced.dedup_by_key(|(.., place)| place.line);
        found
    }
}

/// What follows `name` where the line sets it as a flag, a variable, or a JSON or YAML field.
fn value_after<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let (before, after) = line.split_once(name)?;
    let after = after.trim_start_matches(['"', '\'', '\\']);
    let value =
        after.strip_prefix(['=', ':']).or_else(|| after.strip_prefix(' ').filter(|_| name.starts_with("--")))?;
    (!before.ends_with(['$', '{'])).then_some(value)
}

/// The numbers that a word may stand for, with the lines that spell them. `None` for one that is computed.
fn numbers(word: &str, line: u32, assignments: &Assignments, depth: u8) -> Vec<Option<(f64, u32)>> {
    const VALUES_MAX: usize = 32;
    let word = word.trim_start_matches([' ', '"', '\'', '\\']);
    let Some(variable) = word.strip_prefix('$') else {
        let digits = word.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        return vec![digits.parse().ok().map(|number| (number, line))];
    };
    let variable = variable.trim_start_matches('{');
    let (name, rest) =
        variable.split_at(variable.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(variable.len()));
    let earlier = assignments.get(name).into_iter().flatten().filter(|(_, at)| *at < line && depth < 3);
    let mut values: Vec<_> =
        earlier.flat_map(|&(value, at)| numbers(value, at, assignments, depth + 1)).take(VALUES_MAX).collect();
    if values.is_empty() {
        values = rest
            .strip_prefix(":-")
            .filter(|_| depth < 3)
            .map_or(vec![None], |default| numbers(default, line, assignments, depth + 1));
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(script: &str) -> (Vec<u32>, Vec<(f64, u32)>, bool) {
        let found = ScriptSpeculation::of(&Source::new("a.sh", script));
        (
            found.draft_lengths,
            found.forced.iter().map(|(length, _, place)| (*length, place.line)).collect(),
            found.forcing.is_some(),
        )
    }

    #[test]
    fn values_are_followed_through_variables_and_branches() {
        let script = r#"if small; then K=7; AL=3.84; else
  K="${K_LARGE:-3}"
  AL=3.00  # not SGLANG_SIMULATE_ACC_LEN=9
fi
SPEC="{\"num_speculative_tokens\": $K, \"synthetic_acceptance_length\": ${AL}}"
"#;
        assert_eq!(read(script), (vec![3, 7], vec![(3.84, 1), (3.0, 3)], true));
    }

    #[test]
    fn each_engine_has_its_spelling() {
        assert_eq!(
            read("export SGLANG_SIMULATE_ACC_LEN=2.5\nserve --speculative-num-steps 2"),
            (vec![2], vec![(2.5, 1)], true)
        );
        assert_eq!(
            read("  max_draft_len: 3\nTLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS='1.5'"),
            (vec![3], vec![(2.5, 2)], true)
        );
        assert_eq!(
            read("a --num-speculative-tokens=$((N)) --spec-decode-acceptance-length \"$(f)\""),
            (vec![], vec![], true)
        );
        assert_eq!(
            read("unset SGLANG_SIMULATE_ACC_LEN X\ntest ${SGLANG_SIMULATE_ACC_LEN:-0}"),
            (vec![], vec![], false)
        );
    }
}
