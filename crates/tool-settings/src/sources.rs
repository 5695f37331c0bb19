//! Finds and reads the files of a tool's settings.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use runpen_files::{Dir, decode_text, find_program};

use crate::pattern::matches_glob;
use crate::request::Request;
use crate::tool::{Format, Tool};

pub const MAX_FILE_LEN: u64 = 1 << 20;

/// One file of settings.
pub struct Source {
    pub format: Format,
    pub path: PathBuf,
    /// Where the box's tool looks for the copy.
    pub in_box: PathBuf,
    /// The variable by which the user has moved the file, and the value that leads to the copy.
    pub moved_by: Option<(&'static str, String)>,
    pub is_system: bool,
    /// Whether a box could have written it.
    pub is_planted: bool,
    /// The error says why it cannot be read.
    pub text: Result<String, String>,
}

/// The files that the user has for `tool`.
pub fn sources_of(tool: &Tool, request: &Request<'_>) -> Vec<Source> {
    let mut sources = Vec::new();
    for &(pattern, format) in tool.files {
        let Some(place) = Place::of(pattern, request) else { continue };
        for path in matching_files(&place.on_host) {
            let in_box = match path.file_name() {
                Some(name) if path != place.on_host => place.in_box.with_file_name(name),
                _ => place.in_box.clone(),
            };
            // A tool reads no other file once a variable names one, even if that is `/dev/null`.
            let is_named = place.moved_by.is_some() && pattern.ends_with('}');
            if (path.is_file() || is_named && path.exists())
                && !sources.iter().any(|other: &Source| other.in_box == in_box)
            {
                let source = Source::read(format, &path, in_box, request);
                sources.push(Source {
                    moved_by: place.moved_by.clone(),
                    is_system: place.is_system,
                    ..source
                });
            }
        }
    }
    sources
}

impl Source {
    pub fn read(format: Format, path: &Path, in_box: PathBuf, request: &Request<'_>) -> Self {
        let is_planted = request.is_planted(path);
        let bytes = if is_planted { read_in_writable(path, request) } else { read_file(path) };
        let text = match bytes {
            Ok(bytes) => decode_text(&bytes).ok_or("it is not UTF-8; save it as that".into()),
            Err(error) => Err(format!("it cannot be read: {error}")),
        };
        Self {
            format,
            path: path.into(),
            in_box,
            moved_by: None,
            is_system: false,
            is_planted,
            text,
        }
    }
}

/// Anything but a plain file counts as empty, since reading a pipe could wait for ever.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if path.metadata()?.is_file() {
        std::fs::File::open(path)?.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MAX_FILE_LEN {
        return Err(io::Error::other("it is over 1 MiB"));
    }
    Ok(bytes)
}

/// Reads a file only if the box has it anyway. A link that the box made could lead to any of the user's.
fn read_in_writable(path: &Path, request: &Request<'_>) -> io::Result<Vec<u8>> {
    let real = path.canonicalize()?;
    for folder in request.writable {
        if let Ok(inside) = real.strip_prefix(folder) {
            return Dir::open(folder)?.read(inside, MAX_FILE_LEN);
        }
    }
    Err(io::Error::other("it is behind a link that the agent can change"))
}

/// The files that match a path whose last part may have a `*`, in the order of their names.
pub fn matching_files(pattern: &Path) -> Vec<PathBuf> {
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    let Some(folder) = pattern.parent().filter(|_| name.contains('*')) else {
        return vec![pattern.into()];
    };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let matching =
        entries.filter(|entry| matches_glob(&name, &entry.file_name().to_string_lossy()));
    let mut files: Vec<_> =
        matching.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    files.sort();
    files
}

/// `text` as a path, with the home for a `~` at its start.
pub fn with_home(text: &str, home: &Path) -> PathBuf {
    text.strip_prefix("~/").map_or_else(|| text.into(), |rest| home.join(rest))
}

/// Where a path of the table leads.
struct Place {
    on_host: PathBuf,
    in_box: PathBuf,
    moved_by: Option<(&'static str, String)>,
    is_system: bool,
}

impl Place {
    fn of(pattern: &'static str, request: &Request<'_>) -> Option<Self> {
        if pattern.starts_with('~') {
            let path = with_home(pattern, request.home);
            return Some(Self {
                on_host: path.clone(),
                in_box: path,
                moved_by: None,
                is_system: false,
            });
        }
        let Some(rest) = pattern.strip_prefix("${") else {
            return Self::of_system(pattern, request);
        };
        let (variable, rest) = rest.split_once(":-")?;
        let (usual, below) = rest.split_once('}')?;
        let usual = with_home(usual, request.home);
        let moved = request
            .variable(variable)
            .map(|path| with_home(path, request.home))
            .filter(|path| path.is_absolute());
        let boxs_own = (request.box_variable)(variable).map(PathBuf::from);
        // The user's rc may export the variable again, unless the box has it. It does not for XDG's.
        let must_be_set = moved.is_some() && boxs_own.is_none() && !variable.starts_with("XDG_");
        let join = |folder: &Path| match below.strip_prefix('/') {
            Some(below) => folder.join(below),
            None => folder.into(),
        };
        Some(Self {
            on_host: join(moved.as_ref().unwrap_or(&usual)),
            in_box: join(boxs_own.as_ref().unwrap_or(&usual)),
            moved_by: must_be_set.then(|| (variable, usual.to_string_lossy().into())),
            is_system: false,
        })
    }

    fn of_system(pattern: &str, request: &Request<'_>) -> Option<Self> {
        if !request.reads_system_files {
            return None;
        }
        let path = match pattern.strip_prefix('<').and_then(|rest| rest.split_once(">/")) {
            Some(_) if request.is_container => return None,
            Some((program, below)) => {
                let program = find_program(program, request.variable("PATH")?)?;
                if request.is_planted(&program) {
                    return None;
                }
                program.canonicalize().ok()?.parent()?.parent()?.join(below).canonicalize().ok()?
            }
            None => pattern.into(),
        };
        Some(Self { on_host: path.clone(), in_box: path, moved_by: None, is_system: true })
    }
}
