//! A cache of the text that was last shown of a run.
//!
//! It is in the run's folder, so it goes when the run is removed or scrubbed.

use std::io;

use runpen_files::Dir;

use crate::hash::Hash;
use crate::layout::{BODIES, EVENTS, OUTPUT, SHOWN};
use crate::store::Store;

const MAX_TEXT_LEN: u64 = 64 << 20;

pub struct ShownCache {
    folder: Dir,
    /// Names the state of the run's logs, and all else that the text is made from.
    key: Hash,
}

impl Store {
    /// Call it before the run is read. `inputs` must have all that the text depends on, besides the run's logs.
    pub fn shown_cache(&self, id: &str, inputs: &str) -> io::Result<ShownCache> {
        let folder = Dir::open(&self.run_folder(id))?;
        let stamp = |log| folder.meta(log).ok().map(|meta| (meta.inode, meta.size, meta.ctime_ns));
        let logs = [EVENTS, BODIES, OUTPUT].map(stamp);
        Ok(ShownCache { key: Hash::of(format!("{logs:?} {inputs}").as_bytes()), folder })
    }

    /// Removes the text that is kept of each run. It may have joined a secret that the record has in pieces.
    pub fn clear_shown_caches(&self) -> io::Result<()> {
        for id in self.run_ids()? {
            match fs_err::remove_file(self.run_folder(&id).join(SHOWN)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

impl ShownCache {
    /// `None` if no text is kept for these inputs, or it is damaged.
    pub fn read(&self) -> Option<String> {
        let bytes = self.folder.read(SHOWN, MAX_TEXT_LEN).ok()?;
        let (checksum, text) = bytes.split_first_chunk()?;
        (*checksum == self.checksum(text)).then(|| String::from_utf8(text.into()).ok())?
    }

    /// A failure only costs time, as in a store that is read-only.
    pub fn write(&self, text: &str) {
        let bytes = [&self.checksum(text.as_bytes()), text.as_bytes()].concat();
        let _ = self.folder.write(SHOWN, &bytes, 0o600);
    }

    fn checksum(&self, text: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(&self.key.0, text).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Event;

    #[test]
    fn a_text_is_kept_until_its_inputs_or_the_run_change() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let run = store.create_run().unwrap();
        let cache = |inputs| store.shown_cache(run.id(), inputs).unwrap();
        cache("short").write("text");
        assert_eq!(cache("short").read().as_deref(), Some("text"));
        assert_eq!(cache("full").read(), None);
        run.event(Event::Terminated).unwrap();
        assert_eq!(cache("short").read(), None);

        cache("short").write("text");
        run.summarise(|_| {}).unwrap();
        store.clear_shown_caches().unwrap();
        assert_eq!(cache("short").read(), None);
    }
}
