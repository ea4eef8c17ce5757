//! Drives a load against a server in real time.
