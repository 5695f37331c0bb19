//! Parses the records that `capture.bash` and `capture.zsh` print.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::source::RcSource;
use crate::family::Family;

/// Four fields, each ended by NUL. What `detail` and `text` mean depends on the kind.
pub struct Record<'a> {
    /// A word such as `alias`, `function` or `export`.
    pub kind: &'a [u8],
    pub name: &'a OsStr,
    pub detail: &'a [u8],
    pub text: &'a [u8],
}

/// All that one run of the shell printed.
pub struct Dump<'a> {
    pub source: &'a RcSource,
    pub agent_file: Option<&'a Path>,
    pub records: Vec<Record<'a>>,
}

pub fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

impl<'a> Dump<'a> {
    pub fn parse(bytes: &'a [u8], source: &'a RcSource, agent_file: Option<&'a Path>) -> Self {
        let fields: Vec<_> = bytes.split(|byte| *byte == 0).collect();
        let (whole_records, _) = fields.as_chunks();
        let records = whole_records
            .iter()
            .map(|&[kind, name, detail, text]| Record {
                kind,
                name: OsStr::from_bytes(name),
                detail,
                text,
            })
            .collect();
        Self { source, agent_file, records }
    }

    pub fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Record<'a>> {
        self.records.iter().filter(move |record| record.kind == kind.as_bytes())
    }

    pub fn find(&self, kind: &'static str, name: &str) -> Option<&Record<'a>> {
        self.of_kind(kind).find(|record| record.name == name)
    }

    /// Whether the shell got to the end of its script.
    pub fn is_complete(&self) -> bool {
        self.of_kind("end").next().is_some()
    }

    /// Each file in which a command ran or a function was defined, and each rc file that the shell
    /// looked for.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let sourced = self.of_kind("read").chain(self.of_kind("rc"));
        sourced
            .map(|record| Path::new(record.name))
            .chain(self.of_kind("function").map(|record| self.file_of(record)))
            .filter(|file| {
                file.as_os_str().as_bytes().contains(&b'/')
                    && !file.starts_with("/dev")
                    && !file.starts_with("/proc")
            })
            .map(|file| self.source.home.join(file))
            .collect()
    }

    /// The file that defined a function.
    pub fn file_of(&self, function: &Record<'a>) -> &'a Path {
        match self.source.family {
            Family::Zsh => as_path(function.detail),
            Family::Bash => {
                // bash prints the name, the line and the file.
                let mut words = function.detail.trim_ascii_end().splitn(3, |byte| *byte == b' ');
                as_path(words.nth(2).unwrap_or_default())
            }
        }
    }

    /// The value that a variable had once the rc was read. It is right only for a plain string.
    pub fn value_of(&self, name: &str) -> Option<String> {
        if let Some(export) = self.find("export", name) {
            return Some(String::from_utf8_lossy(export.text).into());
        }
        if let Some(variable) = self.find("variable", name)
            && let Some((_, value)) = String::from_utf8_lossy(variable.text).split_once('=')
        {
            return Some(value.trim_end().trim_matches(['"', '\'']).to_owned());
        }
        Some(self.source.env.get(name)?.to_str()?.into())
    }

    /// The absolute folders on PATH once the rc was read.
    pub fn final_path(&self) -> Vec<PathBuf> {
        let search_path = self.find("export", "PATH").map(|record| record.text).unwrap_or_default();
        std::env::split_paths(OsStr::from_bytes(search_path))
            .filter(|folder| folder.is_absolute())
            .collect()
    }
}
