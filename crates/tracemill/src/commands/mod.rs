pub(crate) mod aggregate;
pub(crate) mod bench;
pub(crate) mod catalog;
pub(crate) mod demo;
pub(crate) mod profile;
pub(crate) mod recover;
pub(crate) mod sim;
pub(crate) mod traces;
