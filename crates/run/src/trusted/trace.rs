//! Follows a path as the kernel would, and notes each step that lies in a writable folder.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};

/// As many links as the kernel follows for one path.
const MAX_LINKS: usize = 40;

/// Where a path leads, and how a box could change that. Every path here is free of links, apart
/// from the last part of a link's own.
#[derive(Default)]
pub struct Trace {
    /// The folders on the way that a box could rename.
    pub folders: Vec<PathBuf>,
    /// The links on the way that a box could replace, each with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Set if the path leads to nothing, at a place where a box could make something.
    pub vacancy: Option<Vacancy>,
    /// The file or folder that the path leads to, wherever that is.
    pub end: Option<(PathBuf, Metadata)>,
}

pub struct Vacancy {
    /// The last folder on the way that exists.
    pub folder: PathBuf,
    /// What a box would have to make for the path to lead somewhere.
    pub path: PathBuf,
}

pub struct Tracer<'a> {
    /// The folders that a box can write, by their real paths.
    roots: &'a [&'a Path],
    /// Paths already seen to be plain folders, which most trusted paths share.
    known_folders: HashSet<PathBuf>,
}

impl<'a> Tracer<'a> {
    pub fn new(roots: &'a [&'a Path]) -> Self {
        Self { roots, known_folders: HashSet::new() }
    }

    /// `path` must be absolute.
    pub fn trace(&mut self, path: &Path) -> Trace {
        let mut trace = Trace::default();
        let mut folder = PathBuf::from("/");
        let mut rest = path.to_owned();
        let mut links_followed = 0;
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else {
                trace.end = folder.symlink_metadata().ok().map(|meta| (folder, meta));
                return trace;
            };
            let mut after = parts.as_path().to_owned();
            match part {
                Component::RootDir => folder = "/".into(),
                Component::ParentDir => drop(folder.pop()),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => {
                    let entry = folder.join(name);
                    let is_writable = self.roots.iter().any(|root| folder.starts_with(root));
                    let is_last = after.as_os_str().is_empty();
                    match self.look_at(&entry) {
                        Entry::Folder => {
                            trace.folders.extend(is_writable.then(|| entry.clone()));
                            folder = entry;
                        }
                        Entry::Link(target) => {
                            after = target.join(after);
                            trace.links.extend(is_writable.then_some((entry, target)));
                            links_followed += 1;
                            if links_followed > MAX_LINKS {
                                return trace;
                            }
                        }
                        Entry::File(meta) if is_last => {
                            trace.end = Some((entry, meta));
                            return trace;
                        }
                        Entry::File(_) | Entry::Missing => {
                            let path = extend_until_parent(entry, &after);
                            trace.vacancy = is_writable.then_some(Vacancy { folder, path });
                            return trace;
                        }
                    }
                }
            }
            rest = after;
        }
    }

    fn look_at(&mut self, path: &Path) -> Entry {
        if self.known_folders.contains(path) {
            return Entry::Folder;
        }
        match path.symlink_metadata() {
            Ok(meta) if meta.is_dir() => {
                self.known_folders.insert(path.to_owned());
                Entry::Folder
            }
            Ok(meta) if meta.is_symlink() => path.read_link().map_or(Entry::Missing, Entry::Link),
            Ok(meta) => Entry::File(meta),
            Err(_) => Entry::Missing,
        }
    }
}

enum Entry {
    Folder,
    Link(PathBuf),
    File(Metadata),
    Missing,
}

/// Adds the parts of `rest` to `path`, up to the first `..`.
fn extend_until_parent(mut path: PathBuf, rest: &Path) -> PathBuf {
    path.extend(rest.components().take_while(|part| *part != Component::ParentDir));
    path.components().collect()
}
