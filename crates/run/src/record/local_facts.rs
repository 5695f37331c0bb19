//! Gathers the facts about this machine that an undo of the run will need.

use std::path::Path;

use runpen_checkpoint::Scanner;
use runpen_secrets::Masker;
use runpen_store::{LocalFacts, folder_id, key_fingerprint};

/// `scanners` have just taken checkpoint 0 of the run `id`, in which they masked `keys`.
pub fn gather(id: &str, project: &Path, keys: &Masker, scanners: &[Scanner]) -> LocalFacts {
    let keys = keys.replacements().into_iter();
    let attributes = scanners.iter().flat_map(Scanner::unusual_attributes);
    LocalFacts {
        project_id: folder_id(project),
        keys: keys
            .map(|(key, placeholder)| key_fingerprint(id, &placeholder, key.expose()))
            .collect(),
        attributes: attributes.map(|(path, attributes)| ((&path).into(), attributes)).collect(),
    }
}
