use serde_json::Value;

/// How the engines say that a prompt does not fit, in lower case.
pub const OVERFLOW_TEXTS: [&str; 10] = [
    // OpenAI, Anthropic, vLLM and Dynamo.
    "context length",
    "maximum context",
    "context_length_exceeded",
    "prompt is too long",
    "longer than the maximum model length",
    // SGLang.
    "exceeds the maximum allowed length",
    "max_completion_tokens is too large",
    // TensorRT-LLM.
    "should not exceed max_num_tokens",
    // llama.cpp.
    "exceeds the available context size",
    "exceed_context_size_error",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    /// The server's own words where it had any.
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FailureKind {
    /// A status outside 200 to 299.
    Status {
        code: u16,
        reason: String,
    },
    /// An event named `error`.
    ErrorEvent,
    /// An error object in a 200 response.
    ErrorObject,
    /// A `finish_reason` of `abort`, `cancelled` or `error`.
    Aborted,
    /// An event that is not the JSON of a completion.
    MalformedEvent,
    /// The body ended with no finish reason, usage or `[DONE]`.
    Truncated,
    /// The response ended normally but held no generated text.
    Empty,
    /// The bytes are not HTTP.
    Protocol,
    /// The response is past one of the client's size limits.
    TooLarge,
    Connect,
    /// The connection closed or broke before the response was complete.
    Disconnected,
    Timeout,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The error's type in a record. These are upstream's names for the failures that it knows.
    pub fn type_name(&self) -> &str {
        match &self.kind {
            FailureKind::Status { reason, .. } => reason,
            FailureKind::ErrorEvent => "SSEResponseError",
            FailureKind::ErrorObject => "StreamError",
            FailureKind::Aborted => "GenerationAbortedError",
            FailureKind::MalformedEvent => "MalformedEventError",
            FailureKind::Truncated => "TruncatedStreamError",
            FailureKind::Empty => "InvalidInferenceResultError",
            FailureKind::Protocol => "HttpProtocolError",
            FailureKind::TooLarge => "ResponseTooLargeError",
            FailureKind::Connect => "ClientConnectorError",
            FailureKind::Disconnected => "ServerDisconnectedError",
            FailureKind::Timeout => "TimeoutError",
        }
    }

    pub fn code(&self) -> Option<u16> {
        match self.kind {
            FailureKind::Status { code, .. } => Some(code),
            FailureKind::ErrorEvent => Some(502),
            _ => None,
        }
    }

    /// The message without the JSON that an engine wraps it in.
    pub fn plain_message(&self) -> String {
        let json: Value = serde_json::from_str(&self.message).unwrap_or_default();
        let inner = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]];
        inner.into_iter().find_map(Value::as_str).unwrap_or(&self.message).to_owned()
    }

    /// Whether the server's error holds one of the given lower-case texts.
    pub fn says_any(&self, texts: &[impl AsRef<str>]) -> bool {
        matches!(self.kind, FailureKind::Status { .. } | FailureKind::ErrorEvent | FailureKind::ErrorObject)
            && [self.message.to_lowercase(), self.plain_message().to_lowercase()]
                .iter()
                .any(|message| texts.iter().any(|text| message.contains(text.as_ref())))
    }
}
