//! The HTTP server: one thread with one event loop.

mod connection;
mod event_loop;
mod exchange;
mod service;
mod stamp;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::thread::{self, JoinHandle};

use mio::Waker;
use mio::net::TcpListener;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

use self::event_loop::EventLoop;
use self::service::Service;
use crate::config::Config;
use crate::counts::Counts;

/// The kernel lowers this to its own limit.
const BACKLOG: i32 = 65_535;
/// What macOS allows when its hard limit reads as unlimited.
const FALLBACK_OPEN_FILES: u64 = 10_240;

/// A running server, which stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    stopper: Waker,
    thread: Option<JoinHandle<Counts>>,
}

impl Server {
    /// Listens, and serves on a new thread. This also raises the process's limit on open files as far as it can.
    pub fn start(config: Config) -> io::Result<Self> {
        raise_open_file_limit();
        let listener = listen(config.address)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {}: {error}", config.address)))?;
        if config.log.is_some() {
            stamp::enable(&listener);
        }
        let mut address = listener.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let (event_loop, stopper) = EventLoop::new(listener, Service::new(config)?)?;
        let thread = thread::Builder::new().name("sim".to_owned()).spawn(move || event_loop.run())?;
        Ok(Self { address, stopper, thread: Some(thread) })
    }

    /// Where this machine reaches the server.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Such as `http://127.0.0.1:8000`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Whether it has stopped by itself. [`Counts::failure`] then says why.
    pub fn has_failed(&self) -> bool {
        self.thread.as_ref().is_some_and(JoinHandle::is_finished)
    }

    /// Closes every connection and completes the log.
    pub fn stop(mut self) -> Counts {
        self.join()
    }

    fn join(&mut self) -> Counts {
        let Some(thread) = self.thread.take() else { return Counts::default() };
        let ended = self.stopper.wake().map_err(|error| format!("cannot stop the server: {error}"));
        let counts = ended.and_then(|()| thread.join().map_err(|_| "the server panicked".to_owned()));
        counts.unwrap_or_else(|failure| Counts { failure: Some(failure), ..Counts::default() })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.join();
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(TcpListener::from_std(socket.into()))
}

fn raise_open_file_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_err()
    {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(FALLBACK_OPEN_FILES), hard);
    }
}
