//! Tells whether a file or folder is larger than a limit, without measuring all of it.

use std::path::Path;

use runpen_files::{Dir, Kind};

#[derive(Clone, Copy)]
pub struct SizeLimit {
    pub entries: u64,
    pub bytes: u64,
}

impl SizeLimit {
    /// Whether `path` below `parent`, with all that it holds, has more entries or more bytes than
    /// this limit. The count stops as soon as the answer is known.
    pub fn is_exceeded_by(self, parent: &Dir, path: &Path) -> bool {
        let mut remaining = self;
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            let Ok(meta) = parent.meta(&path) else { continue };
            if remaining.entries == 0 || meta.size > remaining.bytes {
                return true;
            }
            remaining.entries -= 1;
            remaining.bytes -= meta.size;
            if meta.kind == Kind::Dir {
                let names = parent.dir(&path).and_then(|dir| dir.names()).unwrap_or_default();
                pending.extend(names.iter().map(|name| path.join(name)));
            }
        }
        false
    }
}
