//! The names of a run, its plays, its streams and its requests. All derive from one random number, so that any thread
//! can work them out and none has to be stored.

use sha2::{Digest, Sha256};
use tracemill_schedule::Dispatch;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

pub(super) struct Identity {
    entropy: u128,
    /// 12 hex digits.
    pub(super) benchmark_id: String,
}

impl Identity {
    pub(super) fn new(entropy: u128) -> Self {
        Self { entropy, benchmark_id: format!("{:012x}", entropy >> 80) }
    }

    /// The same for a stream's warmup and measured requests, and new in each play.
    pub(super) fn correlation_id(&self, play: u64, stream: u32) -> Uuid {
        self.uuid([0, play, stream.into()])
    }

    pub(super) fn request_id(&self, dispatch: &Dispatch) -> Uuid {
        self.uuid([1 + dispatch.phase as u64, dispatch.play, dispatch.number])
    }

    /// What keeps one play from hitting the cache entries of another.
    pub(super) fn marker(&self, pass: u32, lane: u32, trace_id: &str) -> String {
        let digest = Sha256::digest(format!("{}:{pass}:{lane}:{trace_id}", self.benchmark_id));
        format!("[rid:{}]", hex::encode(&digest[..6]))
    }

    fn uuid(&self, key: [u64; 3]) -> Uuid {
        let words = [self.entropy as u64, (self.entropy >> 64) as u64, key[0], key[1], key[2]];
        let hash = xxh3_128(words.map(u64::to_le_bytes).as_flattened());
        uuid::Builder::from_random_bytes(hash.to_le_bytes()).into_uuid()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marker_is_upstreams() {
        assert_eq!(Identity::new(0x0aa07b656d72 << 80).marker(0, 0, "made_anchors"), "[rid:d9e4fb19758e]");
    }
}
