//! `sweep`, `init`, `eval` and `acceptance`. Tests wait for files and states, and never for a length of time.

mod acceptance;
mod curve;
mod endings;
mod evals;
mod launchers;
mod mock;
mod omissions;
mod real;
mod resuming;
mod rig;
mod scripts;
mod settings;
mod srtctl;
mod workflow;
