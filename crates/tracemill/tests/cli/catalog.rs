//! `tracemill catalog`.
