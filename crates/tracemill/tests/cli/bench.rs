//! `tracemill bench`.
