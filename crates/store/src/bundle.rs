//! A store of one run, as one file: a first line, a line of JSON, the run's files, and a hash of it all.
//!
//! Invariant: a bundle names no path, so unpacking one can write only the files listed here.

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use crate::hash::copy_and_hash;
use crate::layout::{BODIES, EVENTS, OUTPUT, PACKS, SUMMARY, names_in};
use crate::run::RunReader;
use crate::store::Store;

const FIRST_LINE: &str = "runpen bundle 2\n";
/// A bundle of format 1 is read in the same way.
const OLDER_FIRST_LINE: &str = "runpen bundle 1\n";
/// Bounds the line of JSON, and the summary.
const MAX_HEADER_LEN: u64 = 1 << 20;
/// The id of the run in an unpacked bundle.
const UNPACKED_ID: &str = "0000000000";

impl Store {
    /// The files in a bundle, in their order there.
    fn bundled_files(&self, id: &str, pack: &str) -> [PathBuf; 5] {
        let [summary, events, bodies, output] =
            [SUMMARY, EVENTS, BODIES, OUTPUT].map(|name| self.run_folder(id).join(name));
        [summary, events, bodies, output, self.root.join(PACKS).join(pack)]
    }

    /// Writes a run as a bundle. The store must hold this run alone.
    pub fn write_bundle(&self, id: &str, to: &mut dyn Write) -> io::Result<()> {
        let pack = names_in(&self.root.join(PACKS))?.pop().unwrap_or(UNPACKED_ID.into());
        let files = self.bundled_files(id, &pack);
        let lengths = files.each_ref().map(|file| file.metadata().map_or(0, |meta| meta.len()));
        let header = format!("{FIRST_LINE}{}\n", serde_json::json!({"lengths": lengths}));
        let mut hasher = blake3::Hasher::new();
        copy_and_hash(header.as_bytes(), to, &mut hasher)?;
        for (file, _) in files.iter().zip(lengths).filter(|(_, len)| *len > 0) {
            copy_and_hash(fs_err::File::open(file)?, to, &mut hasher)?;
        }
        to.write_all(hasher.finalize().as_bytes())
    }

    /// Unpacks a bundle into this store, which must be empty, and opens its run.
    pub fn read_bundle(&self, from: &mut dyn BufRead) -> io::Result<RunReader> {
        let mut hasher = blake3::Hasher::new();
        let header = read_header(from, &mut hasher)?;
        self.create_layout()?;
        fs_err::create_dir(self.run_folder(UNPACKED_ID))?;
        for (index, file) in self.bundled_files(UNPACKED_ID, UNPACKED_ID).into_iter().enumerate() {
            let len = header["lengths"][index].as_u64().ok_or_else(broken_bundle)?;
            if file.ends_with(SUMMARY) && len >= MAX_HEADER_LEN {
                return Err(broken_bundle());
            }
            copy_and_hash(from.take(len), &mut fs_err::File::create(file)?, &mut hasher)?;
        }
        // One byte more than the hash shows whether anything follows it.
        let mut hash = Vec::new();
        from.take(blake3::OUT_LEN as u64 + 1).read_to_end(&mut hash)?;
        if hasher.finalize() != hash[..] {
            return Err(broken_bundle());
        }
        let run = self.open_run(UNPACKED_ID)?;
        run.objects.scan_own_pack();
        Ok(run)
    }
}

/// Reads the first two lines, and returns the second.
fn read_header(
    from: &mut dyn BufRead,
    hasher: &mut blake3::Hasher,
) -> io::Result<serde_json::Value> {
    let mut header = Vec::new();
    from.take(FIRST_LINE.len() as u64).read_to_end(&mut header)?;
    if header != FIRST_LINE.as_bytes() && header != OLDER_FIRST_LINE.as_bytes() {
        let is_newer = header.starts_with(b"runpen bundle ");
        let problem = if is_newer { "a newer runpen made it" } else { "it is not a bundle" };
        return Err(io::Error::other(problem));
    }
    from.take(MAX_HEADER_LEN).read_until(b'\n', &mut header)?;
    hasher.update(&header);
    serde_json::from_slice(&header[FIRST_LINE.len()..]).map_err(|_| broken_bundle())
}

fn broken_bundle() -> io::Error {
    io::Error::other("it is cut short or damaged")
}
