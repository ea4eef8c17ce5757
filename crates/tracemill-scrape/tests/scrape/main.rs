//! The scraper against servers on loopback.

#![cfg(test)]

mod faults;
mod real;
mod support;
