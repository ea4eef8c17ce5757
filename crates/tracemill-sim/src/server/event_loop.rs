//! Waits for sockets, timers and the engine's steps, and hands each to its connection.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};
use slab::Slab;

use super::connection::{Closed, Connection};
use super::exchange::Generation;
use super::service::Service;
use crate::counts::{Counts, Outcome};
use crate::engine::{Engine, EventKind};
use crate::log::LogWriter;

const LISTENER: Token = Token(usize::MAX);
const STOP: Token = Token(usize::MAX - 1);
const READ_BYTES: usize = 256 << 10;
/// Reads or accepts between two looks at the timers, so that a flood of uploads does not hold up paced chunks.
const WORK_PER_TURN: usize = 16;
/// The longest sleep. After it, a failed log is noticed and an accept that ran out of files is tried again.
const HOUSEKEEPING: Duration = Duration::from_millis(200);

struct Entry {
    connection: Connection,
    is_queued_to_read: bool,
    /// The time of its live entry among the timers. Others are stale.
    timer_ns: Option<u64>,
}

pub(super) struct EventLoop {
    poll: Poll,
    listener: TcpListener,
    may_accept: bool,
    service: Service,
    start: Instant,
    entries: Slab<Entry>,
    to_read: VecDeque<usize>,
    timers: BinaryHeap<Reverse<(u64, usize)>>,
    /// When the engine's present step ends.
    step_ns: Option<u64>,
    buffer: Vec<u8>,
}

impl EventLoop {
    /// The loop, and what stops it.
    pub(super) fn new(mut listener: TcpListener, service: Service) -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let stopper = Waker::new(poll.registry(), STOP)?;
        let event_loop = Self {
            poll,
            listener,
            may_accept: false,
            service,
            start: Instant::now(),
            entries: Slab::new(),
            to_read: VecDeque::new(),
            timers: BinaryHeap::new(),
            step_ns: None,
            buffer: vec![0; READ_BYTES],
        };
        Ok((event_loop, stopper))
    }

    pub(super) fn run(mut self) -> Counts {
        let served = self.serve();
        let now_ns = self.now_ns();
        for mut entry in self.entries.drain() {
            entry.connection.end_exchange(&mut self.service, Some(Outcome::Unfinished), now_ns);
        }
        let logged = self.service.log.map_or(Ok(()), LogWriter::close);
        Counts { failure: served.and(logged).err().map(|error| error.to_string()), ..self.service.counts }
    }

    fn now_ns(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    fn serve(&mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(1024);
        let mut has_work = false;
        while !self.service.log.as_ref().is_some_and(LogWriter::has_failed) {
            let due_ns = self.timers.peek().map(|Reverse((at_ns, _))| *at_ns).into_iter().chain(self.step_ns).min();
            let until_due = due_ns.map_or(HOUSEKEEPING, |at| Duration::from_nanos(at.saturating_sub(self.now_ns())));
            match self.poll.poll(&mut events, Some(if has_work { Duration::ZERO } else { until_due.min(HOUSEKEEPING) }))
            {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                other => other?,
            }
            self.fire_timers();
            for event in &events {
                match event.token() {
                    STOP => return Ok(()),
                    LISTENER => self.may_accept = true,
                    Token(slot) => {
                        if let Some(entry) = self.entries.get_mut(slot)
                            && !std::mem::replace(&mut entry.is_queued_to_read, true)
                        {
                            self.to_read.push_back(slot);
                        }
                    }
                }
            }
            has_work = self.accept();
            for _ in 0..WORK_PER_TURN {
                self.read_next();
            }
            self.follow_engine();
            has_work |= !self.to_read.is_empty();
        }
        Ok(())
    }

    /// Returns whether more connections can be accepted at once.
    fn accept(&mut self) -> bool {
        for _ in 0..WORK_PER_TURN {
            if !self.may_accept {
                return false;
            }
            let mut socket = match self.listener.accept() {
                Ok((socket, _)) => socket,
                Err(error) => {
                    self.may_accept = error.kind() != ErrorKind::WouldBlock;
                    return false;
                }
            };
            let slot = self.entries.vacant_key();
            let interest = Interest::READABLE | Interest::WRITABLE;
            if socket.set_nodelay(true).and(self.poll.registry().register(&mut socket, Token(slot), interest)).is_ok() {
                let now_ns = self.now_ns();
                let connection = Connection::new(socket, slot, &mut self.service, now_ns);
                self.entries.insert(Entry { connection, is_queued_to_read: false, timer_ns: None });
            }
        }
        true
    }

    /// Gives the next connection that had an event one read and a chance to write.
    fn read_next(&mut self) {
        let Some(slot) = self.to_read.pop_front() else { return };
        let Some(entry) = self.entries.get_mut(slot).filter(|entry| entry.is_queued_to_read) else { return };
        let clock = || self.start.elapsed().as_nanos() as u64;
        match entry.connection.read(&mut self.buffer, &mut self.service, clock) {
            Ok(true) => self.to_read.push_back(slot),
            Ok(false) => entry.is_queued_to_read = false,
            Err(Closed) => return self.close(slot, self.now_ns()),
        }
        self.drive(slot, self.now_ns());
    }

    fn fire_timers(&mut self) {
        let now_ns = self.now_ns();
        while let Some(&Reverse((at_ns, slot))) = self.timers.peek()
            && at_ns <= now_ns
        {
            self.timers.pop();
            if self.entries.get_mut(slot).is_some_and(|entry| entry.timer_ns.take_if(|at| *at == at_ns).is_some()) {
                self.drive(slot, self.now_ns());
            }
        }
    }

    /// Passes the engine's events, and after each step its tokens, on to their connections.
    fn follow_engine(&mut self) {
        let now_ns = self.now_ns();
        let Some(engine) = &mut self.service.engine else { return };
        engine.advance(now_ns);
        let has_stepped = self.step_ns != engine.next_step();
        self.step_ns = engine.next_step();
        let mut ready: Vec<(u64, u32)> = if has_stepped { engine.progress().collect() } else { Vec::new() };
        loop {
            while let Some(event) = self.service.engine.as_mut().and_then(Engine::poll_event) {
                let Some(generation) = generation_of(&mut self.entries, event.tag) else { continue };
                match event.kind {
                    EventKind::Admitted { cached_tokens, host_tokens } => {
                        generation.usage.cached_tokens = Some(cached_tokens);
                        let metrics = &mut self.service.metrics;
                        metrics.prompt_tokens += u64::from(generation.usage.prompt_tokens);
                        metrics.cached_tokens += u64::from(cached_tokens);
                        metrics.host_tokens += u64::from(host_tokens);
                        metrics.queue_time.observe(event.at_ns.saturating_sub(generation.arrival_ns));
                    }
                    EventKind::FirstToken => {}
                    EventKind::Finished => ready.push((event.tag, generation.usage.output_tokens)),
                }
            }
            // Driving a connection can submit or cancel a request, so events are drained again after each.
            let Some((tag, tokens)) = ready.pop() else { break };
            if let Some(generation) = generation_of(&mut self.entries, tag) {
                generation.ready_tokens = tokens;
                self.drive(Connection::slot_of(tag), now_ns);
            }
        }
        self.step_ns = self.service.engine.as_ref().and_then(Engine::next_step);
    }

    fn drive(&mut self, slot: usize, now_ns: u64) {
        let entry = &mut self.entries[slot];
        if entry.connection.drive(&mut self.service, now_ns).is_err() {
            return self.close(slot, now_ns);
        }
        // A timer that is set too early is harmless, and keeping it bounds the heap when a connection is busy.
        if let Some(wake_ns) = entry.connection.wake_ns
            && entry.timer_ns.is_none_or(|timer_ns| wake_ns < timer_ns)
        {
            entry.timer_ns = Some(wake_ns);
            self.timers.push(Reverse((wake_ns, slot)));
        }
    }

    fn close(&mut self, slot: usize, now_ns: u64) {
        self.entries.remove(slot).connection.end_exchange(&mut self.service, Some(Outcome::Disconnected), now_ns);
    }
}

fn generation_of(entries: &mut Slab<Entry>, tag: u64) -> Option<&mut Generation> {
    let connection = &mut entries.get_mut(Connection::slot_of(tag))?.connection;
    (connection.tag == tag).then(|| connection.generation())?
}
