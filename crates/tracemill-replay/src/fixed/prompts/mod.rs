//! Prompts of exact token lengths, none of which is ever tokenized or stored.
//!
//! Like upstream's, a prompt is a run of the vocabulary in the order of its ids. Here the run keeps to whole words,
//! which encode to the same token wherever they stand, so a prompt of N tokens is a slice of N words.

use std::collections::HashSet;
use std::ops::Range;

use rayon::prelude::*;
use tracemill_measure::Warning;
use tracemill_workload::text::{ChatTemplate, Tokenizer};

use super::plan::{Plan, Shape};
use crate::Error;
use crate::error::usage;

/// Stands for the prompt in a template or a request. It is a character for private use.
pub(super) const PLACEHOLDER: &str = "\u{e000}";
/// A load too small to use the whole vocabulary takes an even sample of it, for a quick start.
const MIN_SAMPLED_IDS: u32 = 4096;
/// About one token in three is a whole word.
const IDS_PER_WORD: u32 = 4;
const IDS_PER_TASK: usize = 2048;
const MIN_WORDS: usize = 8;
/// How many short texts, of how many words, show what a tokenizer adds to the words.
const TRIALS: (usize, u32) = (16, 48);

/// The text before and after a user's message.
#[derive(Default)]
pub(super) struct Frame {
    before: String,
    after: String,
}

impl Frame {
    /// DeepSeek-V4 in thinking mode. Its repository has code for this, and no template.
    pub(super) fn deepseek_v4() -> Self {
        Self {
            before: "<｜begin▁of▁sentence｜><｜User｜>".to_owned(), after: "<｜Assistant｜><think>".to_owned()
        }
    }

    pub(super) fn of(template: &ChatTemplate) -> Result<Self, Error> {
        match template.render(&[("user", PLACEHOLDER)])?.split(PLACEHOLDER).collect::<Vec<_>>()[..] {
            [before, after] => Ok(Self { before: before.to_owned(), after: after.to_owned() }),
            _ => Err(usage("the chat template does not hold the user's message once; leave out --use-chat-template")),
        }
    }

    fn count(&self, message: &str, tokenizer: &Tokenizer) -> Result<u32, Error> {
        Ok(tokenizer.encode(&format!("{}{message}{}", self.before, self.after))?.len() as u32)
    }
}

pub(super) struct Prompts {
    pub(super) plan: Plan,
    /// The inside of a JSON string: the words, then the frame's start with the shared prefix, then the frame's end.
    escaped: String,
    /// Where each word starts, and then where the last one ends.
    starts: Vec<usize>,
    opening: Range<usize>,
    /// The tokens of a prompt besides its own words.
    pub(super) shared_tokens: u32,
}

impl Prompts {
    /// The warning says that lengths are not exact with this tokenizer.
    pub(super) fn new(shape: Shape, tokenizer: &Tokenizer, frame: &Frame) -> Result<(Self, Option<Warning>), Error> {
        let words = words(tokenizer, shape.input_tokens.saturating_mul(shape.requests).max(shape.prefix_tokens))?;
        let template_tokens = frame.count("a", tokenizer)?.saturating_sub(1);
        if template_tokens > shape.input_tokens {
            return Err(usage(format!(
                "the chat template alone has {template_tokens} tokens; raise --random-input-len"
            )));
        }
        let plan = Plan::draw(shape, tokenizer.vocab_size(), template_tokens);
        let counts = trial_counts(&words, tokenizer, frame)?;
        let (fewest, most) = (counts[0], counts[counts.len() - 1]);
        let message = format!(
            "the tokenizer {} does not keep words apart: {} words made from {fewest} to {most} tokens, so prompts miss \
             their lengths; go by the server's count, tracemill.tokens.input_by_server",
            tokenizer.name(),
            TRIALS.1
        );
        let warning = (fewest != most || fewest < TRIALS.1).then(|| Warning::new("prompt_length_inexact", message));

        let mut escaped = String::new();
        let mut starts = vec![0];
        for word in &words {
            escaped += word;
            starts.push(escaped.len());
        }
        escaped += &escape(&frame.before);
        escaped.extend(plan.prefix.iter().map(|&place| words[place as usize % words.len()].as_str()));
        let opening = starts[words.len()]..escaped.len();
        escaped += &escape(&frame.after);
        let shared_tokens = shape.prefix_tokens + counts[counts.len() / 2].saturating_sub(TRIALS.1);
        Ok((Self { plan, escaped, starts, opening, shared_tokens }, warning))
    }

    /// The text that [`Self::slices`] points into.
    pub(super) fn escaped(&self) -> &[u8] {
        self.escaped.as_bytes()
    }

    /// The slices that make up a request's prompt, in order.
    pub(super) fn slices(&self, index: usize) -> Vec<Range<usize>> {
        let (requests, words) = (&self.plan.requests, self.starts.len() - 1);
        let mut left = requests[index].input_tokens.saturating_sub(self.shared_tokens) as usize;
        left = left.max(self.plan.prefix.is_empty().into());
        let mut slices = vec![self.opening.clone()];

        // The first words spell the request's number, lowest digit first, so that no two prompts start alike.
        let mut unit = 1;
        while unit < requests.len() && left > 0 {
            let word = (requests[0].offset as usize + index / unit) % words;
            slices.push(self.starts[word]..self.starts[word + 1]);
            (unit, left) = (unit * words, left - 1);
        }
        let mut from = (requests[index].offset as usize + index) % words;
        while left > 0 {
            let to = words.min(from + left);
            slices.push(self.starts[from]..self.starts[to]);
            (from, left) = (0, left - (to - from));
        }
        slices.push(self.opening.end..self.escaped.len());
        slices
    }
}

fn escape(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Tokens that are a space and then letters, in the order of their ids. A vocabulary of characters gives its letters.
fn words(tokenizer: &Tokenizer, wanted: u32) -> Result<Vec<String>, Error> {
    let step = tokenizer.vocab_size() / MIN_SAMPLED_IDS.max(wanted.saturating_mul(IDS_PER_WORD));
    let ids: Vec<u32> = (0..tokenizer.vocab_size()).step_by(step.max(1) as usize).collect();
    for lead in [" ", ""] {
        let tasks = ids.par_chunks(IDS_PER_TASK).map(|ids| words_among(ids, lead, tokenizer));
        let words = tasks.collect::<Result<Vec<_>, _>>()?.concat();
        if words.len() >= MIN_WORDS {
            return Ok(words);
        }
    }
    Err(usage(format!("the tokenizer {} has no words to make prompts of; name another", tokenizer.name())))
}

fn words_among(ids: &[u32], lead: &str, tokenizer: &Tokenizer) -> Result<Vec<String>, Error> {
    // Some decoders drop the space of a text's first token, so each token is decoded behind another.
    let anchor = tokenizer.encode("1")?;
    let anchor_text = tokenizer.decode(&anchor)?;
    let mut words = Vec::new();
    for &id in ids {
        let text = tokenizer.decode(&[&anchor[..], &[id]].concat())?;
        let word = text.strip_prefix(&anchor_text).unwrap_or_default();
        if word.strip_prefix(lead).is_some_and(|rest| !rest.is_empty() && rest.chars().all(char::is_alphabetic)) {
            words.push((id, word.to_owned()));
        }
    }
    let text: String = words.iter().map(|(_, word)| word.as_str()).collect();
    let encoded: HashSet<u32> = tokenizer.encode(&(anchor_text + &text))?.into_iter().collect();
    Ok(words.into_iter().filter(|(id, _)| encoded.contains(id)).map(|(_, word)| word).collect())
}

/// The token counts of the trial texts in their frame, in ascending order.
fn trial_counts(words: &[String], tokenizer: &Tokenizer, frame: &Frame) -> Result<Vec<u32>, Error> {
    let (trials, length) = TRIALS;
    let count = |trial: usize| {
        let run = words.iter().cycle().skip(trial * words.len() / trials).step_by(trial + 1).take(length as usize);
        frame.count(&run.map(String::as_str).collect::<String>(), tokenizer)
    };
    let mut counts = (0..trials).map(count).collect::<Result<Vec<_>, _>>()?;
    counts.sort_unstable();
    Ok(counts)
}

#[cfg(test)]
mod tests;
