//! A run's files to an InferenceX result row, with power and energy.
