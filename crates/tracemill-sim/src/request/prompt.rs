//! A prompt's length in tokens, and the keys of its blocks.

use serde::Deserialize;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::body::Body;
use crate::config::Counting;
use crate::engine::BlockRun;

const ID_BYTES: usize = size_of::<u32>();

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Prompt {
    pub tokens: u32,
    /// Empty unless a block size was given.
    pub blocks: Vec<BlockRun>,
}

/// One of the parts that a message's content can be made of.
#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

/// Lays a prompt out as bytes of which a fixed number make a token: escaped text, or token ids.
pub(super) struct PromptBuilder<'a> {
    body: &'a Body,
    counting: &'a Counting,
    block_tokens: Option<u32>,
    bytes_per_token: f64,
    len: usize,
    /// Kept only when keys are wanted.
    bytes: Vec<u8>,
    /// What takes no token but must match for a block to be shared, and where it stands.
    marks: Vec<(usize, &'a str)>,
}

impl<'a> PromptBuilder<'a> {
    pub(super) fn new(body: &'a Body, counting: &'a Counting, block_tokens: Option<u32>) -> Self {
        let bytes_per_token = match counting {
            Counting::Estimate { bytes_per_token } => *bytes_per_token,
            Counting::Exact(_) => ID_BYTES as f64,
        };
        let bytes = Vec::with_capacity(block_tokens.map_or(0, |_| body.json().len()));
        Self { body, counting, block_tokens, bytes_per_token, len: 0, bytes, marks: Vec::new() }
    }

    pub(super) fn mark(&mut self, text: &'a str) {
        self.marks.push((self.len, text));
    }

    /// Adds a message's content: a string, or a list of parts.
    pub(super) fn add_content(&mut self, content: &RawValue) -> Result<(), String> {
        if !content.get().starts_with('[') {
            return self.add_text(content);
        }
        let parts: Vec<Part> = serde_json::from_str(content.get()).map_err(|_| "a part of `content` is no object")?;
        parts.iter().filter_map(|part| part.text).try_for_each(|text| self.add_text(text))
    }

    /// Adds the `prompt` of a completion: a string or token ids, either alone or as a list of one.
    pub(super) fn add_prompt(&mut self, prompt: &RawValue) -> Result<(), String> {
        if !prompt.get().starts_with('[') {
            return self.add_text(prompt);
        }
        let json = prompt.get();
        let ids = serde_json::from_str(json).or_else(|_| serde_json::from_str(json).map(|[ids]: [Vec<u32>; 1]| ids));
        match ids {
            Ok(ids) => self.add_ids(&ids),
            Err(_) => {
                let advice = "`prompt` must be one text or one list of token ids; send a batch as several requests";
                let [text]: [&RawValue; 1] = serde_json::from_str(json).map_err(|_| advice)?;
                self.add_text(text)?;
            }
        }
        Ok(())
    }

    fn add_text(&mut self, text: &RawValue) -> Result<(), String> {
        let literal = text.get();
        if !literal.starts_with('"') {
            return Err("the prompt's text is not a string".to_owned());
        }
        match self.counting {
            Counting::Exact(encode) => {
                let text: String = serde_json::from_str(literal).map_err(|error| error.to_string())?;
                self.add_ids(&encode(&text)?);
            }
            Counting::Estimate { .. } => {
                self.len += self.body.string_len(literal);
                if self.block_tokens.is_some() {
                    self.bytes.extend_from_slice(&literal.as_bytes()[1..literal.len() - 1]);
                }
            }
        }
        Ok(())
    }

    fn add_ids(&mut self, ids: &[u32]) {
        self.bytes_per_token = ID_BYTES as f64;
        self.len += ids.len() * ID_BYTES;
        if self.block_tokens.is_some() {
            self.bytes.extend(ids.iter().flat_map(|id| id.to_le_bytes()));
        }
    }

    pub(super) fn finish(self) -> Prompt {
        let tokens = ((self.len as f64 / self.bytes_per_token).round() as u32).max(1);
        let Some(block_tokens) = self.block_tokens else { return Prompt { tokens, blocks: Vec::new() } };
        let block_bytes = f64::from(block_tokens) * self.bytes_per_token;
        let start = |block: u32| (f64::from(block) * block_bytes).ceil() as usize;
        let mut blocks: Vec<_> = (0..tokens / block_tokens)
            .map_while(|block| self.bytes.get(start(block)..start(block + 1)))
            .map(|bytes| BlockRun { first: xxh3_64(bytes), len: 1 })
            .collect();
        for (at, mark) in self.marks {
            if let Some(block) = blocks.get_mut((at as f64 / block_bytes) as usize) {
                block.first = xxh3_64_with_seed(mark.as_bytes(), block.first.wrapping_add(at as u64));
            }
        }
        Prompt { tokens, blocks }
    }
}
