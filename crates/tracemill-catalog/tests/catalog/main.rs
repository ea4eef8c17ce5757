//! Tests of the catalog through its public calls, on small catalogs in temporary git repositories.

mod changelog_edits;
mod check_change;
mod check_tree;
mod later_layout;
mod plan;
mod plan_changes;
mod retire;
mod schema;
mod support;
mod upstream;
