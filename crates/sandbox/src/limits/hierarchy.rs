//! Finds the cgroup that a process is in, and names a cgroup's files in either version.

use std::path::{Path, PathBuf};

use runpen_store::LimitKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    /// Each controller has a hierarchy of its own.
    V1,
    V2,
}

/// One cgroup, in the hierarchy that has the controller for one kind of limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Cgroup {
    pub folder: PathBuf,
    pub kind: LimitKind,
    pub version: Version,
}

pub fn controller(kind: LimitKind) -> &'static str {
    match kind {
        LimitKind::Memory => "memory",
        LimitKind::Processes => "pids",
    }
}

impl Cgroup {
    pub fn of_process(pid: u32, kind: LimitKind) -> Option<Self> {
        let read =
            |path: &str| Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned());
        Self::locate(&read(&format!("/proc/{pid}/cgroup"))?, &read("/proc/self/mountinfo")?, kind)
    }

    /// `memberships` is the text of `/proc/PID/cgroup`, and `mounts` that of `mountinfo`.
    fn locate(memberships: &str, mounts: &str, kind: LimitKind) -> Option<Self> {
        let has_controller = |list: &str| list.split(',').any(|name| name == controller(kind));
        let mut lines =
            memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (version, path) = match lines.clone().find(|(list, _)| has_controller(list)) {
            Some((_, path)) => (Version::V1, path),
            None => (Version::V2, lines.find(|(list, _)| list.is_empty())?.1),
        };
        // Such a cgroup is outside this process's cgroup namespace.
        if path.starts_with("/..") {
            return None;
        }
        let folder = mounts.lines().rev().find_map(|line| {
            let (mount, filesystem) = line.split_once(" - ")?;
            let is_hierarchy = match filesystem.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup", _, options] => version == Version::V1 && has_controller(options),
                ["cgroup2", ..] => version == Version::V2,
                _ => false,
            };
            let mut fields = mount.split(' ').skip(3);
            let below_root = Path::new(path).strip_prefix(fields.next()?).ok()?;
            is_hierarchy.then_some(Path::new(fields.next()?).join(below_root))
        })?;
        Some(Self { folder, kind, version })
    }

    pub fn at(&self, folder: PathBuf) -> Self {
        Self { folder, ..*self }
    }

    pub fn limit_file(&self) -> PathBuf {
        self.folder.join(match (self.kind, self.version) {
            (LimitKind::Memory, Version::V1) => "memory.limit_in_bytes",
            (LimitKind::Memory, Version::V2) => "memory.max",
            (LimitKind::Processes, _) => "pids.max",
        })
    }

    /// The file that limits swap, and the value there that leaves no room beyond `limit` bytes.
    pub fn swap_file(&self, limit: u64) -> Option<(PathBuf, u64)> {
        match (self.kind, self.version) {
            (LimitKind::Memory, Version::V1) => {
                Some((self.folder.join("memory.memsw.limit_in_bytes"), limit))
            }
            (LimitKind::Memory, Version::V2) => Some((self.folder.join("memory.swap.max"), 0)),
            (LimitKind::Processes, _) => None,
        }
    }

    /// How many processes the limit has killed, or kept from starting.
    pub fn hits(&self) -> Option<u64> {
        let (file, key) = match (self.kind, self.version) {
            (LimitKind::Memory, Version::V1) => ("memory.oom_control", "oom_kill "),
            (LimitKind::Memory, Version::V2) => ("memory.events", "oom_kill "),
            (LimitKind::Processes, _) => ("pids.events", "max "),
        };
        let text = std::fs::read_to_string(self.folder.join(file)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_found_in_the_hierarchy_that_has_its_controller() {
        let v2 = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
        let hybrid = "40 36 0:36 / /cg/memory rw - cgroup cgroup rw,memory\n\
                      44 36 0:40 / /cg/pids rw - cgroup cgroup rw,pids\n\
                      46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw\n";
        let in_container = "40 36 0:36 /docker/1 /cg/memory ro - cgroup cgroup rw,cpu,memory\n";
        for (memberships, mounts, expected) in [
            ("0::/user.slice/a:b.scope\n", v2, Some((Version::V2, "/cg/user.slice/a:b.scope"))),
            ("8:pids:/\n4:memory:/a\n0::/b\n", hybrid, Some((Version::V1, "/cg/memory/a"))),
            ("8:pids:/\n0::/b\n", hybrid, Some((Version::V2, "/cg/unified/b"))),
            ("4:cpu,memory:/docker/1/a\n", in_container, Some((Version::V1, "/cg/memory/a"))),
            ("4:cpu,memory:/docker/2\n", in_container, None),
            ("0::/../other\n", v2, None),
            ("0::/\n", "", None),
        ] {
            let found = Cgroup::locate(memberships, mounts, LimitKind::Memory);
            let found = found.map(|cgroup| (cgroup.version, cgroup.folder));
            assert_eq!(
                found,
                expected.map(|(version, path)| (version, path.into())),
                "{memberships}"
            );
        }
    }
}
