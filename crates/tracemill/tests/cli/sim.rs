//! `tracemill sim`.
