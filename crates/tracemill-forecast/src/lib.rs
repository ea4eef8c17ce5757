//! A replay against the engine model, in virtual time.
