//! One pool of text, tokenized and JSON-escaped once.

use std::collections::HashMap;
use std::ops::Range;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::generator::{self, Line};
use super::tokenizer::Tokenizer;
use crate::Error;
use crate::weka::{MAX_BLOCK_SIZE, MAX_IDS};

/// The pool is a ring whose length is prime, so stepping round it by any block size visits every token once before
/// it repeats: each of a trace's ids starts at a place of its own.
const POOL_TOKENS: u32 = 4_000_037;
const _: () = assert!(POOL_TOKENS >= MAX_IDS && POOL_TOKENS > MAX_BLOCK_SIZE);
/// Enough for some 5,000 different lines. Only these are tokenized, and the pool is a random walk over them.
const TEMPLATE_ROUNDS: usize = 100;
const LINES_PER_TASK: usize = 250;

/// The rest of one line and the head of the next.
struct Piece {
    escaped: Vec<u8>,
    /// Where each token ends in `escaped`.
    token_ends: Vec<u32>,
    follows: &'static str,
    ends_with: &'static str,
}

pub struct Pool {
    /// The inside of a JSON string.
    escaped: Vec<u8>,
    /// Where each token starts, and then where the last one ends.
    offsets: Vec<u32>,
}

impl Pool {
    pub fn new(tokenizer: &Tokenizer) -> Result<Self, Error> {
        Self::with_tokens(tokenizer, POOL_TOKENS)
    }

    /// A pool of another size, rounded up to a prime. It keeps as many ids of a trace apart as it has tokens.
    pub fn with_tokens(tokenizer: &Tokenizer, tokens: u32) -> Result<Self, Error> {
        let mut rng = Pcg64::seed_from_u64(0);
        let lines = generator::lines(TEMPLATE_ROUNDS, &mut rng);
        let tasks = lines.par_chunks(LINES_PER_TASK).map(|lines| cut_pieces(lines, tokenizer));
        let pieces: Vec<Piece> = tasks.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        if pieces.len() < lines.len() / 2 {
            return Err(tokenizer.error("its tokens do not follow the words of plain text; use another tokenizer"));
        }
        let all: Vec<&Piece> = pieces.iter().collect();
        let mut by_head: HashMap<_, Vec<&Piece>> = HashMap::new();
        pieces.iter().for_each(|piece| by_head.entry(piece.follows).or_default().push(piece));

        let len = next_prime(tokens as usize) + 1;
        let mut pool = Self { escaped: Vec::with_capacity(len * 5), offsets: Vec::with_capacity(len + 256) };
        pool.offsets.push(0);
        let mut choices = &all;
        while pool.offsets.len() < len
            && let Some(piece) = choices.choose(&mut rng)
        {
            let start = pool.escaped.len() as u32;
            pool.offsets.extend(piece.token_ends.iter().map(|end| start + end));
            pool.escaped.extend_from_slice(&piece.escaped);
            choices = by_head.get(piece.ends_with).unwrap_or(&all);
        }
        pool.offsets.truncate(len);
        pool.escaped.truncate(pool.offsets[len - 1] as usize);
        Ok(pool)
    }

    /// Escaped bytes per token, on average.
    pub fn bytes_per_token(&self) -> f64 {
        self.escaped.len() as f64 / self.tokens() as f64
    }

    pub(super) fn escaped(&self) -> &[u8] {
        &self.escaped
    }

    pub(super) fn tokens(&self) -> u64 {
        self.offsets.len() as u64 - 1
    }

    /// The bytes of `count` tokens from `start`, going round the ring as often as it takes.
    pub(super) fn slices(&self, start: u64, mut count: u64, emit: &mut impl FnMut(Range<u32>)) {
        let mut from = start % self.tokens();
        while count > 0 {
            let to = (from + count).min(self.tokens());
            emit(self.offsets[from as usize]..self.offsets[to as usize]);
            (count, from) = (count - (to - from), 0);
        }
    }
}

fn next_prime(from: usize) -> usize {
    let is_prime = |number: &usize| (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor));
    (from.max(2)..).find(is_prime).unwrap_or(from)
}

/// Tokenizes lines as one text, so that each has its real neighbours, and cuts that after each head.
fn cut_pieces(lines: &[Line], tokenizer: &Tokenizer) -> Result<Vec<Piece>, Error> {
    let text: String = lines.iter().flat_map(|line| [line.head, &line.rest]).collect();
    let ends = tokenizer.token_ends(&text)?;
    let mut pieces = Vec::new();
    let mut start = lines[0].head.len();
    for (line, next) in lines.iter().zip(&lines[1..]) {
        let end = start + line.rest.len() + next.head.len();
        let [first, last] = [start, end].map(|cut| ends.partition_point(|&token_end| token_end <= cut));
        if 0 < first
            && first < last
            && ends[first - 1] == start
            && ends[last - 1] == end
            && ends[first..last].is_sorted()
        {
            let mut piece =
                Piece { escaped: Vec::new(), token_ends: Vec::new(), follows: line.head, ends_with: next.head };
            for token in ends[first - 1..last].windows(2) {
                for &byte in &text.as_bytes()[token[0]..token[1]] {
                    match byte {
                        b'\n' => piece.escaped.extend(b"\\n"),
                        b'"' | b'\\' => piece.escaped.extend([b'\\', byte]),
                        _ => piece.escaped.push(byte),
                    }
                }
                piece.token_ends.push(piece.escaped.len() as u32);
            }
            pieces.push(piece);
        }
        start = end;
    }
    Ok(pieces)
}
