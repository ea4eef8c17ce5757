//! A non-blocking byte stream to a server, with or without TLS.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use mio::net::TcpStream;
use rustls::ClientConnection;

use super::socket;
use crate::Endpoint;

const READ_BYTES: usize = 64 << 10;

/// Shared by all connections of a thread, so that an open connection holds no buffer.
pub(super) struct ReadBuffers {
    raw: Box<[u8]>,
    decrypted: Vec<u8>,
    control: socket::Control,
}

impl Default for ReadBuffers {
    fn default() -> Self {
        Self { raw: vec![0; READ_BYTES].into(), decrypted: Vec::new(), control: Default::default() }
    }
}

pub(super) struct Received<'a> {
    pub bytes: &'a [u8],
    /// Wall-clock arrival of the newest byte, where the kernel tells it.
    pub stamp_ns: Option<u64>,
    /// The read filled the buffer, so more may be waiting.
    pub is_full: bool,
    pub is_closed: bool,
}

pub(super) struct Transport {
    pub socket: TcpStream,
    tls: Option<Box<ClientConnection>>,
    is_connected: bool,
}

impl Transport {
    pub(super) fn open(endpoint: &Endpoint, user_timeout: Duration) -> io::Result<Self> {
        let tls = (endpoint.tls.as_ref())
            .map(|(config, name)| ClientConnection::new(Arc::clone(config), name.clone()).map(Box::new))
            .transpose()
            .map_err(io::Error::other)?;
        Ok(Self { socket: socket::connect(endpoint.address, user_timeout)?, tls, is_connected: false })
    }

    /// Whether a request can be written.
    pub(super) fn is_ready(&self) -> bool {
        self.is_connected && !self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    /// Goes on with connecting and with sending what TLS has queued. Fails with `WouldBlock` until both are done.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        if !self.is_connected {
            if let Some(error) = self.socket.take_error()? {
                return Err(error);
            }
            self.socket.peer_addr().map_err(|_| ErrorKind::WouldBlock)?;
            self.is_connected = true;
        }
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        if self.is_ready() { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
    }

    /// Under TLS the bytes are only queued, and leave with the next [`flush`](Self::flush).
    pub(super) fn write(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => tls.writer().write_vectored(slices),
            None => self.socket.write_vectored(slices),
        }
    }

    pub(super) fn read<'a>(&mut self, buffers: &'a mut ReadBuffers) -> io::Result<Received<'a>> {
        let (count, stamp_ns) = socket::read(&self.socket, &mut buffers.raw, &mut buffers.control)?;
        let mut received =
            Received { bytes: &buffers.raw[..count], stamp_ns, is_full: count == READ_BYTES, is_closed: count == 0 };
        if let Some(tls) = &mut self.tls {
            buffers.decrypted.clear();
            while !received.bytes.is_empty() && !received.is_closed {
                tls.read_tls(&mut received.bytes)?;
                let state = tls.process_new_packets().map_err(io::Error::other)?;
                let start = buffers.decrypted.len();
                buffers.decrypted.resize(start + state.plaintext_bytes_to_read(), 0);
                tls.reader().read_exact(&mut buffers.decrypted[start..])?;
                received.is_closed = state.peer_has_closed();
            }
            received.bytes = &buffers.decrypted;
        }
        Ok(received)
    }
}
