//! One client's socket: requests are read from it and answered, one at a time.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use mio::net::TcpStream;

use super::exchange::{Exchange, Generation, Outbox, Then};
use super::service::{Arrival, Service};
use super::stamp;
use crate::counts::Outcome;
use crate::log::unix_ns;
use crate::reply::{Framing, invite_body};
use crate::request::http::{MAX_BODY_BYTES, Progress, Reader};

/// The connection has ended, and is to be dropped.
pub(super) struct Closed;

pub(super) struct Connection {
    socket: TcpStream,
    /// Counts up from 1 over the server's life.
    number: u64,
    /// The engine's name for the present request, which leads back here.
    pub tag: u64,
    reader: Reader,
    first_byte_unix_ns: u64,
    /// What arrived while a response was under way.
    pipelined: Vec<u8>,
    exchange: Option<Exchange>,
    outbox: Outbox,
    written: usize,
    lingers: bool,
    idle_since_ns: u64,
    /// When [`Self::drive`] has more to do, even if the socket reports nothing.
    pub wake_ns: Option<u64>,
}

impl Connection {
    pub(super) fn new(socket: TcpStream, slot: usize, service: &mut Service, now_ns: u64) -> Self {
        service.counts.connections += 1;
        Self {
            socket,
            number: service.counts.connections,
            tag: slot as u64,
            reader: Reader::new(service.can_skim()),
            first_byte_unix_ns: 0,
            pipelined: Vec::new(),
            exchange: None,
            outbox: Outbox::default(),
            written: 0,
            lingers: false,
            idle_since_ns: now_ns,
            wake_ns: None,
        }
    }

    /// The place in the event loop of the connection that a tag belongs to.
    pub(super) fn slot_of(tag: u64) -> usize {
        tag as u32 as usize
    }

    pub(super) fn generation(&mut self) -> Option<&mut Generation> {
        self.exchange.as_mut()?.generation.as_mut()
    }

    /// Reads once, and returns whether the socket may hold more.
    pub(super) fn read(
        &mut self,
        buffer: &mut [u8],
        service: &mut Service,
        clock: impl Fn() -> u64,
    ) -> Result<bool, Closed> {
        let awaits_request = service.log.is_some() && self.exchange.is_none() && self.reader.is_between_requests();
        let stamp_ns = awaits_request.then(|| stamp::of_waiting_bytes(&self.socket)).flatten();
        match self.socket.read(buffer) {
            Ok(0) => Err(Closed),
            Ok(len) => self.take(&buffer[..len], stamp_ns, service, clock()).map(|()| true),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(true),
            Err(_) => Err(Closed),
        }
    }

    /// Writes what is due and can be written, and goes on to the next request when a response ends.
    pub(super) fn drive(&mut self, service: &mut Service, now_ns: u64) -> Result<(), Closed> {
        loop {
            self.wake_ns = self.generation().and_then(|generation| generation.keep_pace(now_ns));
            if !self.flush(service)? {
                return Ok(());
            }
            let Some(exchange) = &mut self.exchange else { return self.wait_idle(service, now_ns) };
            if let Some(generation) = exchange.generation.as_mut().filter(|generation| !generation.is_rendered()) {
                let is_first = generation.rendered_tokens == 0;
                if !generation.render(&mut self.outbox) {
                    return Ok(());
                }
                if is_first {
                    service.metrics.first_token.observe(now_ns - generation.arrival_ns);
                }
                continue;
            }
            let then = exchange.then;
            if then == Then::Stall {
                return Ok(());
            }
            self.end_exchange(service, None, now_ns);
            match then {
                Then::KeepAlive | Then::Stall => {}
                Then::Close => return Err(Closed),
                Then::Reset => {
                    let _ = socket2::SockRef::from(&self.socket).set_linger(Some(Duration::ZERO));
                    return Err(Closed);
                }
                Then::Linger => self.socket.shutdown(Shutdown::Write).map_err(|_| Closed)?,
            }
            let pipelined = std::mem::take(&mut self.pipelined);
            self.take(&pipelined, None, service, now_ns)?;
        }
    }

    pub(super) fn end_exchange(&mut self, service: &mut Service, cut_short: Option<Outcome>, now_ns: u64) {
        if let Some(exchange) = self.exchange.take() {
            service.end(exchange, cut_short, now_ns);
        }
        self.outbox = Outbox::default();
        self.idle_since_ns = now_ns;
    }

    fn take(
        &mut self,
        mut bytes: &[u8],
        stamp_ns: Option<u64>,
        service: &mut Service,
        now_ns: u64,
    ) -> Result<(), Closed> {
        if self.lingers || bytes.is_empty() {
            return Ok(());
        }
        if self.exchange.is_none() {
            if self.reader.is_between_requests() {
                self.first_byte_unix_ns = stamp_ns.unwrap_or_else(unix_ns);
            }
            match self.reader.read(&mut bytes) {
                Ok(Progress::Partial) => {}
                Ok(Progress::AwaitsContinue) => invite_body(&mut self.outbox.bytes),
                Ok(Progress::Complete(request)) => {
                    // The upper half tells this request from earlier ones in the same slot.
                    self.tag = (service.counts.requests + 1) << 32 | Self::slot_of(self.tag) as u64;
                    let Self { tag, number: connection, first_byte_unix_ns, .. } = *self;
                    let arrival = Arrival { tag, connection, first_byte_unix_ns, now_ns };
                    self.exchange = Some(service.begin(request, arrival, &mut self.outbox.bytes));
                }
                Err(refusal) => {
                    Framing { keeps_alive: false, chunked: false }.refuse(&mut self.outbox.bytes, &refusal);
                    let outcome = Outcome::Refused;
                    self.exchange = Some(Exchange { record: None, outcome, then: Then::Linger, generation: None });
                    self.lingers = true;
                    return Ok(());
                }
            }
        }
        self.pipelined.extend_from_slice(bytes);
        if self.pipelined.len() > MAX_BODY_BYTES { Err(Closed) } else { Ok(()) }
    }

    /// Writes the outbox, and returns whether all of it went.
    fn flush(&mut self, service: &mut Service) -> Result<bool, Closed> {
        while self.written < self.outbox.bytes.len() {
            // Taken before the write, because the client may well run before the write returns.
            let sent_ns = service.log.as_ref().map(|_| unix_ns());
            match self.socket.write(&self.outbox.bytes[self.written..]) {
                Ok(len) => self.written += len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return Err(Closed),
            }
            while let Some((_, tokens)) = self.outbox.chunks.pop_front_if(|(end, _)| *end <= self.written) {
                service.metrics.generation_tokens += u64::from(tokens);
                if let Some(record) = self.exchange.as_mut().and_then(|exchange| exchange.record.as_mut()) {
                    record.output_tokens += tokens;
                    record.chunks_ns.extend(sent_ns);
                }
            }
        }
        self.outbox.bytes.clear();
        self.written = 0;
        Ok(true)
    }

    fn wait_idle(&mut self, service: &Service, now_ns: u64) -> Result<(), Closed> {
        let timeout = service.config.idle_timeout.filter(|_| self.reader.is_between_requests());
        self.wake_ns = timeout.map(|timeout| self.idle_since_ns.saturating_add(timeout.as_nanos() as u64));
        if self.wake_ns.is_some_and(|deadline| deadline <= now_ns) { Err(Closed) } else { Ok(()) }
    }
}
