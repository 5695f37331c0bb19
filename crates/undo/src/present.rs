//! What is at a path now, in the terms of a checkpoint.

use std::io::{self, Write};
use std::path::Path;

use runpen_files::{Dir, Kind};
use runpen_secrets::Masker;
use runpen_snapshot::{MAX_FILTERED_LEN, Node, Reason};
use runpen_store::{Hash, Objects};

pub struct Present<'a> {
    /// Receives each file that is looked at.
    pub objects: &'a Objects,
    /// The provider keys, which a file may hold and the store must not.
    pub keys: &'a Masker,
}

impl Present<'_> {
    /// What cannot be saved is left out.
    pub fn at(&self, root: &Path, path: &Path) -> io::Result<Option<Node>> {
        const UNSAVED: Option<Node> = Some(Node::LeftOut(Reason::Unreadable));
        let (meta, dir) = match Dir::open(root).and_then(|dir| Ok((dir.meta(path)?, dir))) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(UNSAVED),
            Err(_) => return Ok(None),
            Ok(found) => found,
        };
        let (mode, mtime_ns) = (meta.mode, meta.mtime_ns);
        Ok(match meta.kind {
            Kind::Special => UNSAVED,
            Kind::Dir => Some(Node::Dir { tree: Hash::of(b""), mode, mtime_ns }),
            Kind::Symlink => {
                Some(Node::Symlink { target: dir.link_target(path)?.into(), mtime_ns })
            }
            Kind::File if meta.size <= MAX_FILTERED_LEN => match dir.read(path, MAX_FILTERED_LEN) {
                Ok(bytes) => Some(self.file(&self.keys.mask_file(&bytes), mode)?),
                Err(_) => UNSAVED,
            },
            Kind::File => match dir.file(path) {
                Ok((mut file, meta)) => Some(Node::File {
                    content: self.objects.put_file(&mut file, meta.size)?,
                    size: meta.size,
                    mode,
                    mtime_ns,
                }),
                Err(_) => UNSAVED,
            },
        })
    }

    pub(crate) fn file(&self, bytes: &[u8], mode: u32) -> io::Result<Node> {
        Ok(Node::File {
            content: self.objects.put(bytes)?,
            size: bytes.len() as u64,
            mode,
            mtime_ns: 0,
        })
    }

    /// `None` unless it is a file.
    pub(crate) fn bytes(&self, node: &Option<Node>) -> io::Result<Option<Vec<u8>>> {
        match node {
            Some(Node::File { content, .. }) => self.objects.get(*content).map(Some),
            _ => Ok(None),
        }
    }

    /// Writes a file's content with its keys put back. Gives whether a placeholder is left in it.
    pub(crate) fn write(
        &self,
        content: Hash,
        is_small: bool,
        to: &mut dyn Write,
    ) -> io::Result<bool> {
        if !is_small {
            return self.objects.copy_to(content, to).map(|()| false);
        }
        let bytes = self.keys.unmask(self.objects.get(content)?);
        to.write_all(&bytes)?;
        Ok(runpen_secrets::is_placeholder(&String::from_utf8_lossy(&bytes)))
    }
}
