//! Tests of the store through its public interface.

mod analysis;
mod curves;
mod file;
mod frontiers;
mod ingest;
mod published;
mod revisions;
mod runs;
mod support;
