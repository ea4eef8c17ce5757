//! Reads a `tiktoken.model`: one token per line, in base64, with its rank.

use std::collections::{BTreeMap, HashSet};

use base64::Engine;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use tiktoken_rs::CoreBPE;

// The file does not hold the pattern that splits text into words. That lives in the model repository's code, which is
// never run, so the vocabulary's size picks one of the published patterns.
const CL100K_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

fn pattern(vocab_size: u32) -> String {
    match vocab_size {
        // cl100k_base, and Llama 3, which extends it.
        100_256 | 128_000 => CL100K_PATTERN.to_owned(),
        // o200k_base and Llama 4.
        199_998 | 200_000 => tiktoken_rs::O200K_BASE_PAT_STR.to_owned(),
        _ => kimi_pattern(),
    }
}

fn kimi_pattern() -> String {
    let (upper, lower) = (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]");
    let word = |letters: String| format!(r"[^\r\n\p{{L}}\p{{N}}]?{letters}(?i:'s|'t|'re|'ve|'m|'ll|'d)?");
    let rest = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    format!(r"[\p{{Han}}]+|{}|{}|{rest}", word(format!("{upper}*{lower}+")), word(format!("{upper}+{lower}*")))
}

const BUILTIN_VOCAB_SIZE: u32 = 199_998;

/// The part of `tokenizer_config.json` that names the special tokens, which a `tiktoken.model` does not hold.
#[derive(Default, Deserialize)]
pub(super) struct Settings {
    #[serde(default)]
    added_tokens_decoder: BTreeMap<u32, AddedToken>,
}

#[derive(Deserialize)]
struct AddedToken {
    content: String,
}

pub(super) struct Tiktoken {
    core: CoreBPE,
    vocab_size: u32,
}

impl Tiktoken {
    pub(super) fn builtin() -> Result<Self, String> {
        Ok(Self { core: tiktoken_rs::o200k_base().map_err(|error| error.to_string())?, vocab_size: BUILTIN_VOCAB_SIZE })
    }

    pub(super) fn parse(file: &[u8], settings: Settings) -> Result<Self, String> {
        let tokens = ranks(file)?;
        let vocab_size = tokens.len() as u32;
        let mut special: FxHashMap<_, _> = (settings.added_tokens_decoder.into_iter())
            .filter(|(_, token)| !token.content.is_empty())
            .map(|(id, token)| (token.content, id))
            .collect();
        // With no special token, the library would search for the empty string and find it everywhere.
        if special.is_empty() {
            special.insert(tiktoken_rs::ENDOFTEXT.to_owned(), vocab_size);
        }
        let core = CoreBPE::new(tokens, special, &pattern(vocab_size)).map_err(|error| error.to_string())?;
        Ok(Self { core, vocab_size })
    }

    pub(super) fn vocab_size(&self) -> u32 {
        self.vocab_size
    }

    pub(super) fn encode(&self, text: &str) -> Result<Vec<u32>, String> {
        Ok(self.core.encode(text, &self.core.special_tokens()).map_err(|error| error.to_string())?.0)
    }

    /// Empty for an unknown id.
    pub(super) fn bytes(&self, id: u32) -> Vec<u8> {
        self.core.decode_bytes(&[id]).unwrap_or_default()
    }
}

fn ranks(file: &[u8]) -> Result<FxHashMap<Vec<u8>, u32>, String> {
    let mut tokens = FxHashMap::default();
    let mut ranks = HashSet::new();
    for (number, line) in (1..).zip(String::from_utf8_lossy(file).lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let entry = line.trim().split_once([' ', '\t']).and_then(|(token, rank)| {
            Some((base64::engine::general_purpose::STANDARD.decode(token).ok()?, rank.trim().parse::<u32>().ok()?))
        });
        let Some((token, rank)) = entry.filter(|&(_, rank)| rank < u32::MAX) else {
            return Err(format!(
                "line {number} is not a base64 token and a rank; name a tokenizer.json, or a tiktoken.model with one token per line"
            ));
        };
        if !ranks.insert(rank) || tokens.insert(token, rank).is_some() {
            return Err(format!("line {number} repeats a token or a rank; download the file again"));
        }
    }
    if let Some(byte) = (0..=u8::MAX).find(|&byte| !tokens.contains_key(&[byte][..])) {
        return Err(format!("byte {byte} has no token, so the file is incomplete; download it again"));
    }
    Ok(tokens)
}
