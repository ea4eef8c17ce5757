//! The parser on bytes, and the client on loopback servers.
#![allow(clippy::unwrap_used)]

mod client;
mod server;
mod support;
mod timing;
mod tls;
