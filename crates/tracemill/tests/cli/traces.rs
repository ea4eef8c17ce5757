//! `tracemill traces`.
