//! A store of one run, as one file: a first line, a line of JSON, the run's files, and a hash of it all.
//!
//! Invariant: a bundle names no path, so unpacking one can write only the files listed here.

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use crate::objects::copy_into;
use crate::run::SUMMARY;
use crate::{Store, names_in};

const FIRST_LINE: &str = "runpen bundle 1\n";
const MAX_HEADER_LEN: u64 = 1 << 20;
/// The id of the run in an unpacked bundle.
const UNPACKED: &str = "0000000000";

impl Store {
    fn bundled_files(&self, id: &str, pack: &str) -> [PathBuf; 5] {
        let own = |name| self.run_folder(id).join(name);
        [
            own(SUMMARY),
            own("events"),
            own("bodies"),
            own("output"),
            self.root.join("packs").join(pack),
        ]
    }

    /// For a store that holds this run alone.
    pub fn write_bundle(&self, id: &str, to: &mut dyn Write) -> io::Result<()> {
        let pack = names_in(&self.root.join("packs"))?.pop().unwrap_or(UNPACKED.into());
        let (files, mut hasher) = (self.bundled_files(id, &pack), blake3::Hasher::new());
        let lengths = files.each_ref().map(|it| it.metadata().map_or(0, |it| it.len()));
        let header = format!("{FIRST_LINE}{}\n", serde_json::json!({"lengths": lengths}));
        copy_into(header.as_bytes(), to, &mut hasher)?;
        for (file, _) in files.iter().zip(lengths).filter(|(_, len)| *len > 0) {
            copy_into(fs_err::File::open(file)?, to, &mut hasher)?;
        }
        to.write_all(hasher.finalize().as_bytes())
    }

    /// Into an empty store.
    pub fn read_bundle(&self, from: &mut dyn BufRead) -> io::Result<crate::RunReader> {
        let (mut hasher, mut header) = (blake3::Hasher::new(), Vec::new());
        from.take(FIRST_LINE.len() as u64).read_to_end(&mut header)?;
        if header != FIRST_LINE.as_bytes() {
            let is_newer = header.starts_with(b"runpen bundle ");
            return Err(io::Error::other(if is_newer {
                "a newer runpen made it"
            } else {
                "it is not a bundle"
            }));
        }
        from.take(MAX_HEADER_LEN).read_until(b'\n', &mut header)?;
        hasher.update(&header);
        let broken = || io::Error::other("it is cut short or damaged");
        let fields: serde_json::Value =
            serde_json::from_slice(&header[FIRST_LINE.len()..]).map_err(|_| broken())?;
        self.prepare()?;
        fs_err::create_dir(self.run_folder(UNPACKED))?;
        for (at, file) in self.bundled_files(UNPACKED, UNPACKED).into_iter().enumerate() {
            let len = fields["lengths"][at]
                .as_u64()
                .filter(|it| at > 0 || *it < MAX_HEADER_LEN)
                .ok_or_else(broken)?;
            copy_into(from.take(len), &mut fs_err::File::create(file)?, &mut hasher)?;
        }
        let mut hash = Vec::new();
        from.take(blake3::OUT_LEN as u64 + 1).read_to_end(&mut hash)?;
        if hasher.finalize() != hash[..] {
            return Err(broken());
        }
        let run = self.open_run(UNPACKED)?;
        run.objects.scan_own_pack();
        Ok(run)
    }
}
