//! srt-slurm recipes: finding the file that an item names, and resolving its variants.

mod bundle;
mod locate;
mod view;

pub(crate) use locate::{Missing, file_of, load, shared_block, shared_block_path, variants_for};
pub use view::Recipe;
pub(crate) use view::{BOUND_FIELDS, Role};
