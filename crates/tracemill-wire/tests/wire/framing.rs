//! The forms that HTTP/1.1 and server-sent events allow, and those that they do not.

use tracemill_wire::FailureKind;

use crate::support::*;

fn body() -> String {
    text("a") + &text("é") + DONE
}

#[test]
fn every_framing_of_a_body_reads_alike() {
    let (body, length) = (body(), body().len());
    let forms = [
        stream(&[&body[..7], &body[7..]]),
        with_status("200 OK", &body),
        format!("HTTP/1.0 200\n\n{body}"),
        format!("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n{}", stream(&[&body])),
        format!("{STREAM_HEAD}00{length:X} ;name=value\r\n{body}\r\n0\r\nTrailer: x\r\n\r\n"),
        format!("HTTP/1.1 200 OK\r\ncontent-length: 3\r\ntransfer-encoding: Chunked\r\n\r\n{}0\n\n", framed(&body)),
        format!("HTTP/1.1 200 OK\r\nContent-Encoding: identity\r\nContent-Length: {length}, {length}\r\n\r\n{body}"),
        // A close after [DONE] loses nothing.
        format!("{STREAM_HEAD}{}", framed(&body)),
    ];
    for bytes in forms {
        let response = parse(&bytes);
        assert_eq!((output(&response), response.body_bytes), ("aé", length as u64), "{bytes}");
    }
}

#[test]
fn every_spelling_of_events_reads_alike() {
    let body = body();
    let spellings = [
        body.replace('\n', "\r\n"),
        body.replace('\n', "\r"),
        body.replace("data: ", "data:"),
        body.replace("data: ", "event: message\n: note\ndata: "),
        body.replace("\n\n", "\n\n\n\n"),
        body.replace(",", ",\ndata: "),
        body.trim_end().to_owned(),
        format!("\u{feff}{body}"),
    ];
    for spelling in spellings {
        assert_eq!(output(&parse(stream(&[&spelling]))), "aé", "{spelling}");
    }
}

#[test]
fn what_is_not_http_fails_with_its_cause() {
    let cases = [
        ("SSH-2.0-OpenSSH\r\n".to_owned(), "invalid HTTP version"),
        ("HTTP/1.1 200 OK\r\nContent-Length: ten\r\n\r\n".to_owned(), "not a number"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n".to_owned(), "two different"),
        ("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n".to_owned(), "compressed"),
        (format!("HTTP/1.1 200 OK\r\n{}\r\n", "A: b\r\n".repeat(129)), "too many headers"),
        (format!("{STREAM_HEAD}{}", body()), "wrong size"),
        (format!("{STREAM_HEAD}1\r\n::\r\n"), "wrong size"),
        (format!("{STREAM_HEAD}fffffffffffffffff\r\n"), "wrong size"),
    ];
    for (bytes, cause) in cases {
        let response = parse(&bytes);
        assert_eq!(kind(&response), Some(FailureKind::Protocol), "{bytes}");
        assert!(message(&response).contains(cause), "{}", message(&response));
    }
}

#[test]
fn an_error_status_survives_a_body_that_is_cut_or_broken() {
    let head = "HTTP/1.1 503 Busy\r\nTransfer-Encoding: chunked\r\n\r\n";
    for rest in ["9\r\nlater", "5\r\nlater\r\nxyz"] {
        let failure = parse(format!("{head}{rest}")).failure.unwrap();
        assert_eq!((failure.code(), &*failure.message), (Some(503), "later"));
    }
}

#[test]
fn an_event_just_under_the_limit_is_read_and_deep_nesting_does_no_harm() {
    let long = "x".repeat((16 << 20) - 200);
    let bytes = stream(&[&text("@").replace('@', &long), DONE]);
    assert!(output(&parse_cut(bytes.as_bytes(), || 64 << 10)) == long);

    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    let bytes = stream(&[&text("a").replace("\"c1\"", &nested), DONE]);
    assert_eq!(output(&parse_cut(bytes.as_bytes(), || usize::MAX)), "a");
}

#[test]
fn a_stream_is_refused_past_one_gibibyte() {
    let comment = format!(":{}\n\n", "x".repeat((1 << 20) - 3));
    let reads = std::iter::once("HTTP/1.1 200 OK\r\n\r\n").chain(std::iter::repeat_n(&*comment, 2000));
    let response = parse_reads(reads.map(|read| (0, read)));
    assert_eq!((kind(&response), response.body_bytes), (Some(FailureKind::TooLarge), 1025 << 20));
}
