//! The threads that own the connections.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use tracemill_wire::{Client, Clock, Endpoint, Options, Payload, Response, Reuse, Waker};

/// A loop keeps up with several times as many connections. More loops only shorten the bursts of warmup.
const CONNECTIONS_PER_LOOP: usize = 256;
const MAX_DEFAULT_LOOPS: usize = 8;

/// A request that waits for its loop.
pub(crate) trait Order: Payload + Send + 'static {
    /// Called just before it is sent, so that a waiting order need hold no bytes. Gives the endpoint to use.
    fn prepare(&mut self) -> (usize, Reuse);
}

/// The requests that ended in one round of a loop, or the error that ended the loop.
pub(crate) type Returns<O> = io::Result<Vec<(O, Response)>>;

/// Dropping this cancels the requests that are open.
pub(crate) struct Loops<O> {
    loops: Vec<Loop<O>>,
    is_stopped: Arc<AtomicBool>,
}

struct Loop<O> {
    orders: Sender<O>,
    waker: Waker,
    has_news: bool,
    thread: JoinHandle<()>,
}

/// Leaves a core for the scheduler and the recorder.
pub(crate) fn default_count(connections: usize) -> usize {
    let spare_cores = thread::available_parallelism().map_or(1, usize::from) - 1;
    connections.div_ceil(CONNECTIONS_PER_LOOP).min(spare_cores).clamp(1, MAX_DEFAULT_LOOPS)
}

impl<O: Order> Loops<O> {
    pub(crate) fn start(
        count: usize,
        endpoints: &[Endpoint],
        options: Options,
        clock: Clock,
    ) -> io::Result<(Self, Receiver<Returns<O>>)> {
        let (returns, receiver) = mpsc::channel();
        let mut all = Self { loops: Vec::new(), is_stopped: Arc::default() };
        for index in 0..count {
            let client = Client::new(endpoints.to_vec(), options, clock)?;
            let (waker, (orders, waiting)) = (client.waker(), mpsc::channel());
            let (returns, is_stopped) = (returns.clone(), Arc::clone(&all.is_stopped));
            let thread = thread::Builder::new().name(format!("loop-{index}")).spawn(move || {
                if let Err(error) = serve(client, &waiting, &returns, &is_stopped) {
                    let _ = returns.send(Err(error));
                }
            })?;
            all.loops.push(Loop { orders, waker, has_news: false, thread });
        }
        Ok((all, receiver))
    }

    /// Queues an order, which leaves at the next [`wake`](Self::wake) at the latest.
    pub(crate) fn send(&mut self, index: usize, order: O) {
        // A loop that is gone has reported why.
        self.loops[index].has_news |= self.loops[index].orders.send(order).is_ok();
    }

    pub(crate) fn wake(&mut self) -> io::Result<()> {
        for each in &mut self.loops {
            if std::mem::take(&mut each.has_news) {
                each.waker.wake()?;
            }
        }
        Ok(())
    }
}

impl<O> Drop for Loops<O> {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        for each in &self.loops {
            let _ = each.waker.wake();
        }
        for each in self.loops.drain(..) {
            let _ = each.thread.join();
        }
    }
}

fn serve<O: Order>(
    mut client: Client<O>,
    orders: &Receiver<O>,
    returns: &Sender<Returns<O>>,
    is_stopped: &AtomicBool,
) -> io::Result<()> {
    while !is_stopped.load(Ordering::Relaxed) {
        // An order that waits here shows as the client's lateness, not as the server's latency.
        let mut may_sleep = false;
        while !may_sleep && client.make_room() {
            match orders.try_recv() {
                Ok(mut order) => {
                    let (endpoint, reuse) = order.prepare();
                    client.send(endpoint, reuse, order);
                }
                Err(_) => may_sleep = true,
            }
        }
        let ended: Vec<_> = client.poll(may_sleep)?.collect();
        if !ended.is_empty() && returns.send(Ok(ended)).is_err() {
            break;
        }
    }
    Ok(())
}
