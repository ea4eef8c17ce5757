//! What differs between systems: socket options, and reading with the kernel's receive timestamp.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::TcpStream;
use socket2::{SockRef, TcpKeepalive};

/// Starts a connection, with upstream's keep-alive settings.
pub(super) fn connect(address: SocketAddr, user_timeout: Duration) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(30));
    // Sandboxed kernels lack some options, and none is needed for a correct run.
    let _ = SockRef::from(&stream).set_tcp_keepalive(&keepalive.with_retries(1));
    system::configure(&stream, user_timeout);
    Ok(stream)
}

pub(super) use system::{Control, read};

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsRawFd;

    use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};

    use super::{Duration, SockRef, TcpStream, io};

    /// Room for the timestamp that comes with a read.
    pub(crate) struct Control(Vec<u8>);

    impl Default for Control {
        fn default() -> Self {
            Self(nix::cmsg_space!(nix::sys::time::TimeSpec))
        }
    }

    pub(super) fn configure(stream: &TcpStream, user_timeout: Duration) {
        let _ = SockRef::from(stream).set_tcp_user_timeout(Some(user_timeout));
        let _ = setsockopt(stream, sockopt::ReceiveTimestampns, &true);
    }

    /// The number of bytes, and the wall-clock time at which the newest of them arrived.
    pub(crate) fn read(
        stream: &TcpStream,
        buffer: &mut [u8],
        control: &mut Control,
    ) -> io::Result<(usize, Option<u64>)> {
        let mut slices = [io::IoSliceMut::new(buffer)];
        let message = recvmsg::<()>(stream.as_raw_fd(), &mut slices, Some(&mut control.0), MsgFlags::empty())?;
        let stamp = message.cmsgs().ok().into_iter().flatten().find_map(|message| match message {
            ControlMessageOwned::ScmTimestampns(time) => Some(Duration::from(time).as_nanos() as u64),
            _ => None,
        });
        Ok((message.bytes, stamp))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Duration, TcpStream, io};

    #[derive(Default)]
    pub(crate) struct Control;

    pub(super) fn configure(_: &TcpStream, _: Duration) {}

    pub(crate) fn read(mut stream: &TcpStream, buffer: &mut [u8], _: &mut Control) -> io::Result<(usize, Option<u64>)> {
        Ok((io::Read::read(&mut stream, buffer)?, None))
    }
}
