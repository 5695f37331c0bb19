use std::io;

use rayon::prelude::*;
use runpen_files::Dir;
use runpen_store::{Hash, Objects};

use crate::{Node, Tree};

/// Writes a checkpoint into a folder that has none of its files.
pub fn restore(objects: &Objects, root: Hash, into: &Dir) -> io::Result<()> {
    Tree::read(objects, root)?.0.par_iter().try_for_each(|entry| {
        let name = entry.name.path();
        match &entry.node {
            Node::File { content, mode, mtime_ns, .. } => {
                objects.copy_to(*content, &mut into.create(name, *mode)?)?;
                into.set_mtime(name, *mtime_ns)
            }
            Node::Symlink { target, mtime_ns } => {
                into.symlink(name, &target.0)?;
                into.set_mtime(name, *mtime_ns)
            }
            Node::Dir { tree, mode, mtime_ns } => {
                let dir = into.make_dir(name)?;
                restore(objects, *tree, &dir)?;
                dir.set_mode(*mode)?;
                into.set_mtime(name, *mtime_ns)
            }
            Node::LeftOut(_) => Ok(()),
        }
    })
}
