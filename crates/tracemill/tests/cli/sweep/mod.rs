//! `sweep`, `init`, `eval` and `acceptance`. Tests wait for files and states, and never for a length of time.

mod curve;
mod endings;
mod evals;
mod launchers;
mod mock;
mod real;
mod rig;
