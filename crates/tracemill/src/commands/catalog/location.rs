//! The flags that say where a catalog is.

use std::path::PathBuf;

use tracemill_catalog::Location;

#[derive(clap::Args)]
#[command(next_help_heading = "Catalog")]
pub(super) struct LocationArgs {
    /// Run as if started in this folder, which is the catalog's root or lies in it
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
    catalog: PathBuf,
    /// An srt-slurm checkout in which to look for `recipes/...`; may be repeated
    #[arg(long, value_name = "DIR")]
    recipe_root: Vec<PathBuf>,
}

impl LocationArgs {
    pub(super) fn location(self) -> Location {
        Location { recipe_roots: self.recipe_root, ..Location::of(self.catalog) }
    }
}
