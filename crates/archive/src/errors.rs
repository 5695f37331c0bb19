//! Tells damage in the store from other failures to read it.

use std::io;

use runpen_host::{Error, ErrorKind};
use runpen_store::Damaged;

/// Whether stored data is missing or wrong. Any other error is the system's, and may pass.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::NotFound)
}

/// What exactly is damaged, if the store raised `error` for damage.
pub fn damage_detail(error: &io::Error) -> Option<&str> {
    let Damaged(detail) = error.get_ref()?.downcast_ref()?;
    Some(detail)
}

/// A failure to read or write the store, as the user is told of it.
pub fn store_error(error: io::Error) -> Error {
    Error::from_cause(ErrorKind::Store, error)
}
