//! The body of a reply.

use serde::Serialize;

pub(crate) enum Answer {
    Json(Vec<u8>),
    Csv(Vec<u8>),
}

impl Answer {
    pub(super) fn json(value: &impl Serialize) -> Self {
        Self::Json(serde_json::to_vec(value).expect("plain data goes into memory"))
    }
}
