//! Rows from small made runs, whose right figures can be worked out by eye.

#![cfg(test)]

mod engines;
mod fixed;
mod power;
mod requests;
mod support;
mod topology;
mod verdict;
