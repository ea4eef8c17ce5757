//! YAML 1.1 as PyYAML reads it, with the line of every value.
//!
//! The tree is built here from a parser's events, because serde stops at the first mistake and a check reports all.

mod emit;
mod fields;
mod node;
mod parse;
mod scalar;

pub(crate) use emit::{block, scalar_text};
pub(crate) use fields::{Fields, Reader};
pub(crate) use node::{Field, Node, Value};
pub(crate) use parse::Document;
