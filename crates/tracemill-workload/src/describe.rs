//! A trace's streams as the JSON that `tracemill traces streams` prints.

use serde_json::{Value, json};

use crate::{Message, Stream, Trace};

/// Describes every stream and turn. `model_count` is the number of models that the trace's are mapped to.
pub fn streams(trace: &Trace, model_count: u32) -> Value {
    let streams: Vec<_> = trace.streams.iter().map(|stream| describe_stream(trace, stream, model_count)).collect();
    json!({ "format": 1, "trace": trace.id, "peak_context": trace.peak_context, "streams": streams })
}

/// Milliseconds to three decimals, and whole ones without a fraction.
fn ms(value: f64) -> Value {
    let rounded = (value * 1000.0).round() / 1000.0;
    if rounded.fract() == 0.0 { json!(rounded as i64) } else { json!(rounded) }
}

fn describe_stream(trace: &Trace, stream: &Stream, model_count: u32) -> Value {
    let branch = stream.anchor.map(|anchor| &trace.branches[anchor.branch as usize]);
    let mut previous: Vec<&Message> = Vec::new();
    let mut turns = Vec::new();
    for (number, turn) in stream.turns.iter().enumerate() {
        let messages = stream.messages(number);
        let keep = messages.iter().zip(&previous).take_while(|(ours, theirs)| ours == theirs).count();
        let append: Vec<_> =
            messages[keep..].iter().map(|message| (message.role, message.tokens(trace.block_size))).collect();
        let mut after: Vec<_> =
            turn.after.iter().map(|earlier| (&trace.streams[earlier.stream as usize].id, earlier.turn)).collect();
        after.sort();
        turns.push(json!({
            "src": std::iter::once(turn.source.outer).chain(turn.source.inner).collect::<Vec<_>>(),
            "t_ms": ms(turn.start_ms),
            "api_ms": turn.api_ms.map(ms),
            "delay_ms": (number > 0).then(|| ms(turn.delay_ms)),
            "model": turn.model % model_count.max(1),
            "max_tokens": turn.max_tokens,
            "in": turn.recorded_tokens,
            "tokens": turn.prompt_tokens,
            "input_kind": turn.input_kind,
            "hit_blocks": turn.hit_blocks,
            "total_blocks": turn.ids.len(),
            "after": after,
            "keep": keep,
            "append": append,
        }));
        previous = messages;
    }
    json!({
        "id": stream.id,
        "parent": branch.map(|_| &trace.id),
        "scope": trace.streams[stream.scope as usize].id,
        "branch": branch.map(|branch| &branch.id),
        "branch_start_ms": branch.map(|branch| ms(branch.start_ms)),
        "spawn_turn": branch.map(|branch| branch.spawn_turn),
        "join_turn": branch.and_then(|branch| branch.join_turn),
        "spawn_on": branch.map(|branch| branch.trigger),
        "offset_ms": stream.anchor.map(|anchor| ms(anchor.offset_ms)),
        "turns": turns,
    })
}
