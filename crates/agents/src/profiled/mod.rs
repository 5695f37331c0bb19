//! Agents that are described by a TOML profile, and have no code of their own.
//!
//! - `shipped/` has the profiles that come with runpen. **A new agent usually goes there.**
//! - `schema.rs` has the fields of a profile, and `catalogue.rs` finds a profile by its name.
//! - `agent.rs` makes an [`Agent`](crate::Agent) of a profile.
//! - `home.rs` brings the user's files into the box, and `keys.rs` keeps their keys out of it. Both
//!   read the user's values through `values.rs`, at the places that `source.rs` can name.

mod agent;
mod catalogue;
pub(crate) mod formats;
mod home;
mod keys;
mod schema;
mod source;
#[cfg(test)]
mod tests;
mod values;

pub use self::catalogue::{ProfileError, Profiles, Provenance, from_record, shipped};
