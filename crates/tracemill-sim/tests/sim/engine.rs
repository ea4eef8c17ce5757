//! Cases of the engine model whose times can be worked out by hand.

use std::time::Duration;

use tracemill_sim::engine::EventKind::{Admitted, Finished, FirstToken};
use tracemill_sim::engine::{BlockRun, Engine, EngineConfig, EventKind, Request, TooLarge};

const MS: u64 = 1_000_000;

/// A step costs 10 ms, 1 ms more for each decoding request and 0.1 ms for each prompt token.
fn config(cache_tokens: u64) -> EngineConfig {
    EngineConfig {
        cache_tokens,
        block_tokens: 10,
        max_running: 8,
        prefill_chunk_tokens: 100,
        prefill_tokens_per_second: 10_000.0,
        step: Duration::from_millis(10),
        decode_per_request: Duration::from_millis(1),
        decode_per_million_tokens: Duration::ZERO,
        ..EngineConfig::default()
    }
}

fn engine(cache_tokens: u64) -> Engine {
    Engine::new(config(cache_tokens))
}

fn request(tag: u64, first: u64, prompt_tokens: u32, output_tokens: u32) -> Request {
    Request { tag, blocks: vec![BlockRun { first, len: prompt_tokens / 10 }], prompt_tokens, output_tokens }
}

/// Runs until the engine is idle, and returns each event's time in ms, tag and kind.
fn drain(engine: &mut Engine) -> Vec<(u64, u64, EventKind)> {
    while let Some(at_ns) = engine.next_change() {
        engine.advance(at_ns);
    }
    std::iter::from_fn(|| engine.poll_event()).map(|event| (event.at_ns / MS, event.tag, event.kind)).collect()
}

#[test]
fn a_prefill_goes_in_chunks_and_slows_the_decoding_beside_it() {
    let mut engine = engine(10_000);
    engine.submit(request(1, 0, 50, 6), 0).unwrap();
    engine.submit(request(2, 100, 250, 2), 20 * MS).unwrap();
    // Steps end at 15 and 26 for the first alone, at 47, 68 and 84 with the second's chunks, and at 96 for both.
    let cold = Admitted { cached_tokens: 0, host_tokens: 0 };
    let expected =
        [(0, 1, cold), (15, 1, FirstToken), (26, 2, cold), (84, 2, FirstToken), (96, 1, Finished), (96, 2, Finished)];
    assert_eq!(drain(&mut engine), expected);
}

#[test]
fn the_end_of_the_least_recent_prompt_is_evicted_first() {
    let mut engine = engine(250);
    let mut cached = |first| {
        engine.submit(request(0, first, 105, 1), 0).unwrap();
        drain(&mut engine)[0].2
    };
    // The third prompt needs 11 of 25 blocks beside 20 cached ones, so the oldest loses 6.
    let hits = [0, 100, 0, 200, 100].map(&mut cached);
    assert_eq!(hits, [0, 0, 100, 0, 40].map(|cached_tokens| Admitted { cached_tokens, host_tokens: 0 }));
}

#[test]
fn what_the_gpu_has_evicted_is_loaded_from_the_host() {
    let mut engine =
        Engine::new(EngineConfig { host_cache_tokens: 1000, host_tokens_per_second: 20_000.0, ..config(150) });
    for (first, at_ms) in [(0, 0), (100, 100), (0, 200)] {
        engine.submit(request(first, first, 105, 1), at_ms * MS).unwrap();
    }
    // The second prompt left 4 blocks of the first. Loading the other 6 takes 3 ms, and computing 5 tokens 0.5 ms.
    let expected = [(200, 0, Admitted { cached_tokens: 100, host_tokens: 60 }), (213, 0, FirstToken)];
    assert_eq!(drain(&mut engine)[6..8], expected);
}

#[test]
fn attention_makes_a_prefill_quadratic() {
    let mut engine =
        Engine::new(EngineConfig { attention_per_billion_pairs: Duration::from_secs(1000), ..config(900) });
    engine.submit(request(1, 0, 400, 1), 0).unwrap();
    // Four steps of 20 ms, and 80,000 pairs of 1 µs.
    assert_eq!(drain(&mut engine)[1], (160, 1, FirstToken));
}

#[test]
fn a_small_request_does_not_overtake_one_that_waits_for_room() {
    let mut engine = engine(200);
    for (tag, prompt_tokens) in [(1, 100), (2, 100), (3, 10)] {
        engine.submit(request(tag, tag * 100, prompt_tokens, 3), 0).unwrap();
    }
    let admissions = drain(&mut engine).into_iter().filter(|event| matches!(event.2, Admitted { .. }));
    assert_eq!(admissions.map(|event| (event.0, event.1)).collect::<Vec<_>>(), [(0, 1), (42, 2), (62, 3)]);
}

#[test]
fn a_request_that_can_never_fit_is_refused() {
    let mut engine = engine(205);
    assert_eq!(engine.submit(request(1, 0, 200, 1), 0), Err(TooLarge));
    engine.submit(request(1, 0, 199, 1), 0).unwrap();
    assert_eq!(drain(&mut engine).last().unwrap().2, Finished);
}

#[test]
fn a_million_tokens_take_three_changes_of_the_batch() {
    let mut engine = engine(2_000_000);
    engine.submit(request(1, 0, 500_000, 500_000), 0).unwrap();
    let changes = std::iter::from_fn(|| engine.next_change().inspect(|&at_ns| engine.advance(at_ns)));
    assert_eq!(changes.collect::<Vec<_>>(), [99_980 * MS, 100_000 * MS, (100_000 + 499_999 * 11) * MS]);
}
