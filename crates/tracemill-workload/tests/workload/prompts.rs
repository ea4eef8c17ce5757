//! The text of messages: its length in tokens, and what it shares with other requests.

use std::collections::HashMap;
use std::ops::Range;

use rayon::prelude::*;
use tracemill_workload::text::{Pool, Prompts, Tokenizer};
use tracemill_workload::{Message, Trace, synth};

use crate::support::*;

fn escaped(prompts: &Prompts, trace: usize, stream: usize, message: &Message) -> Vec<u8> {
    let mut bytes = Vec::new();
    let append = |slice: Range<u32>| bytes.extend(&prompts.escaped()[slice.start as usize..slice.end as usize]);
    prompts.slices(trace, stream, message, append);
    bytes
}

/// Every message once, with its trace and stream.
fn distinct_messages(traces: &[Trace]) -> Vec<(usize, usize, &Message)> {
    let mut distinct = Vec::new();
    for (at, trace) in traces.iter().enumerate() {
        for (number, stream) in trace.streams.iter().enumerate() {
            let mut previous = Vec::new();
            for messages in (0..stream.turns.len()).map(|turn| stream.messages(turn)) {
                let kept = messages.iter().zip(&previous).take_while(|(ours, theirs)| ours == theirs).count();
                distinct.extend(messages[kept..].iter().map(|&message| (at, number, message)));
                previous = messages;
            }
        }
    }
    distinct
}

/// Each message must encode to its count within some tokens for each run of ids, or 0.5%. Filler is a run of its own.
pub(crate) fn assert_lengths(tokenizer: &Tokenizer, traces: Vec<Trace>, per_run: usize) {
    let prompts = Prompts::new(traces.into(), Pool::new(tokenizer).expect("the pool builds"), 7);
    let check = |(at, stream, message): (usize, usize, &Message)| {
        let trace = &prompts.traces()[at];
        let quoted = [b"\"", &*escaped(&prompts, at, stream, message), b"\""].concat();
        let text: String = serde_json::from_slice(&quoted).expect("the slices are the inside of a JSON string");
        let ids = trace.streams[stream].turns[message.turn as usize].ids.iter();
        let ids: Vec<u64> = ids.skip(message.blocks.start as usize).take(message.blocks.len()).collect();
        let runs = ids.chunk_by(|a, b| a + 1 == *b).count() + usize::from(message.filler_tokens > 0);
        let wanted = message.tokens(trace.block_size) as usize;
        let found = tokenizer.encode(&text).expect("the text encodes").len();
        let name = tokenizer.name();
        assert!(
            found.abs_diff(wanted) <= (per_run * runs).max(wanted / 200),
            "{name}: {found} for {wanted}: {text:.900}"
        );
        (wanted, found.abs_diff(wanted))
    };
    let checked: Vec<_> = distinct_messages(prompts.traces()).into_par_iter().map(check).collect();
    let (tokens, off) = checked.iter().fold((0, 0), |sums, (wanted, off)| (sums.0 + wanted, sums.1 + off));
    let exact = checked.iter().filter(|(_, off)| *off == 0).count();
    let (name, count, worst) = (tokenizer.name(), checked.len(), checked.iter().map(|(_, off)| off).max());
    println!("{name}: {exact} of {count} messages exact, at worst {worst:?} off; {off} of {tokens} tokens off");
}

/// The made traces, and many short messages, where the tolerance is tightest.
pub(crate) fn made_and_short_traces() -> Vec<Trace> {
    let request = |number: u64| {
        let mut request = request_json(number as f64, (0..=number).map(|id| id * 2));
        request["in"] = ((number + 1) * 64 + if number.is_multiple_of(3) { number % 64 } else { 0 }).into();
        request
    };
    let short = (0..20).map(|id| built(recording(&trace_json(&id.to_string(), (0..100).map(request)))));
    load(fixture("traces")).into_iter().chain(short).collect()
}

#[test]
fn messages_have_their_length_with_the_builtin_tokenizer() {
    assert_lengths(&BUILTIN, made_and_short_traces(), 2);
}

fn hub_tokenizer(name: &str) -> Tokenizer {
    Tokenizer::load(name, "main", &real_hub(), &drop).expect("the hub has it")
}

#[test]
#[ignore = "needs the hub and ../shared"]
fn messages_of_real_traces_have_their_length() {
    let traces = [load(shared("data/traces")), made_and_short_traces()].concat();
    for name in ["builtin", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"] {
        assert_lengths(&hub_tokenizer(name), traces.clone(), 2);
    }
}

#[test]
#[ignore = "needs the hub"]
fn messages_have_nearly_their_length_with_sentencepiece_and_wordpiece() {
    // These take a text's first letters for the start of a word, so a message that opens inside one splits it anew.
    for name in ["google-bert/bert-base-uncased", "FacebookAI/xlm-roberta-base", "google-t5/t5-small"] {
        assert_lengths(&hub_tokenizer(name), made_and_short_traces(), 4);
    }
}

/// A request's ids that have text, and that text without the filler.
struct Sent {
    trace: usize,
    ids: Vec<u64>,
    text: Vec<u8>,
    /// Where each block ends in the text.
    ends: Vec<usize>,
}

/// Checks each request against the text of its blocks, one at a time.
fn sent(prompts: &Prompts, at: usize, number: usize, turn: usize) -> Sent {
    let stream = &prompts.traces()[at].streams[number];
    let mut sent = Sent { trace: at, ids: Vec::new(), text: Vec::new(), ends: vec![0] };
    for message in stream.messages(turn) {
        let start = sent.text.len();
        let mut block = message.clone();
        for position in message.blocks.clone() {
            (block.blocks, block.filler_tokens) = (position..position + 1, 0);
            sent.text.extend(escaped(prompts, at, number, &block));
            sent.ends.push(sent.text.len());
        }
        let ids = stream.turns[message.turn as usize].ids.iter();
        sent.ids.extend(ids.skip(message.blocks.start as usize).take(message.blocks.len()));
        assert!(escaped(prompts, at, number, message).starts_with(&sent.text[start..]));
    }
    sent
}

/// Any two requests must share text as far as their ids agree, and part within the first block that differs.
fn assert_sharing(traces: Vec<Trace>, pool: Pool) {
    let prompts = Prompts::new(traces.into(), pool, 7);
    let mut requests = Vec::new();
    for (at, trace) in prompts.traces().iter().enumerate() {
        for (number, stream) in trace.streams.iter().enumerate() {
            requests.extend((0..stream.turns.len()).map(|turn| sent(&prompts, at, number, turn)));
        }
    }
    for (at, a) in requests.iter().enumerate() {
        for b in &requests[..at] {
            let common = a.ids.iter().zip(&b.ids).take_while(|(x, y)| a.trace == b.trace && x == y).count();
            assert!(a.text[..a.ends[common]] == b.text[..b.ends[common]]);
            if let (Some(&a_end), Some(&b_end)) = (a.ends.get(common + 1), b.ends.get(common + 1)) {
                let next = a.ends[common]..a_end.min(b_end);
                assert!(a.text[next.clone()] != b.text[next], "traces {} and {}, block {common}", a.trace, b.trace);
            }
        }
    }
}

#[test]
fn requests_share_text_exactly_as_far_as_their_ids_agree() {
    let traces = load(fixture("traces"));
    assert_sharing(traces.clone(), Pool::new(&BUILTIN).unwrap());
    // These are 16 and 64 blocks, which the longest prompts go round many times.
    for tokens in [1024, 4096] {
        assert_sharing(traces.clone(), Pool::with_tokens(&BUILTIN, tokens).unwrap());
    }
}

#[test]
#[ignore = "needs ../shared"]
fn requests_of_real_traces_share_text_exactly_as_far_as_their_ids_agree() {
    assert_sharing(load(shared("data/traces")), Pool::new(&BUILTIN).unwrap());
}

fn first_blocks(prompts: &Prompts) -> HashMap<Vec<u8>, Vec<(usize, u64)>> {
    let mut owners: HashMap<_, Vec<_>> = HashMap::new();
    for (at, stream, message) in distinct_messages(prompts.traces()) {
        if message.blocks.start == 0 {
            let mut block = message.clone();
            (block.blocks, block.filler_tokens) = (0..1, 0);
            let id = prompts.traces()[at].streams[stream].turns[message.turn as usize].ids.iter().next();
            let owners = owners.entry(escaped(prompts, at, stream, &block)).or_default();
            owners.extend(id.map(|id| (at, id)).filter(|owner| !owners.contains(owner)));
        }
    }
    owners
}

#[test]
fn ids_that_go_round_the_pool_still_differ() {
    for block_size in [16, 64, 100, 512] {
        let mut trace = trace_json("a", (0..1024).map(|id| request_json(0.0, [id])));
        trace["block_size"] = block_size.into();
        (0..1024).for_each(|at| trace["requests"][at]["in"] = block_size.into());
        let prompts = Prompts::new([built(recording(&trace))].into(), Pool::with_tokens(&BUILTIN, 1024).unwrap(), 0);
        assert_eq!(first_blocks(&prompts).len(), 1024, "blocks of {block_size}");
    }
}

#[test]
fn no_prompt_opens_like_one_of_another_trace() {
    // So many openings in so small a pool would meet hundreds of times by chance.
    let trace = |id: u32| trace_json(&id.to_string(), (0..4).map(|at| request_json(0.0, at * 9..at * 9 + 9)));
    let traces: Vec<Trace> = (0..500).map(|id| built(recording(&trace(id)))).collect();
    let prompts = Prompts::new(traces.into(), Pool::with_tokens(&BUILTIN, 8192).unwrap(), 0);
    assert_eq!(first_blocks(&prompts).len(), 2000);
}

#[test]
fn the_seed_alone_decides_the_text() {
    let text = |seed| {
        let pool = Pool::with_tokens(&BUILTIN, 50_000).unwrap();
        sent(&Prompts::new([built(synth::recording(0, 0))].into(), pool, seed), 0, 0, 0).text
    };
    assert!(text(1) == text(1) && text(1) != text(2));
}
