//! What points mean. Everything here takes values and returns values, with no store.

pub(crate) mod axes;
pub(crate) mod best;
pub(crate) mod compare;
pub(crate) mod frontier;
pub(crate) mod inventory;
pub(crate) mod omissions;
pub(crate) mod prices;
mod spline;
