//! Writes a task's first files. Its symbolic links are left to a script in the image, since Harbor
//! follows a link when it hashes or publishes a task.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Entry, Node, Tree};
use runpen_files::Dir;
use runpen_store::{Hash, Objects};

pub struct Link {
    /// Relative to the project.
    pub path: PathBuf,
    pub target: OsString,
}

/// Writes the files and folders of `tree` into `folder`, which is at `path` in the project. Returns its links.
pub fn write_without_links(
    objects: &Objects,
    tree: Hash,
    folder: &Dir,
    path: &Path,
) -> io::Result<Vec<Link>> {
    let mut links = Vec::new();
    for Entry { name, node } in Tree::read(objects, tree)?.0 {
        let name = name.path();
        match node {
            Node::File { content, mode, mtime_ns, .. } => {
                objects.copy_to(content, &mut folder.create(name, mode & 0o777)?)?;
                folder.set_mtime(name, mtime_ns)?;
            }
            Node::Dir { tree, .. } => {
                let inner = folder.make_dir(name)?;
                links.extend(write_without_links(objects, tree, &inner, &path.join(name))?);
            }
            Node::Symlink { target, .. } => {
                links.push(Link { path: path.join(name), target: target.0 });
            }
            Node::LeftOut(_) => {}
        }
    }
    Ok(links)
}
