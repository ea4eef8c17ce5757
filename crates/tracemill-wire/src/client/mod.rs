//! One thread's event loop: its connections and the requests on them.

mod idle;
mod pause;
mod socket;
mod transport;
mod upload;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use idle::IdleConnections;
pub use idle::Reuse;
use mio::{Events, Interest, Poll, Token};
use pause::{Alarm, Pause};
use slab::Slab;
use transport::{ReadBuffers, Transport};
pub use upload::Payload;
use upload::Upload;

use crate::{Clock, Endpoint, Failure, FailureKind, Progress, Response, ResponseParser, Text};

const WAKER: Token = Token(usize::MAX);
/// Uploads yield to reads after this many bytes, so that thousands of them do not delay the timing of chunks.
const UPLOAD_BYTES_PER_WAKE: usize = 1 << 20;
/// Uploading this much takes about as long as reading one event. After a long round of reads, uploads get as long, or
/// a busy loop would start requests more slowly than they become due.
const UPLOAD_BYTES_PER_EVENT: usize = 16 << 10;
/// What starting a request counts as, which bounds the connections that one round opens.
const START_BYTES: usize = 64 << 10;
/// The longest sleep while requests are open. A longer gap between two polls then proves that the thread was held up.
pub const TICK: Duration = Duration::from_millis(5);
/// A reused connection that closes this soon after a send, unanswered, was closed before the server saw the request.
const RESEND_WINDOW_NS: u64 = 1_000_000_000;
/// Timeouts are looked for at most this often, since that visits every connection.
const MIN_SWEEP_INTERVAL_NS: u64 = 20_000_000;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Covers the whole request.
    pub request_timeout: Duration,
    /// How long an unused connection is kept.
    pub idle_timeout: Duration,
    /// How long sent data may stay unacknowledged. Linux only.
    pub tcp_user_timeout: Duration,
    /// Keeps the generated text, for counting its tokens.
    pub keep_text: bool,
}

/// Ends a [`Client::poll`] from another thread.
#[derive(Clone)]
pub struct Waker {
    poll: Arc<mio::Waker>,
    pause: Arc<Alarm>,
}

impl Waker {
    pub fn wake(&self) -> io::Result<()> {
        let woken = self.poll.wake();
        self.pause.ring();
        woken
    }
}

/// Sends requests and times their responses. Each request given to [`send`](Self::send) comes back exactly once from
/// [`poll`](Self::poll), unless the client is dropped, which cancels all that are open.
pub struct Client<P> {
    endpoints: Vec<Endpoint>,
    options: Options,
    clock: Clock,
    poll: Poll,
    waker: Waker,
    events: Option<Events>,
    connections: Slab<Connection<P>>,
    idle: IdleConnections,
    open_requests: usize,
    finished: Vec<(P, Response)>,
    /// Connections that can take more bytes.
    writable: VecDeque<usize>,
    /// Connections that may have more to read. Readiness is edge-triggered, so no event will say so.
    readable: Vec<Readable>,
    /// The connections of the latest requests, back to the oldest that may not be uploaded yet.
    uploading: VecDeque<usize>,
    pause: Pause,
    /// The bytes that may still be written before the next round of reads.
    upload_budget: usize,
    buffers: ReadBuffers,
    scratch: Vec<u8>,
    wall_offset_ns: i64,
    /// When the sockets were last looked at. What the next poll finds arrived after that.
    latest_poll_ns: u64,
    next_sweep_ns: u64,
}

struct Connection<P> {
    transport: Transport,
    endpoint: usize,
    reuse: Reuse,
    exchange: Option<Box<Exchange<P>>>,
    /// When the request times out or, if there is none, when the connection is dropped.
    deadline_ns: u64,
    is_in_writable: bool,
}

impl<P> Connection<P> {
    fn is_uploading(&mut self) -> bool {
        self.exchange.as_mut().is_some_and(|exchange| exchange.parser.response_mut().upload_end_ns.is_none())
    }
}

struct Exchange<P> {
    payload: P,
    upload: Upload,
    parser: ResponseParser,
}

#[derive(Clone, Copy)]
struct Readable {
    key: usize,
    /// The unread bytes arrived after this.
    since_ns: u64,
    /// The server has closed its side, which the read after the last bytes will show.
    is_closing: bool,
}

fn after(at_ns: u64, span: Duration) -> u64 {
    at_ns.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX))
}

fn cannot_connect(cause: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Connect, format!("cannot connect: {cause}"))
}

impl<P: Payload> Client<P> {
    pub fn new(endpoints: Vec<Endpoint>, options: Options, clock: Clock) -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            waker: Waker { poll: Arc::new(mio::Waker::new(poll.registry(), WAKER)?), pause: Arc::default() },
            idle: IdleConnections::new(endpoints.len()),
            endpoints,
            options,
            clock,
            poll,
            events: None,
            connections: Slab::new(),
            open_requests: 0,
            finished: Vec::new(),
            writable: VecDeque::new(),
            readable: Vec::new(),
            uploading: VecDeque::new(),
            pause: Pause::new(),
            upload_budget: UPLOAD_BYTES_PER_WAKE,
            buffers: ReadBuffers::default(),
            scratch: Vec::new(),
            wall_offset_ns: 0,
            latest_poll_ns: 0,
            next_sweep_ns: u64::MAX,
        })
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Starts a request, and its clock.
    pub fn send(&mut self, endpoint: usize, reuse: Reuse, payload: P) {
        let idle = self.idle.take(endpoint, reuse);
        let response = Response {
            start_ns: self.clock.now_ns(),
            reused_connection: idle.is_some(),
            text: self.options.keep_text.then(Text::default),
            ..Response::default()
        };
        self.open_requests += 1;
        self.upload_budget = self.upload_budget.saturating_sub(START_BYTES);
        self.start(idle, endpoint, reuse, payload, response);
    }

    /// Uploads what it can, and says whether another request could leave before the next [`poll`](Self::poll). One that
    /// is started otherwise waits for this thread, and has that wait counted as the server's latency.
    pub fn make_room(&mut self) -> bool {
        self.upload();
        self.upload_budget > START_BYTES
    }

    /// Does one round of work, sleeping first if there is none and `may_sleep` is set, and gives the requests that ended.
    pub fn poll(&mut self, may_sleep: bool) -> io::Result<std::vec::Drain<'_, (P, Response)>> {
        self.upload();
        let has_work = !(self.writable.is_empty() && self.readable.is_empty() && self.finished.is_empty());
        let sleep = match self.open_requests {
            _ if has_work || !may_sleep => Duration::ZERO,
            0 => Duration::from_secs(1),
            _ => TICK,
        };
        // A pause would count as the server's latency for a request that waits to connect or to be written.
        if !self.has_uploads() && !sleep.is_zero() {
            self.waker.pause.sleep(self.pause.remaining(self.clock.now_ns()));
        }
        // One poll must report every connection, or `latest_poll_ns` would not hold for the others.
        let mut events = (self.events.take().filter(|events| events.capacity() > self.connections.len()))
            .unwrap_or_else(|| Events::with_capacity(2 * self.connections.len() + 256));
        let due_ns = after(self.clock.now_ns(), sleep);
        match self.poll.poll(&mut events, Some(sleep)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(self.finished.drain(..)),
            polled => polled?,
        }
        self.wall_offset_ns = self.clock.offset_from_wall_ns().unwrap_or(self.wall_offset_ns);
        // The thread may have been held up after the kernel had answered, so a late return does not count as looking.
        let now_ns = self.clock.now_ns();
        let since_ns = std::mem::replace(&mut self.latest_poll_ns, now_ns.min(due_ns));
        let ready = events.iter().count();
        self.pause.handle_poll(ready, now_ns);
        self.upload_budget = UPLOAD_BYTES_PER_WAKE.max(ready * UPLOAD_BYTES_PER_EVENT);

        for readable in std::mem::take(&mut self.readable) {
            self.read(readable);
        }
        // A key may by now belong to a newer connection, for which a spurious event does no harm.
        for event in events.iter().filter(|event| event.token() != WAKER) {
            let (key, is_closing) = (event.token().0, event.is_read_closed() || event.is_error());
            if event.is_readable() || is_closing {
                self.read(Readable { key, since_ns, is_closing });
            } else {
                self.offer_write(key);
            }
        }
        self.events = Some(events);
        if now_ns >= self.next_sweep_ns {
            self.sweep();
        }
        Ok(self.finished.drain(..))
    }

    fn has_uploads(&mut self) -> bool {
        while let Some(&key) = self.uploading.front()
            && !self.connections.get_mut(key).is_some_and(Connection::is_uploading)
        {
            self.uploading.pop_front();
        }
        !self.uploading.is_empty()
    }

    fn start(&mut self, idle: Option<usize>, endpoint: usize, reuse: Reuse, payload: P, response: Response) {
        let deadline_ns = after(response.start_ns, self.options.request_timeout);
        let mut exchange =
            Box::new(Exchange { payload, upload: Upload::default(), parser: ResponseParser::new(response) });
        match idle.map_or_else(|| self.connect(endpoint, reuse), Ok) {
            Ok(key) => {
                let connection = &mut self.connections[key];
                (connection.exchange, connection.reuse, connection.deadline_ns) = (Some(exchange), reuse, deadline_ns);
                self.next_sweep_ns = self.next_sweep_ns.min(deadline_ns);
                self.uploading.push_back(key);
                self.offer_write(key);
            }
            Err(error) => {
                exchange.parser.fail(cannot_connect(error), self.clock.now_ns());
                self.deliver(*exchange);
            }
        }
    }

    fn connect(&mut self, endpoint: usize, reuse: Reuse) -> io::Result<usize> {
        let mut transport = Transport::open(&self.endpoints[endpoint], self.options.tcp_user_timeout)?;
        let entry = self.connections.vacant_entry();
        let key = entry.key();
        self.poll.registry().register(&mut transport.socket, Token(key), Interest::READABLE | Interest::WRITABLE)?;
        entry.insert(Connection {
            transport,
            endpoint,
            reuse,
            exchange: None,
            deadline_ns: u64::MAX,
            is_in_writable: false,
        });
        Ok(key)
    }

    fn offer_write(&mut self, key: usize) {
        if let Some(connection) = self.connections.get_mut(key)
            && connection.is_uploading()
            && !std::mem::replace(&mut connection.is_in_writable, true)
        {
            self.writable.push_back(key);
        }
    }

    /// Finishes uploads in the order in which they began, as far as the budget and the sockets allow.
    fn upload(&mut self) {
        while self.upload_budget > 0
            && let Some(&key) = self.writable.front()
        {
            let written = match self.write_once(key) {
                Ok(Some(written)) => {
                    self.upload_budget = self.upload_budget.saturating_sub(written);
                    continue;
                }
                other => other,
            };
            self.writable.pop_front();
            if let Some(connection) = self.connections.get_mut(key) {
                connection.is_in_writable = false;
            }
            if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::WouldBlock) {
                self.handle_write_error(key, &error);
            }
        }
    }

    /// The number of bytes written, or `None` when there are none left.
    fn write_once(&mut self, key: usize) -> io::Result<Option<usize>> {
        let Some(Connection { transport, exchange: Some(exchange), .. }) = self.connections.get_mut(key) else {
            return Ok(None);
        };
        if exchange.parser.response_mut().upload_end_ns.is_some() {
            return Ok(None);
        }
        transport.flush()?;
        let now_ns = self.clock.now_ns();
        let response = exchange.parser.response_mut();
        if response.upload_start_ns.is_none() {
            response.upload_start_ns = Some(now_ns);
            response.connecting_ns = if response.reused_connection { 0 } else { now_ns - response.start_ns };
        }
        let mut written = 0;
        if !exchange.upload.is_complete(&exchange.payload) {
            written = exchange.upload.write(&exchange.payload, &mut self.scratch, |slices| transport.write(slices))?;
            response.writes += 1;
            transport.flush()?;
        }
        // Timed before the last write, since the answer can arrive before that returns.
        response.upload_end_ns = exchange.upload.is_complete(&exchange.payload).then_some(now_ns);
        Ok(Some(written))
    }

    /// A server may refuse a request and close before it has read all of it. Its answer says more than the error.
    fn handle_write_error(&mut self, key: usize, error: &io::Error) {
        let readable = Readable { key, since_ns: self.latest_poll_ns, is_closing: true };
        while self.connections.get(key).is_some_and(|connection| connection.transport.is_ready())
            && matches!(self.read_once(readable), Ok(Reading::Full | Reading::Short))
        {}
        self.handle_close(key, Some(error), self.clock.now_ns());
    }

    fn read(&mut self, readable: Readable) {
        let key = readable.key;
        match self.read_once(readable) {
            Ok(Reading::Closed(at_ns)) => return self.handle_close(key, None, at_ns),
            Ok(Reading::Full) => self.readable.push(readable),
            Ok(Reading::Short) if readable.is_closing => self.readable.push(readable),
            Ok(Reading::Short | Reading::Gone) => {}
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::NotConnected) => {}
            Err(error) => return self.handle_close(key, Some(&error), self.clock.now_ns()),
        }
        // The event may also have said that there is room, and a read may have ended a TLS handshake.
        self.offer_write(key);
    }

    fn read_once(&mut self, Readable { key, since_ns, is_closing }: Readable) -> io::Result<Reading> {
        let Some(connection) = self.connections.get_mut(key) else { return Ok(Reading::Gone) };
        let received = connection.transport.read(&mut self.buffers)?;
        let now_ns = self.clock.now_ns();
        let Some(exchange) = &mut connection.exchange else {
            let is_spoiled = received.is_closed || !received.bytes.is_empty();
            return Ok(if is_spoiled { Reading::Closed(now_ns) } else { Reading::Short });
        };
        let response = exchange.parser.response_mut();
        let stamp_ns = received.stamp_ns.map(|stamp| stamp.saturating_add_signed(self.wall_offset_ns));
        let at_ns = stamp_ns.unwrap_or(now_ns).min(now_ns).max(response.end_ns).max(response.start_ns);
        let reading = match received.is_full {
            _ if received.is_closed => Reading::Closed(at_ns),
            true => Reading::Full,
            false => Reading::Short,
        };
        if received.bytes.is_empty() {
            return Ok(reading);
        }

        let (chunks_before, is_uploaded) = (response.chunks_ns.len(), response.upload_end_ns.is_some());
        if is_uploaded && !exchange.parser.has_bytes() {
            exchange.payload.release();
        }
        let progress = exchange.parser.feed(received.bytes, at_ns);
        // Bytes that queue up all get the newest stamp, so it is exact only for a chunk that is the last of them.
        let ends_with_chunk = exchange.parser.ends_with_chunk();
        let response = exchange.parser.response_mut();
        let chunks = response.chunks_ns.len() - chunks_before;
        if let (1.., [.., previous_ns, latest_ns]) = (chunks, &response.chunks_ns[..]) {
            self.pause.handle_chunk(if stamp_ns.is_some() { latest_ns - previous_ns } else { 0 });
        }
        if chunks > usize::from(ends_with_chunk && stamp_ns.is_some()) {
            let earliest_ns = since_ns.max(response.upload_start_ns.unwrap_or(response.start_ns));
            response.timing_error_ns = response.timing_error_ns.max(at_ns.saturating_sub(earliest_ns));
        }
        if let Progress::Done { keep_connection } = progress {
            let keep = keep_connection && is_uploaded && !is_closing && !matches!(reading, Reading::Closed(_));
            return Ok(if self.finish(key, keep) { reading } else { Reading::Gone });
        }
        Ok(reading)
    }

    fn handle_close(&mut self, key: usize, error: Option<&io::Error>, at_ns: u64) {
        let Some(Connection { transport, endpoint, reuse, exchange, .. }) = self.connections.try_remove(key) else {
            return;
        };
        let Some(mut exchange) = exchange else { return self.idle.forget(key, endpoint, reuse) };
        let is_unanswered = !exchange.parser.has_bytes();
        let response = exchange.parser.response_mut();
        if is_unanswered && response.reused_connection && at_ns - response.start_ns <= RESEND_WINDOW_NS {
            let again = Response {
                start_ns: response.start_ns,
                text: response.text.take(),
                resent: true,
                ..Response::default()
            };
            return self.start(None, endpoint, reuse, exchange.payload, again);
        }
        if is_unanswered && !transport.is_ready() {
            let cause = error.map_or_else(|| "the server closed the connection".to_owned(), io::Error::to_string);
            exchange.parser.fail(cannot_connect(cause), at_ns);
        } else {
            exchange.parser.close(error, at_ns);
        }
        self.deliver(*exchange);
    }

    /// Ends a connection's request. Returns whether the connection stays open.
    fn finish(&mut self, key: usize, keep: bool) -> bool {
        let connection = &mut self.connections[key];
        let Some(mut exchange) = connection.exchange.take() else { return true };
        let has_failed = exchange.parser.response_mut().failure.is_some();
        let is_kept = keep && self.idle.keep(key, connection.endpoint, connection.reuse, has_failed);
        if is_kept {
            connection.deadline_ns = after(self.latest_poll_ns, self.options.idle_timeout);
            self.next_sweep_ns = self.next_sweep_ns.min(connection.deadline_ns);
        } else {
            self.connections.remove(key);
        }
        self.deliver(*exchange);
        is_kept
    }

    fn deliver(&mut self, exchange: Exchange<P>) {
        self.open_requests -= 1;
        self.finished.push((exchange.payload, exchange.parser.into_response()));
    }

    /// Fails the requests that have timed out, and drops the connections that have been idle too long.
    fn sweep(&mut self) {
        let now_ns = self.clock.now_ns();
        let expired: Vec<_> =
            self.connections.iter().filter(|(_, held)| held.deadline_ns <= now_ns).map(|(key, _)| key).collect();
        for key in expired {
            let Some(exchange) = &mut self.connections[key].exchange else {
                self.handle_close(key, None, now_ns);
                continue;
            };
            let message = format!("no complete response within {} s", self.options.request_timeout.as_secs_f64());
            exchange.parser.fail(Failure::new(FailureKind::Timeout, message), now_ns);
            self.finish(key, false);
        }
        let earliest = self.connections.iter().map(|(_, held)| held.deadline_ns).min();
        self.next_sweep_ns = earliest.unwrap_or(u64::MAX).max(now_ns + MIN_SWEEP_INTERVAL_NS);
    }
}

/// What a read says of its connection.
enum Reading {
    /// It emptied the socket.
    Short,
    Full,
    /// The server closed the connection at this time.
    Closed(u64),
    /// The connection no longer exists.
    Gone,
}
