//! A bare epoll and read loop. It opens streams, makes one read for each event, and neither parses nor times anything.
//!
//! It prints how many responses ended and how many reads that took.

use std::error::Error;
use std::io::{ErrorKind, Read, Write};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

const END_OF_BODY: &[u8] = b"\r\n0\r\n\r\n";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [address, streams, tokens] = arguments.as_slice() else {
        return Err("usage: benchmark-floor HOST:PORT STREAMS TOKENS".into());
    };
    let (streams, tokens): (usize, u32) = (streams.parse()?, tokens.parse()?);
    let body = format!(r#"{{"messages":[{{"role":"user","content":"go"}}],"stream":true,"max_tokens":{tokens}}}"#);
    let request = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );

    let mut poll = Poll::new()?;
    let mut sockets = Vec::new();
    for index in 0..streams {
        let mut socket = std::net::TcpStream::connect(address)?;
        socket.write_all(request.as_bytes())?;
        socket.set_nonblocking(true)?;
        let mut socket = TcpStream::from_std(socket);
        poll.registry().register(&mut socket, Token(index), Interest::READABLE)?;
        sockets.push(socket);
    }

    let (mut events, mut buffer) = (Events::with_capacity(streams), vec![0; 64 << 10]);
    let (mut responses, mut reads) = (0, 0_u64);
    while responses < streams {
        poll.poll(&mut events, None)?;
        for event in &events {
            // Readiness is edge-triggered, but a short read has emptied the socket.
            let mut count = buffer.len();
            while count == buffer.len() {
                count = match sockets[event.token().0].read(&mut buffer) {
                    Ok(0) => return Err("the server closed a connection".into()),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    read => read?,
                };
                reads += 1;
                responses += usize::from(buffer[..count].ends_with(END_OF_BODY));
            }
        }
    }
    println!(r#"{{"responses":{responses},"reads":{reads}}}"#);
    Ok(())
}
