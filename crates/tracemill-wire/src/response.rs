use crate::Failure;

/// What became of one request. Times are nanoseconds of the client's [`Clock`](crate::Clock).
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Response {
    /// Before connecting, so that the connection and the upload count towards latency.
    pub start_ns: u64,
    /// Time spent on a new connection, its TLS handshake included.
    pub connecting_ns: u64,
    pub upload_start_ns: Option<u64>,
    pub upload_end_ns: Option<u64>,
    /// The head of a 2xx response arrived.
    pub ack_ns: Option<u64>,
    pub first_body_ns: Option<u64>,
    /// The arrival of each event that holds generated text.
    pub chunks_ns: Vec<u64>,
    /// The arrival of each event that has a choice but no text, such as a role or a finish reason.
    pub blank_chunks_ns: Vec<u64>,
    /// The first chunk with answer or tool-call text, as opposed to reasoning.
    pub first_output_ns: Option<u64>,
    /// The last event of any kind.
    pub last_event_ns: Option<u64>,
    /// The body was exhausted, or the request failed.
    pub end_ns: u64,
    pub usage: Option<Usage>,
    /// Present only when the client was asked to keep it.
    pub text: Option<Text>,
    pub failure: Option<Failure>,
    pub body_bytes: u64,
    pub body_reads: u32,
    pub writes: u32,
    pub reused_connection: bool,
    /// Sent a second time, because the server had closed the reused connection.
    pub resent: bool,
    /// How much too late a chunk of this response may have been timed, at most, because the client was busy. Events
    /// that a server sends together look like a delay of up to [`TICK`](crate::TICK), so only more than that is one.
    pub timing_error_ns: u64,
}

/// The server's own token counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub prompt: Option<u32>,
    pub completion: Option<u32>,
    pub total: Option<u32>,
    pub reasoning: Option<u32>,
    pub cache_read: Option<u32>,
    pub cache_write: Option<u32>,
    pub cache_miss: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Text {
    /// The answer and any tool calls.
    pub output: String,
    pub reasoning: String,
}
