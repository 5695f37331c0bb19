//! Follows an agent's instructions from file to file, and copies those that the box would lack.
//!
//! Invariant: a file that a box could have written brings no other file in by its own word.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use runpen_files::{decode_text, normalise, real_path};
use runpen_secrets::{Redactor, is_secret_name};

use super::mentions::{
    imports_in, is_document, may_be_path, names_instructions, paths_in_arguments, paths_in_settings,
};
use crate::profiled::formats;
use crate::quoting::quoted;
use crate::{Agent, AgentSetup, HomeFile, SetupContext, WriteBack, settings};

/// The folder of a box's home with the copies that belong outside the home, each below its whole path.
pub const OUTSIDE_HOME: &str = ".runpen-outside";

/// What agents look for in the project, and in each folder above it.
pub const IN_EACH_FOLDER: [&str; 7] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "CONTEXT.md",
    "GEMINI.md",
    "QWEN.md",
];
/// The same, but in the home these are an agent's own settings.
pub const HIDDEN_IN_EACH_FOLDER: [&str; 6] = [
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".claude/skills",
    ".claude/commands",
    ".claude/agents",
    ".agents/skills",
];
const CLAUDES_STATE: &str = ".claude.json";
const MAX_FILES: usize = 500;
const MAX_FILE_LEN: u64 = 4 << 20;
const MAX_DEPTH: usize = 6;

/// What the host's own state says of a file that names another.
pub trait Voucher {
    /// Whether `file` named `target` before any box could write it.
    fn vouches(&self, file: &Path, target: &Path) -> bool;

    /// Whether git may have brought this file of the project, from a box or from a stranger.
    fn is_tracked(&self, file: &Path) -> bool;
}

/// Where in the box's `home` the copy of a file goes that the box is to have at `path`.
pub fn place_in_home(home: &Path, path: &Path) -> PathBuf {
    match path.strip_prefix(home) {
        Ok(in_home) => in_home.to_owned(),
        Err(_) => Path::new(OUTSIDE_HOME).join(path.strip_prefix("/").unwrap_or(path)),
    }
}

/// Adds to `setup` the instructions above the project, those that the user's settings, variables and
/// `args` name, and all that any of them or the project's own import or link to.
pub fn carry_instructions(
    agent: &dyn Agent,
    context: &SetupContext<'_>,
    args: &[OsString],
    voucher: &dyn Voucher,
    setup: &mut AgentSetup,
) {
    let global = agent.instruction_files(context);
    let mut names: BTreeSet<&Path> = IN_EACH_FOLDER.iter().map(Path::new).collect();
    names.extend(global.iter().filter_map(|file| file.file_name()).map(Path::new));
    let own_folder = global.first().and_then(|file| file.parent()).map(real_path);
    let mut carrier = Carrier { context, voucher, setup, own_folder, seen: BTreeSet::new() };

    carrier.follow_users_files();
    let variables = carrier.setup.env.iter().filter(|(name, _)| names_instructions(name));
    let lists: Vec<_> = variables.map(|(_, list)| list.to_string_lossy().into_owned()).collect();
    let in_variables =
        lists.iter().flat_map(|list| list.split(',')).filter(|path| may_be_path(path));
    for path in in_variables.chain(paths_in_arguments(args).iter().map(String::as_str)) {
        for place in carrier.places_named(path, &Place::same(context.cwd)) {
            carrier.carry(&place, 0);
        }
    }
    for folder in context.cwd.ancestors() {
        let is_home = [context.home, context.box_home].iter().any(|home| real_path(home) == folder);
        let hidden = HIDDEN_IN_EACH_FOLDER.iter().filter(|_| !is_home).map(Path::new);
        for name in names.iter().copied().chain(hidden) {
            carrier.carry(&Place::same(&folder.join(name)), 0);
        }
    }
    carrier.follow_project_settings(agent.profile().project_settings);
}

/// A file or folder, as the host and the box each know it.
#[derive(Clone)]
struct Place {
    on_host: PathBuf,
    in_box: PathBuf,
}

impl Place {
    fn same(path: &Path) -> Self {
        Self { on_host: path.into(), in_box: path.into() }
    }

    fn join(&self, rest: impl AsRef<Path>) -> Self {
        Self { on_host: self.on_host.join(&rest), in_box: normalise(&self.in_box.join(&rest)) }
    }

    fn parent(&self) -> Self {
        Self { on_host: self.on_host.with_file_name(""), in_box: self.in_box.with_file_name("") }
    }
}

struct Carrier<'a> {
    context: &'a SetupContext<'a>,
    voucher: &'a dyn Voucher,
    setup: &'a mut AgentSetup,
    /// The real path of the folder that has the agent's global instructions.
    own_folder: Option<PathBuf>,
    /// The paths in the box that have been dealt with.
    seen: BTreeSet<PathBuf>,
}

impl Carrier<'_> {
    /// Follows the imports of the instructions, and the paths in the settings, that the box has already.
    fn follow_users_files(&mut self) {
        let mut imports = Vec::new();
        let mut named = Vec::new();
        for HomeFile { path, bytes, origin, write_back, .. } in &self.setup.files {
            let file = Place { on_host: origin.clone(), in_box: self.context.box_home.join(path) };
            let is_rule = is_document(path) && path.iter().any(|part| part == "rules");
            if *write_back == WriteBack::Whole || is_rule {
                imports.push((file, bytes.clone()));
            } else if !matches!(write_back, WriteBack::Scratch(_)) && path.iter().count() <= 3 {
                named.push((file, paths_in_file(path, bytes)));
            }
        }
        for (file, text) in imports {
            self.follow_imports(&file, &text, 0);
        }
        for (file, paths) in named {
            self.follow_named(&file, &paths);
        }
    }

    fn follow_project_settings(&mut self, names: &[&str]) {
        for folder in self.context.project_folders() {
            for file in names.iter().map(|name| folder.join(name)) {
                if let Ok(bytes) = settings::read_bytes(self.context, &file) {
                    self.follow_named(&Place::same(&file), &paths_in_file(&file, &bytes));
                }
            }
        }
    }

    fn follow_named(&mut self, settings_file: &Place, paths: &[String]) {
        for path in paths {
            for target in self.places_named(path, &settings_file.parent()) {
                self.carry_if_vouched(&settings_file.on_host, &target, Claim::Setting, 0);
            }
        }
    }

    fn follow_imports(&mut self, file: &Place, text: &[u8], depth: usize) {
        // The box has a plain copy in place of a link, but on the host an import starts at the real file.
        let real = Place { on_host: real_path(&file.on_host), in_box: file.in_box.clone() };
        for import in imports_in(text) {
            let mut targets =
                [&real, file].into_iter().map(|file| self.place_of(&import, &file.parent()));
            if let Some(target) = targets.find(|target| target.on_host.is_file()) {
                self.carry_if_vouched(&file.on_host, &target, Claim::Import, depth + 1);
            }
        }
    }

    fn place_of(&self, path: &str, base: &Place) -> Place {
        let home =
            Place { on_host: self.context.home.into(), in_box: self.context.box_home.into() };
        path.strip_prefix("~/").map_or_else(|| base.join(path), |rest| home.join(rest))
    }

    /// The file or folder at `path`, or each file that it matches as a pattern.
    fn places_named(&self, path: &str, base: &Place) -> Vec<Place> {
        let Some(wildcard) = path.find(['*', '?', '{', '[']) else {
            return vec![self.place_of(path, base)];
        };
        let (top, pattern) =
            path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let top = self.place_of(top, base);
        let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build();
        let Some(glob) = glob.ok().filter(|_| !self.is_in_box(&top.in_box)) else {
            return Vec::new();
        };
        let depth = if pattern.contains("**") { MAX_DEPTH } else { pattern.matches('/').count() };
        let matcher = glob.compile_matcher();
        let files = files_below(&top.on_host, depth).into_iter();
        files.filter(|file| matcher.is_match(file)).map(|file| top.join(file)).collect()
    }

    fn is_in_box(&self, path: &Path) -> bool {
        self.context.writable.iter().any(|root| path.starts_with(root))
    }

    /// Carries `target`, which `file` names, if the host vouches for that. Otherwise the user is told.
    fn carry_if_vouched(&mut self, file: &Path, target: &Place, claim: Claim, depth: usize) {
        let real = real_path(&target.on_host);
        if self.is_in_box(&target.in_box) || self.is_vouched(file, &real, claim) {
            self.carry(target, depth);
        } else if real.exists() && !self.context.is_writable(&real) {
            let advice = match is_document(&real) || real.is_dir() {
                true => format!("; if it is yours, add `--add-dir {}:ro`", quoted(&real)),
                false => String::new(),
            };
            let notice = format!(
                "`{}` leads to `{}`, which stays out of the box, since an agent could have written that{advice}",
                file.display(),
                real.display(),
            );
            self.setup.missing_paths.push((real, notice));
        }
    }

    fn is_vouched(&self, file: &Path, target: &Path, claim: Claim) -> bool {
        if !target.exists() {
            return false;
        }
        if !self.context.is_writable(file) {
            return self.voucher.vouches(file, target);
        }
        let is_beside_global = target.parent() == self.own_folder.as_deref();
        if is_document(target) && is_beside_global {
            return true;
        }
        // This comes first, so that the host notes the claim even if the user approves it only later.
        let is_from_before = self.voucher.vouches(file, target);
        let is_users = match claim {
            Claim::Import => self.are_imports_approved(),
            Claim::Link | Claim::Setting => !self.voucher.is_tracked(file),
        };
        is_from_before && is_users && (is_document(target) || target.is_dir())
    }

    /// Claude Code asks the user before it lets a project's instructions import from outside.
    fn are_imports_approved(&self) -> bool {
        let state = self.setup.files.iter().find(|file| file.path == *CLAUDES_STATE);
        let state = state.and_then(|file| settings::parse_settings(&file.bytes).ok());
        settings::entries(&state.unwrap_or_default()["projects"])
            .any(|(_, project)| project["hasClaudeMdExternalIncludesApproved"] == true)
    }

    /// Sees to it that the box has `place`, and all that its text imports.
    fn carry(&mut self, place: &Place, depth: usize) {
        let Place { on_host, in_box } = place;
        if depth > MAX_DEPTH || !on_host.exists() || !self.seen.insert(in_box.clone()) {
            return;
        }
        let real = real_path(on_host);
        if self.is_in_box(in_box) {
            self.look_into_project(in_box, depth);
        } else if self.context.is_writable(on_host)
            || real_path(self.context.home).starts_with(&real)
            || real != *on_host && !self.voucher.vouches(on_host, &real)
        {
            // A box may have laid the way to it, or it is all of the home.
        } else if real.is_dir() {
            for name in names_in(&real) {
                self.carry(&place.join(name), depth + 1);
            }
        } else if real.is_file() {
            self.copy(place, depth);
        }
    }

    /// `path` is in the box already, but it may be a link to the outside, or import from there.
    fn look_into_project(&mut self, path: &Path, depth: usize) {
        let link = path.ancestors().filter(|part| self.is_in_box(part) && part.is_symlink()).last();
        if let Some(link) = link {
            let Ok(target) = link.read_link() else { return };
            let rest = path.strip_prefix(link).unwrap_or(path);
            let target = Place::same(&normalise(&link.with_file_name("").join(target).join(rest)));
            self.carry_if_vouched(link, &target, Claim::Link, depth + 1);
        } else if path.is_dir() {
            // Only rules import, so in any other folder only the links at its top matter.
            let has_rules = path.iter().any(|part| part == "rules");
            for entry in names_in(path).into_iter().map(|name| path.join(name)) {
                if has_rules || entry.is_symlink() {
                    self.carry(&Place::same(&entry), depth + 1);
                }
            }
        } else if is_document(path)
            && let Ok(text) = settings::read_bytes(self.context, path)
        {
            self.follow_imports(&Place::same(path), &text, depth);
        }
    }

    fn copy(&mut self, place: &Place, depth: usize) {
        let Place { on_host, in_box } = place;
        let path = place_in_home(self.context.box_home, in_box);
        let Ok(meta) = on_host.metadata() else { return };
        if self.setup.files.iter().any(|file| file.path == path)
            || self.setup.packages.contains(on_host)
        {
            return;
        }
        if meta.len() > MAX_FILE_LEN || self.seen.len() > MAX_FILES {
            let folder = on_host.parent().unwrap_or(on_host);
            self.setup.add_notice(format!(
                "the instructions in `{}` are too large to copy; to give them to the box, add `--add-dir {}:ro`",
                folder.display(),
                quoted(folder),
            ));
            return;
        }
        let Ok(mut bytes) = std::fs::read(on_host) else { return };
        if is_document(on_host) {
            // Prose speaks of passwords and tokens, so only what has a token's very shape goes.
            Redactor::with_shapes().redact(&mut bytes);
            self.follow_imports(place, &bytes, depth);
        } else if is_secret_name(&on_host.to_string_lossy()) || Redactor::default().learn(&bytes) {
            let file = on_host.display();
            self.setup.add_notice(format!(
                "your instructions name `{file}`, which stays out of the box, since it holds a secret"
            ));
            return;
        }
        let mode = meta.permissions().mode() & 0o777 | 0o600;
        let origin = on_host.clone();
        self.setup.files.push(HomeFile { path, bytes, mode, origin, write_back: WriteBack::Never });
    }
}

/// The way in which one file names another.
#[derive(Clone, Copy)]
enum Claim {
    Import,
    Link,
    Setting,
}

fn paths_in_file(path: &Path, bytes: &[u8]) -> Vec<String> {
    let settings = decode_text(bytes).and_then(|text| formats::parse(path, &text).ok());
    paths_in_settings(&settings.unwrap_or_default(), false)
}

/// The names in a folder, in order, less hidden ones and other people's code.
fn names_in(folder: &Path) -> BTreeSet<OsString> {
    let names = settings::list_folder(folder).map(|entry| entry.file_name());
    names
        .filter(|name| !name.as_encoded_bytes().starts_with(b".") && name != "node_modules")
        .collect()
}

/// The first files in `top` and in its subfolders down to `depth`, by their paths from `top`.
fn files_below(top: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for name in names_in(top) {
        if !top.join(&name).is_dir() {
            files.push(name.into());
        } else if depth > 0 && files.len() < MAX_FILES {
            let inner = files_below(&top.join(&name), depth - 1);
            files.extend(inner.iter().map(|file| Path::new(&name).join(file)));
        }
    }
    files
}
