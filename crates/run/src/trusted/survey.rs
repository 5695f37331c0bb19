//! Follows every trusted path, and all that it holds or names, to learn what a box could change.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use runpen_host::Machine;

use crate::trusted::hard_links::HardLinks;
use crate::trusted::list::{Content, Trusted, well_known};
use crate::trusted::named::NameFinder;
use crate::trusted::patterns::{fixed_folder, has_wildcard, matches};
use crate::trusted::trace::{Trace, Tracer, Vacancy};

/// How many paths are followed, and how many entries of trusted folders are looked at.
pub const MAX_ENTRIES: usize = 50_000;
/// How deep in a trusted folder hard links are looked for, which takes a call for each file.
const HARD_LINK_DEPTH: usize = 3;
/// These folders are large, and hold nobody's settings.
const UNSEARCHED_FOLDERS: [&str; 2] = [".git", "node_modules"];

/// One way in which a box could change what is at a trusted path.
pub enum Exposure {
    /// The file or folder itself is in a writable folder.
    Content(PathBuf),
    /// A folder on the way could be renamed.
    Folder(PathBuf),
    /// A link on the way could be replaced.
    Link { path: PathBuf, target: PathBuf },
    /// Nothing is there, and something could be made.
    Vacancy(Vacancy),
    /// A file could be made that matches this pattern.
    Pattern(PathBuf),
    /// All of this writable folder is obeyed.
    WholeRoot(PathBuf),
}

/// What only one run knows to be trusted.
#[derive(Default)]
pub struct TrustedByRun {
    /// The command lines that runpen will run for keys.
    pub key_helpers: Vec<String>,
    pub paths: Vec<Trusted>,
}

pub struct Survey {
    pub exposures: Vec<(Trusted, Exposure)>,
    /// There was more than [`MAX_ENTRIES`] to look at.
    pub is_cut_short: bool,
}

struct Surveyor<'a> {
    roots: &'a [&'a Path],
    tracer: Tracer<'a>,
    names: NameFinder<'a>,
    hard_links: HardLinks,
    pending: VecDeque<Trusted>,
    /// What has been read or searched, by its real path.
    visited: HashSet<Trusted>,
    entries_left: usize,
    exposures: Vec<(Trusted, Exposure)>,
}

/// `roots` are the folders that the box can write, by their real paths.
pub fn survey(machine: &Machine, roots: &[&Path], by_run: TrustedByRun) -> Survey {
    let variable = |name: &str| Some(machine.env.get(name)?.to_str()?.to_owned());
    let mut surveyor = Surveyor {
        roots,
        tracer: Tracer::new(roots),
        names: NameFinder::new(machine, &variable),
        hard_links: HardLinks::default(),
        pending: well_known(machine).into(),
        visited: HashSet::new(),
        entries_left: MAX_ENTRIES,
        exposures: Vec::new(),
    };
    for command in &by_run.key_helpers {
        surveyor.pending.extend(surveyor.names.named_by_key_helper(command));
    }
    surveyor.pending.extend(by_run.paths);

    let mut followed = HashSet::new();
    while let Some(trusted) = surveyor.pending.pop_front()
        && followed.len() < MAX_ENTRIES
    {
        if trusted.path.is_absolute() && followed.insert(trusted.clone()) {
            surveyor.follow(&trusted);
        }
    }
    for root in roots {
        for (path, trusted) in surveyor.hard_links.names_in(root) {
            surveyor.exposures.push((trusted.clone(), Exposure::Content(path)));
        }
    }
    let is_cut_short = surveyor.entries_left == 0 || followed.len() == MAX_ENTRIES;
    Survey { exposures: surveyor.exposures, is_cut_short }
}

impl Surveyor<'_> {
    fn expose(&mut self, trusted: &Trusted, exposure: Exposure) {
        self.exposures.push((trusted.clone(), exposure));
    }

    /// Whether `path` is in a root, and is not a root itself.
    fn is_inside_root(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root)) && !self.roots.contains(&path)
    }

    fn follow(&mut self, trusted: &Trusted) {
        let Trace { folders, links, vacancy, end } = self.tracer.trace(&trusted.path);
        for folder in folders {
            self.expose(trusted, Exposure::Folder(folder));
        }
        for (path, target) in links {
            self.expose(trusted, Exposure::Link { path, target });
        }
        if let Some(vacancy) = vacancy {
            self.expose(trusted, Exposure::Vacancy(vacancy));
        }
        let Some((real, meta)) = end else { return };
        let may_be_folder =
            matches!(trusted.content, Content::Tree | Content::Folder | Content::Location);
        if !(meta.is_file() || meta.is_dir() && may_be_folder) {
            return;
        }
        if self.is_inside_root(&real) || meta.is_file() && self.roots.contains(&&*real) {
            self.expose(trusted, Exposure::Content(real.clone()));
        }
        let is_new = self.visited.insert(Trusted { path: real.clone(), ..trusted.clone() });
        if !is_new || trusted.content == Content::Location {
            return;
        }
        if meta.is_file() {
            self.hard_links.note(trusted, &real, &meta);
            for named in self.names.named_in(trusted, &real, meta.len()) {
                self.add_named(named);
            }
        } else if trusted.content == Content::Folder {
            self.add_links_in(trusted, &real);
        } else if let Some(root) = self.roots.iter().find(|root| root.starts_with(&real)) {
            self.expose(trusted, Exposure::WholeRoot(root.to_path_buf()));
        } else {
            self.search_tree(trusted, &real);
        }
    }

    /// Adds a path that a file names. If it is a pattern, a new file could come to match it.
    fn add_named(&mut self, named: Trusted) {
        if !has_wildcard(&named.path) || named.path.symlink_metadata().is_ok() {
            self.pending.push_back(named);
            return;
        }
        let files = matches(&named.path).into_iter();
        self.pending.extend(files.map(|path| Trusted { path, ..named.clone() }));
        let folder = fixed_folder(&named.path);
        let wildcards = named.path.strip_prefix(&folder).unwrap_or(&named.path);
        if let Ok(real) = folder.canonicalize() {
            self.expose(&named, Exposure::Pattern(real.join(wildcards)));
        }
        self.pending.push_back(Trusted { path: folder, content: Content::Location, ..named });
    }

    fn add_links_in(&mut self, trusted: &Trusted, folder: &Path) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                let path = trusted.path.join(entry.file_name());
                self.pending.push_back(Trusted { path, ..trusted.clone() });
            }
        }
    }

    /// Looks for links of both kinds at any depth of the folder `real`, where `trusted` leads.
    fn search_tree(&mut self, trusted: &Trusted, real: &Path) {
        let mut folders = VecDeque::from([(PathBuf::new(), 1)]);
        while let Some((subfolder, depth)) = folders.pop_front() {
            for entry in real.join(&subfolder).read_dir().into_iter().flatten().flatten() {
                let Some(entries_left) = self.entries_left.checked_sub(1) else { return };
                self.entries_left = entries_left;
                let Ok(kind) = entry.file_type() else { continue };
                let name = entry.file_name();
                let inner = || Trusted {
                    path: trusted.path.join(&subfolder).join(&name),
                    ..trusted.clone()
                };
                if kind.is_symlink() {
                    self.pending.push_back(inner());
                } else if !kind.is_dir() {
                    if depth <= HARD_LINK_DEPTH
                        && let Ok(meta) = entry.metadata()
                    {
                        self.hard_links.note(&inner(), &entry.path(), &meta);
                    }
                } else if !UNSEARCHED_FOLDERS.iter().any(|unsearched| name == *unsearched) {
                    folders.push_back((subfolder.join(&name), depth + 1));
                }
            }
        }
    }
}
