//! Commands that change files. Each works out an [`Edit`], which can be shown, or applied as a whole.

mod add;
mod cut;
mod entry;
mod leftovers;
mod link;
mod resolve;
mod retire;
mod transaction;

pub use entry::NewEntry;
pub use retire::Retirement;
pub use transaction::{Action, Edit};
