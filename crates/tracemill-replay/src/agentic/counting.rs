//! The client's own token counts, for runs that do not take the server's.
//!
//! Tokenizing a whole prompt takes a third of a second. But a slice of the pool has a known count, so only the text
//! around each seam between slices is tokenized, and each seam only once.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tracemill_measure::ClientCounts;
use tracemill_schedule::Dispatch;
use tracemill_wire::Text;
use tracemill_workload::Error;
use tracemill_workload::text::{ChatTemplate, Tokenizer};
use xxhash_rust::xxh3::xxh3_64;

use super::marker::{Place, WARMUP_LINE};
use super::requests::{Requests, role_name};

/// Longer than any token that could span a seam.
const WINDOW_BYTES: u32 = 48;
/// Stands for a message's content when the template is rendered. No template holds a private-use character.
const CONTENT: &str = "\u{e000}";
/// Each play's marker makes a seam of its own, so the memory of seams starts afresh at this size.
const MAX_SEAMS: usize = 1 << 20;

pub(super) struct Counter {
    tokenizer: Tokenizer,
    template: Option<ChatTemplate>,
    /// The tokens that a seam adds, by the windows on its two sides and a hash of the text between them.
    seams: FxHashMap<(Range<u32>, u64, Range<u32>), i32>,
}

impl Counter {
    /// Without a template, the contents are joined by a space.
    pub(super) fn new(tokenizer: Tokenizer, template: Option<ChatTemplate>) -> Self {
        Self { tokenizer, template, seams: FxHashMap::default() }
    }

    pub(super) fn count(
        &mut self,
        requests: &Requests,
        dispatch: &Dispatch,
        text: &Text,
    ) -> Result<ClientCounts, Error> {
        let tokens = |text: &str| self.tokenizer.encode(text).map(|ids| ids.len() as u32);
        let (output, reasoning) = (tokens(&text.output)?, tokens(&text.reasoning)?);
        Ok(ClientCounts { prompt: self.prompt_tokens(requests, dispatch)?, output, reasoning })
    }

    fn prompt_tokens(&mut self, requests: &Requests, dispatch: &Dispatch) -> Result<u32, Error> {
        let (messages, marker, place) = requests.messages(dispatch);
        let mut outline = Vec::from_iter((place == Place::WarmupMessage).then(|| ("system", WARMUP_LINE.to_owned())));
        outline.extend(messages.iter().enumerate().map(|(index, message)| {
            let (before, after) = place.around(index, &marker, "\n");
            (role_name(message), format!("{before}{CONTENT}{index}{CONTENT}{after}"))
        }));
        let rendered = match &self.template {
            Some(template) => template.render(&outline)?,
            None => outline.into_iter().map(|(_, content)| content).collect::<Vec<_>>().join(" "),
        };

        let block_size = requests.locate(dispatch).0.block_size;
        let (mut total, mut left, mut glue) = (0, 0..0, String::new());
        for (position, piece) in rendered.split(CONTENT).enumerate() {
            let Some(message) = piece.parse().ok().filter(|_| position % 2 == 1).and_then(|at: usize| messages.get(at))
            else {
                glue.push_str(piece);
                continue;
            };
            total += i64::from(message.tokens(block_size));
            let mut slices = Vec::new();
            requests
                .prompts
                .slices(dispatch.trace as usize, dispatch.slot.stream as usize, message, |range| slices.push(range));
            for slice in slices {
                let right = slice.start..slice.end.min(slice.start + WINDOW_BYTES);
                total += self.seam(requests, left, &std::mem::take(&mut glue), right)?;
                left = slice.start.max(slice.end.saturating_sub(WINDOW_BYTES))..slice.end;
            }
        }
        Ok((total + self.seam(requests, left, &glue, 0..0)?).max(0) as u32)
    }

    fn seam(&mut self, requests: &Requests, left: Range<u32>, glue: &str, right: Range<u32>) -> Result<i64, Error> {
        let key = (left.clone(), xxh3_64(glue.as_bytes()), right.clone());
        if let Some(&added) = self.seams.get(&key) {
            return Ok(added.into());
        }
        let [left, right] =
            [left, right].map(|at| unescape(&requests.prompts.escaped()[at.start as usize..at.end as usize]));
        let tokens = |text: &str| self.tokenizer.encode(text).map(|ids| ids.len() as i32);
        let added = tokens(&[&left, glue, &right].concat())? - tokens(&left)? - tokens(&right)?;
        if self.seams.len() >= MAX_SEAMS {
            self.seams.clear();
        }
        self.seams.insert(key, added);
        Ok(added.into())
    }
}

/// A window may cut an escape in two at its far end, which then counts the same on both sides of the difference.
fn unescape(escaped: &[u8]) -> String {
    let mut bytes = escaped.iter().map(|&byte| char::from(byte));
    let next = || match bytes.next()? {
        '\\' => bytes.next().map(|escape| if escape == 'n' { '\n' } else { escape }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
