//! One thread for each endpoint, so that none can hold up another, and one that owns the journal.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tracemill_measure::Warning;
use tracemill_wire::{Clock, Trust};

use crate::entry::{Entry, Fault, Scrape};
use crate::health::Health;
use crate::journal::Writer;
use crate::source::Source;
use crate::target::{Target, without_repeats};

const FIRST_SCRAPE_WAIT: Duration = Duration::from_secs(3);
const LAST_SCRAPE_WAIT: Duration = Duration::from_secs(5);
const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_INTERVAL: Duration = Duration::from_secs(86_400);
/// The pause after a failure doubles up to this.
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// Large pages are scraped less often, so that the work of reading them has a ceiling.
const MAX_BYTES_PER_SECOND_EACH: f64 = (8 << 20) as f64;
const MAX_BYTES_PER_SECOND_ALL: f64 = (64 << 20) as f64;
const SYNC_INTERVAL: Duration = Duration::from_millis(500);
/// A disk that stalls for longer than this many entries delays the scrapes instead of filling the memory.
const QUEUED_ENTRIES: usize = 1024;

/// Scrapes until it is finished or dropped.
pub struct Scraper {
    pollers: Vec<Handle>,
    entries: SyncSender<Entry>,
    journal: JoinHandle<Vec<Warning>>,
}

struct Handle {
    orders: Sender<Order>,
    /// Gets one message after the first scrape, and closes when the thread ends.
    progress: Receiver<()>,
    has_answered: Arc<AtomicBool>,
}

impl Handle {
    fn ends_by(&self, deadline: Instant) -> bool {
        loop {
            if let Err(why) = self.progress.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                return why == RecvTimeoutError::Disconnected;
            }
        }
    }
}

#[derive(PartialEq)]
enum Order {
    ScrapeNow,
    ScrapeAndStop,
}

impl Scraper {
    /// Returns after a first scrape of every target, or after three seconds.
    pub fn start(
        dir: &Path,
        targets: Vec<Target>,
        interval: Duration,
        trust: &Trust,
        clock: Clock,
    ) -> io::Result<Self> {
        let writer = Writer::create(dir)?;
        let (entries, inbox) = mpsc::sync_channel(QUEUED_ENTRIES);
        let journal = thread::Builder::new().name("scrape-journal".into()).spawn(|| keep_journal(writer, inbox))?;
        let targets = without_repeats(targets);
        let pace = Pace {
            interval: interval.clamp(MIN_INTERVAL, MAX_INTERVAL),
            bytes_per_second: MAX_BYTES_PER_SECOND_EACH.min(MAX_BYTES_PER_SECOND_ALL / targets.len() as f64),
        };
        let mut pollers = Vec::new();
        for (endpoint, target) in targets.into_iter().enumerate() {
            let _ = entries.send(Entry::Endpoint { url: target.shown.clone(), named_by_user: target.named_by_user });
            let ((orders, order_inbox), (progress_outbox, progress)) = (mpsc::channel(), mpsc::channel());
            let has_answered = Arc::default();
            let poller = Poller {
                endpoint,
                pace,
                orders: order_inbox,
                progress: progress_outbox,
                has_answered: Arc::clone(&has_answered),
                entries: entries.clone(),
            };
            let trust = trust.clone();
            thread::Builder::new()
                .name("scrape".into())
                .spawn(move || poller.run(Source::new(target, &trust, clock)))?;
            pollers.push(Handle { orders, progress, has_answered });
        }
        let deadline = Instant::now() + FIRST_SCRAPE_WAIT;
        for poller in &pollers {
            let _ = poller.progress.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
        Ok(Self { pollers, entries, journal })
    }

    /// A phase boundary: scrapes now, without waiting for it. Call it after reading the boundary's time.
    pub fn mark(&self) {
        for poller in &self.pollers {
            let _ = poller.orders.send(Order::ScrapeNow);
        }
    }

    /// Takes a last scrape, waiting up to five seconds for the endpoints that have ever answered.
    pub fn finish(self) -> Vec<Warning> {
        for poller in &self.pollers {
            let _ = poller.orders.send(Order::ScrapeAndStop);
        }
        let deadline = Instant::now() + LAST_SCRAPE_WAIT;
        for (endpoint, poller) in self.pollers.iter().enumerate() {
            if poller.has_answered.load(Ordering::Relaxed) && !poller.ends_by(deadline) {
                let cause = format!("the last one got no answer within {} s", LAST_SCRAPE_WAIT.as_secs());
                let _ = self.entries.send(Entry::Failure { endpoint, fault: Fault::Unanswered(cause) });
            }
        }
        let _ = self.entries.send(Entry::Finished);
        self.journal.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

#[derive(Clone, Copy)]
struct Pace {
    interval: Duration,
    bytes_per_second: f64,
}

impl Pace {
    /// From the start of one scrape to the start of the next.
    fn period(&self, bytes_read: usize, failures_in_a_row: u32) -> Duration {
        let backoff = self.interval.saturating_mul(2u32.saturating_pow(failures_in_a_row)).min(MAX_BACKOFF);
        self.interval.max(backoff).max(Duration::from_secs_f64(bytes_read as f64 / self.bytes_per_second))
    }
}

struct Poller {
    endpoint: usize,
    pace: Pace,
    orders: Receiver<Order>,
    progress: Sender<()>,
    has_answered: Arc<AtomicBool>,
    entries: SyncSender<Entry>,
}

impl Poller {
    /// Ends when it is told to, or when the scraper or the journal is gone.
    fn run(self, mut source: Source) -> Option<()> {
        let endpoint = self.endpoint;
        let (mut is_first, mut is_last, mut failures_in_a_row) = (true, false, 0u32);
        loop {
            let (started, url) = (Instant::now(), source.shown().to_owned());
            let outcome = source.scrape();
            failures_in_a_row = if outcome.is_ok() { 0 } else { failures_in_a_row.saturating_add(1) };
            self.has_answered.fetch_or(outcome.is_ok(), Ordering::Relaxed);
            if source.shown() != url {
                self.entries.send(Entry::Moved { endpoint, url: source.shown().to_owned() }).ok()?;
            }
            let entry = match outcome {
                Ok(scrape) => Entry::Scrape(Scrape { endpoint, ..scrape }),
                Err(fault) => Entry::Failure { endpoint, fault },
            };
            self.entries.send(entry).ok()?;
            if is_last {
                return None;
            }
            if std::mem::take(&mut is_first) {
                self.progress.send(()).ok()?;
            }
            let pause = self.pace.period(source.bytes_read(), failures_in_a_row).saturating_sub(started.elapsed());
            let order = match self.orders.recv_timeout(pause) {
                Err(RecvTimeoutError::Disconnected) => return None,
                order => order.ok(),
            };
            // Orders that queued up during a slow scrape need only one more.
            is_last = order.into_iter().chain(self.orders.try_iter()).any(|order| order == Order::ScrapeAndStop);
        }
    }
}

fn keep_journal(writer: Writer, entries: Receiver<Entry>) -> Vec<Warning> {
    let mut health = Health::default();
    match append_all(writer, &entries, &mut health) {
        Ok(()) => health.warnings(),
        Err(error) => {
            let message =
                format!("scraping stopped early, so server totals are too low: {error}; make room on the disk");
            vec![Warning::new("server_metrics_not_saved", message)]
        }
    }
}

fn append_all(mut writer: Writer, entries: &Receiver<Entry>, health: &mut Health) -> io::Result<()> {
    let mut sync_due: Option<Instant> = None;
    loop {
        match entries.recv_timeout(sync_due.map_or(MAX_INTERVAL, |due| due.saturating_duration_since(Instant::now()))) {
            Ok(entry) => {
                writer.append(&entry)?;
                health.observe(&entry);
                if matches!(entry, Entry::Finished) {
                    return writer.sync();
                }
                sync_due.get_or_insert_with(|| Instant::now() + SYNC_INTERVAL);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return writer.sync(),
        }
        if sync_due.take_if(|due| *due <= Instant::now()).is_some() {
            writer.sync()?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_and_large_pages_slow_the_pace() {
        let pace = Pace { interval: Duration::from_millis(250), bytes_per_second: MAX_BYTES_PER_SECOND_EACH };
        let seconds = |bytes, failures| pace.period(bytes, failures).as_secs_f64();
        assert_eq!([seconds(1 << 20, 0), seconds(16 << 20, 0)], [0.25, 2.0]);
        assert_eq!([seconds(0, 1), seconds(0, 3), seconds(0, u32::MAX)], [0.5, 2.0, 8.0]);
    }
}
