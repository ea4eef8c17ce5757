//! A server's Prometheus metrics: scraping them during a run, and their export.
//!
//! [`Scraper`] appends what changed from one page to the next to a journal. [`export`] reads nothing but that journal,
//! so it serves a finished run and a killed one alike.

mod delta;
mod entry;
mod export;
mod health;
mod journal;
pub mod prometheus;
mod registry;
mod scraper;
mod source;
mod target;

pub use export::export;
pub use scraper::Scraper;
pub use target::Target;
