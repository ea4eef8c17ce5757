//! What to send: agent traces become streams of turns, and each turn becomes text.
//!
//! [`weka`] reads recordings, [`build`] turns one into a [`Trace`], and [`corpus`] does both for a whole data set.
//! [`text`] maps a turn to slices of one shared pool of text.

pub mod build;
pub mod corpus;
pub mod datasets;
pub mod describe;
mod error;
pub mod hub;
mod ids;
pub mod inspect;
mod notice;
pub mod shrink;
pub mod synth;
pub mod text;
mod trace;
pub mod weka;

pub use error::Error;
pub use ids::BlockIds;
pub use notice::{Notice, Notify};
pub use trace::{Anchor, Branch, InputKind, Message, Role, Source, Stream, StreamKind, Trace, Trigger, Turn, TurnRef};
