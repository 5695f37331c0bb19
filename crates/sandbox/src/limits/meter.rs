//! Confirms that the kernel enforces a box's limits, and counts how often it has had to.

use std::path::Path;

use runpen_store::ResourceLimit;

use crate::limits::hierarchy::{Cgroup, controller};

/// One limit that is known to be in force.
pub struct Meter {
    pub limit: ResourceLimit,
    cgroup: Cgroup,
}

impl Meter {
    /// `pid` is the host's number of a process in the box. The error says what is amiss.
    pub fn confirm(pid: u32, limit: ResourceLimit) -> Result<Self, String> {
        let cgroup = Cgroup::of_process(pid, limit.kind).ok_or_else(|| {
            format!("the box is in no {} cgroup that runpen can see", controller(limit.kind))
        })?;
        let has_swap =
            std::fs::read_to_string("/proc/swaps").is_ok_and(|list| list.lines().count() > 1);
        Self::confirm_in(&cgroup, limit, has_swap)
    }

    /// A runtime may put its limit on the cgroup just above the container's processes.
    fn confirm_in(
        innermost: &Cgroup,
        limit: ResourceLimit,
        has_swap: bool,
    ) -> Result<Self, String> {
        let mut candidates =
            innermost.folder.ancestors().take(2).map(|path| innermost.at(path.into()));
        let Some(cgroup) = candidates.find(|cgroup| is_at_most(&cgroup.limit_file(), limit.value))
        else {
            return Err(format!(
                "the box's {} cgroup did not get the limit",
                controller(limit.kind)
            ));
        };
        let swap_file = cgroup.swap_file(limit.value).filter(|_| has_swap);
        if swap_file.is_some_and(|(file, most)| !is_at_most(&file, most)) {
            return Err("the box could go past it into swap, which the kernel counts only if it is started with `swapaccount=1`".into());
        }
        Ok(Self { limit, cgroup })
    }

    /// How many processes the limit has killed, or kept from starting. `None` once the cgroup is gone.
    pub fn hits(&self) -> Option<u64> {
        self.cgroup.hits()
    }
}

fn is_at_most(file: &Path, most: u64) -> bool {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.trim().parse::<u64>().is_ok_and(|value| value <= most)
}

#[cfg(test)]
mod tests {
    use runpen_files::Dir;
    use runpen_store::LimitKind;

    use super::*;
    use crate::limits::hierarchy::Version::{self, V1, V2};

    /// Asks for 4096 bytes on a machine with swap. `files` are in the parent of the box's cgroup.
    fn check(version: Version, files: &[(&str, &str)]) -> Result<Option<u64>, String> {
        let top = tempfile::tempdir().unwrap();
        for (path, text) in files {
            Dir::open(top.path()).unwrap().write(path, text.as_bytes(), 0o600).unwrap();
        }
        let kind = LimitKind::Memory;
        let cgroup = Cgroup { folder: top.path().join("box"), kind, version };
        Meter::confirm_in(&cgroup, ResourceLimit { kind, value: 4096 }, true)
            .map(|meter| meter.hits())
    }

    #[test]
    fn a_limit_counts_if_the_kernel_has_it() {
        let events = ("memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n");
        assert_eq!(
            check(V2, &[("memory.max", "4096\n"), ("memory.swap.max", "0\n"), events]),
            Ok(Some(2))
        );
        let v1 = [
            ("box/memory.limit_in_bytes", "4096\n"),
            ("box/memory.memsw.limit_in_bytes", "4096\n"),
            ("box/memory.oom_control", "oom_kill_disable 0\noom_kill 3\n"),
        ];
        assert_eq!(check(V1, &v1), Ok(Some(3)));
    }

    #[test]
    fn a_limit_that_was_ignored_or_that_swap_escapes_does_not() {
        let cases = [
            (V2, &[][..], "did not get the limit"),
            (V2, &[("box/memory.max", "max\n")], "did not get the limit"),
            (V1, &[("box/memory.limit_in_bytes", "8192\n")], "did not get the limit"),
            (V2, &[("box/memory.max", "4096"), ("box/memory.swap.max", "max")], "swap"),
            (V1, &[("box/memory.limit_in_bytes", "4096")], "swap"),
        ];
        for (version, files, expected) in cases {
            assert!(check(version, files).unwrap_err().contains(expected), "{files:?}");
        }
    }
}
