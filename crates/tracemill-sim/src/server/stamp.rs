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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{Read, Write};
    use std::time::{Duration, SystemTime, UNIX_EPOCH};

    #[test]
    fn bytes_that_are_read_late_keep_the_time_of_their_arrival() {
        let now_ns = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
        let listener = mio::net::TcpListener::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        super::enable(&listener);
        // The kernel begins to stamp a moment after the first socket asks for it.
        let is_stamped_early = (0..100).any(|_| {
            let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let before_ns = now_ns();
            client.write_all(b"x").unwrap();
            std::thread::sleep(Duration::from_millis(20));
            let (late_ns, (mut socket, _)) = (now_ns(), listener.accept().unwrap());
            let stamp_ns = super::of_waiting_bytes(&socket);
            assert_eq!(socket.read(&mut [0]).unwrap(), 1);
            stamp_ns.is_some_and(|stamp_ns| (before_ns..late_ns).contains(&stamp_ns))
        });
        assert!(is_stamped_early);
    }
}
