//! Pages and a JSON API over stored results.
