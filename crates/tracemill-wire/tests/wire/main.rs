//! The parser on bytes, and the client on loopback servers.
#![allow(clippy::unwrap_used)]

mod captures;
mod client;
mod engines;
mod framing;
mod pitfalls;
mod properties;
mod server;
mod support;
mod timing;
mod tls;
