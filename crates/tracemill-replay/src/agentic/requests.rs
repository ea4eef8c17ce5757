//! Turns the scheduler's dispatches into bytes: a little text of their own between slices of the pool.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use tracemill_schedule::{Dispatch, Phase};
use tracemill_wire::{Payload, Reuse};
use tracemill_workload::text::Prompts;
use tracemill_workload::{Message, Role, Stream, Trace, Turn};
use uuid::Uuid;

use super::body::Field;
use super::choices::Connections;
use super::identity::Identity;
use super::marker::{Place, WARMUP_LINE};
use super::settings::RequestShape;
use crate::loops::Order;
use crate::target::Server;

const REQUEST_ID_HEADER: &str = "X-Request-ID";
const DYNAMO_PARENT_HEADER: &str = "X-Dynamo-Parent-Session-ID";

/// All that is needed to make any request of a run.
pub(super) struct Requests {
    pub(super) prompts: Prompts,
    pub(super) shape: RequestShape,
    pub(super) identity: Identity,
    /// As JSON strings.
    models: Vec<String>,
    servers: Vec<(Server, Vec<u8>)>,
    template: Vec<Field>,
    event_loops: usize,
}

enum Part {
    Own(Range<u32>),
    Pool(Range<u32>),
}

/// The bytes of a request.
#[derive(Default)]
struct Bytes {
    own: Vec<u8>,
    parts: Vec<Part>,
    /// Where the text of `own` that is in no part yet begins.
    open: u32,
    total: u64,
}

impl Bytes {
    fn text(&mut self, pieces: &[&str]) {
        pieces.iter().for_each(|piece| self.own.extend_from_slice(piece.as_bytes()));
    }

    fn close_text(&mut self) {
        let range = std::mem::replace(&mut self.open, self.own.len() as u32)..self.own.len() as u32;
        if !range.is_empty() {
            self.total += range.len() as u64;
            self.parts.push(Part::Own(range));
        }
    }

    fn slice(&mut self, range: Range<u32>) {
        self.close_text();
        self.total += range.len() as u64;
        self.parts.push(Part::Pool(range));
    }
}

impl Requests {
    pub(super) fn new(
        prompts: Prompts,
        shape: RequestShape,
        identity: Identity,
        models: &[String],
        servers: &[Server],
        event_loops: usize,
    ) -> Self {
        Self {
            prompts,
            identity,
            models: models.iter().map(|name| Value::from(name.as_str()).to_string()).collect(),
            servers: servers.iter().map(|server| (server.clone(), server.head(shape.is_streaming))).collect(),
            template: shape.template(),
            shape,
            event_loops,
        }
    }

    pub(super) fn locate(&self, dispatch: &Dispatch) -> (&Trace, &Stream, &Turn) {
        let trace = &self.prompts.traces()[dispatch.trace as usize];
        let stream = &trace.streams[dispatch.slot.stream as usize];
        (trace, stream, &stream.turns[dispatch.turn as usize])
    }

    /// A stream keeps its server and its loop, and so can keep its connection.
    pub(super) fn server(&self, dispatch: &Dispatch) -> usize {
        dispatch.session as usize % self.servers.len()
    }

    pub(super) fn event_loop(&self, dispatch: &Dispatch) -> usize {
        dispatch.session as usize / self.servers.len() % self.event_loops
    }

    /// Which of the run's models a turn uses.
    pub(super) fn model(&self, turn: &Turn) -> usize {
        turn.model as usize % self.models.len()
    }

    pub(super) fn output_limit(&self, dispatch: &Dispatch) -> u32 {
        if dispatch.phase == Phase::Warmup { 1 } else { self.locate(dispatch).2.max_tokens }
    }

    /// A request's messages, its play's marker, and where that goes.
    pub(super) fn messages(&self, dispatch: &Dispatch) -> (Vec<&Message>, String, Place) {
        let (trace, stream, _) = self.locate(dispatch);
        let messages = stream.messages(dispatch.turn as usize);
        let place = Place::of(&messages, self.shape.cache_bust, dispatch.phase);
        (messages, self.identity.marker(dispatch.pass, dispatch.slot.lane, &trace.id), place)
    }

    fn is_last_turn(&self, dispatch: &Dispatch) -> bool {
        dispatch.turn as usize + 1 == self.locate(dispatch).1.turns.len()
    }

    /// Also gives the size of the body. The head is written last, since it states that size.
    fn assemble(&self, dispatch: &Dispatch) -> (Bytes, u64) {
        let session = self.identity.correlation_id(dispatch.play, dispatch.slot.stream);
        let mut bytes = Bytes::default();
        self.write_messages(dispatch, &mut bytes);
        self.write_fields(dispatch, session, &mut bytes);
        bytes.close_text();
        let body_bytes = bytes.total;
        self.write_head(dispatch, session, body_bytes, &mut bytes);
        bytes.close_text();
        bytes.parts.rotate_right(1);
        (bytes, body_bytes)
    }

    fn write_messages(&self, dispatch: &Dispatch, bytes: &mut Bytes) {
        let (messages, marker, place) = self.messages(dispatch);
        bytes.own.reserve(40 * messages.len() + 1024);
        bytes.parts.reserve(2 * messages.len() + 16);
        bytes.text(&[r#"{"messages":["#]);
        if place == Place::WarmupMessage {
            bytes.text(&[r#"{"role":"system","content":""#, WARMUP_LINE, r#""},"#]);
        }
        let call_id = |message: &Message| format!("call_turn_{}", message.turn);
        for (index, message) in messages.iter().enumerate() {
            bytes.text(&[if index > 0 { "," } else { "" }, r#"{"role":""#, role_name(message), r#"","#]);
            if message.answers_tool_call {
                bytes.text(&[r#""tool_call_id":""#, &call_id(message), r#"","#]);
            }
            let (before, after) = place.around(index, &marker, r"\n");
            bytes.text(&[r#""content":""#, &before]);
            self.prompts
                .slices(dispatch.trace as usize, dispatch.slot.stream as usize, message, |range| bytes.slice(range));
            bytes.text(&[&after, "\""]);
            if let Some(answer) = messages.get(index + 1).filter(|next| next.answers_tool_call) {
                let call = r#"","type":"function","function":{"name":"recorded_tool","arguments":"{}"}}]"#;
                bytes.text(&[r#","tool_calls":[{"id":""#, &call_id(answer), call]);
            }
            bytes.text(&["}"]);
        }
        bytes.text(&["]"]);
    }

    fn write_fields(&self, dispatch: &Dispatch, session: Uuid, bytes: &mut Bytes) {
        for field in &self.template {
            match field {
                Field::Text(text) => bytes.text(&[text]),
                Field::Model => bytes.text(&[&self.models[self.model(self.locate(dispatch).2)]]),
                Field::OutputLimit => bytes.text(&[itoa::Buffer::new().format(self.output_limit(dispatch))]),
                Field::SessionControl => {
                    let action = match self.shape.dynamo_timeout_seconds.filter(|_| !self.is_last_turn(dispatch)) {
                        Some(timeout) => format!(r#""bind","timeout":{timeout}"#),
                        None => r#""close""#.to_owned(),
                    };
                    bytes.text(&[&format!(r#"{{"session_id":"{session}","action":{action}}}"#)]);
                }
            }
        }
    }

    fn write_head(&self, dispatch: &Dispatch, session: Uuid, body_bytes: u64, bytes: &mut Bytes) {
        let (server, head) = &self.servers[self.server(dispatch)];
        bytes.own.extend_from_slice(head);
        let has_parent = self.shape.names_dynamo_parent && dispatch.slot.stream > 0;
        let parent = has_parent.then(|| (DYNAMO_PARENT_HEADER, self.identity.correlation_id(dispatch.play, 0)));
        let sessions = self.shape.session_headers.iter().map(|name| (name.as_str(), session));
        let ids = [(REQUEST_ID_HEADER, self.identity.request_id(dispatch))].into_iter().chain(sessions).chain(parent);
        for (name, id) in ids.filter(|(name, _)| !server.has_header(name)) {
            bytes.text(&[name, ": ", id.hyphenated().encode_lower(&mut Uuid::encode_buffer()), "\r\n"]);
        }
        bytes.text(&["Content-Length: ", itoa::Buffer::new().format(body_bytes), "\r\n\r\n"]);
    }
}

pub(super) fn role_name(message: &Message) -> &'static str {
    match message.role {
        _ if message.answers_tool_call => "tool",
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
    }
}

/// A request on its way through an event loop. It holds bytes only while it is being uploaded.
pub(super) struct Outgoing {
    pub(super) dispatch: Dispatch,
    pub(super) body_bytes: u64,
    requests: Arc<Requests>,
    bytes: Bytes,
}

impl Outgoing {
    pub(super) fn new(dispatch: Dispatch, requests: &Arc<Requests>) -> Self {
        Self { dispatch, body_bytes: 0, requests: Arc::clone(requests), bytes: Bytes::default() }
    }
}

impl Order for Outgoing {
    fn prepare(&mut self) -> (usize, Reuse) {
        let Self { dispatch, requests, .. } = self;
        (self.bytes, self.body_bytes) = requests.assemble(dispatch);
        let reuse = match requests.shape.connections {
            Connections::Pooled => Reuse::Pooled,
            Connections::Never => Reuse::Never,
            Connections::Sticky => {
                Reuse::Sticky { session: dispatch.session, is_last: requests.is_last_turn(dispatch) }
            }
        };
        (requests.server(dispatch), reuse)
    }
}

impl Payload for Outgoing {
    fn part(&self, index: usize) -> Option<&[u8]> {
        let (source, range) = match self.bytes.parts.get(index)? {
            Part::Own(range) => (&self.bytes.own[..], range),
            Part::Pool(range) => (self.requests.prompts.escaped(), range),
        };
        Some(&source[range.start as usize..range.end as usize])
    }

    fn release(&mut self) {
        self.bytes = Bytes::default();
    }
}
