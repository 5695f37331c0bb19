//! Parses a length of time, for the flags that take one.

pub use runpen_config::parse_duration;
