//! When bytes reached a socket. A busy server reads them later, and its log would show too short a time to first token.

pub(super) use system::{enable, of_waiting_bytes};

#[cfg(target_os = "linux")]
mod system {
    use std::io::IoSliceMut;
    use std::os::fd::AsRawFd;
    use std::time::Duration;

    use mio::net::{TcpListener, TcpStream};
    use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
    use nix::sys::time::TimeSpec;

    /// Connections inherit this. A kernel that refuses it gives no stamps.
    pub(crate) fn enable(listener: &TcpListener) {
        let _ = setsockopt(listener, sockopt::ReceiveTimestampns, &true);
    }

    /// In Unix nanoseconds. The bytes stay in the socket.
    pub(crate) fn of_waiting_bytes(socket: &TcpStream) -> Option<u64> {
        let (mut byte, mut control) = ([0], nix::cmsg_space!(TimeSpec));
        let mut slices = [IoSliceMut::new(&mut byte)];
        let peeked = recvmsg::<()>(socket.as_raw_fd(), &mut slices, Some(&mut control), MsgFlags::MSG_PEEK).ok()?;
        match peeked.cmsgs().ok()?.next()? {
            ControlMessageOwned::ScmTimestampns(time) => Some(Duration::from(time).as_nanos() as u64),
            _ => None,
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub(crate) fn enable(_: &mio::net::TcpListener) {}

    pub(crate) fn of_waiting_bytes(_: &mio::net::TcpStream) -> Option<u64> {
        None
    }
}
