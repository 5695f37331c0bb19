//! Lists of files in the audit's warnings.

use std::path::Path;

use runpen_host::first_few;

/// A screenful, since the user should look at each file.
const MAX_LISTED: usize = 60;

/// Joins the first paths with commas, and says how many more there are.
pub fn list_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    first_few(paths.into_iter().map(|path| path.as_ref().display().to_string()), MAX_LISTED)
}
