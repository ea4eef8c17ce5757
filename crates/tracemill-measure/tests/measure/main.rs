//! Feeds the recorder requests with known timings, and reads the files that it writes.

mod audit;
mod crashes;
mod curves;
mod formulas;
mod harness;
mod reference;
mod slices;
mod support;
