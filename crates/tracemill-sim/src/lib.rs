//! A model of an inference engine, and an HTTP server around it.
