//! Keeps the recorded order between the streams of one scope.

use std::collections::BTreeMap;

use crate::weka::Fault;
use crate::{Stream, TurnRef};

/// Two waves of parallel streams have as many barriers as the product of their sizes.
const MAX_BARRIERS: usize = 10_000_000;

#[derive(Clone, Copy)]
struct Span {
    start: f64,
    end: f64,
    turn: TurnRef,
}

impl Span {
    fn precedes(&self, start: f64) -> bool {
        self.start < start && self.end <= start
    }
}

/// Fills in `after` for every turn: the latest earlier turn of each other stream, less those implied by another.
pub(super) fn add(streams: &mut [Stream]) -> Result<(), Fault> {
    let mut scopes: BTreeMap<u32, Vec<Vec<Span>>> = BTreeMap::new();
    for (number, stream) in (0..).zip(&*streams) {
        let mut spans: Vec<_> = (0..)
            .zip(&stream.turns)
            .map(|(index, turn)| Span {
                start: turn.start_ms,
                end: turn.start_ms + turn.api_ms.unwrap_or(0.0),
                turn: TurnRef { stream: number, turn: index },
            })
            .collect();
        // In this order, the spans that precede any given instant come first.
        spans.sort_by(|a, b| a.end.total_cmp(&b.end).then(a.start.total_cmp(&b.start)));
        scopes.entry(stream.scope).or_default().push(spans);
    }

    let (mut latest, mut barriers): (Vec<Span>, _) = (Vec::new(), 0);
    for scope in scopes.values().filter(|scope| scope.len() > 1) {
        for span in scope.iter().flatten() {
            latest.clear();
            latest.extend(scope.iter().filter_map(|other| {
                let preceding = &other[..other.partition_point(|earlier| earlier.precedes(span.start))];
                preceding.last().filter(|earlier| earlier.turn.stream != span.turn.stream)
            }));
            let last_start = latest.iter().map(|earlier| earlier.start).fold(f64::MIN, f64::max);
            let after: Vec<TurnRef> =
                latest.iter().filter(|earlier| !earlier.precedes(last_start)).map(|earlier| earlier.turn).collect();
            barriers += after.len();
            if barriers > MAX_BARRIERS {
                let id = &streams[0].id;
                return Err(Fault::whole(format!(
                    "trace {id:?} is past the limit of {MAX_BARRIERS} barriers; split it"
                )));
            }
            streams[span.turn.stream as usize].turns[span.turn.turn as usize].after = after;
        }
    }
    Ok(())
}
