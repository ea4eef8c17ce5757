//! `tracemill aggregate`.
