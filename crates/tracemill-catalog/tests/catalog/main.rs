//! Tests of the catalog through its public calls, on small catalogs in temporary git repositories.

mod support;
mod upstream;
