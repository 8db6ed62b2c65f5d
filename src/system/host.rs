//! Finds how much host memory this process may still take.

use super::procfs::number_after;
use crate::io::size::Mib;
use crate::ledger::MIB;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

/// The least host memory that is never pinned.
const LEAST_RESERVE: Mib = 2048;

/// One version of cgroups, with the names that it gives its files.
struct CgroupVersion {
    /// The controller in `/proc/self/cgroup`, which is also its folder.
    controller: &'static str,
    /// The files of its limits. Past `memory.high`, a process is slowed almost to a stop.
    limits: &'static [&'static str],
    /// The file of the memory in use, cached files included.
    usage: &'static str,
    /// The keys in `memory.stat` for cached files, which the kernel drops to make room.
    cached: [&'static str; 2],
}

/// Version 2 and version 1. A machine may have both.
const CGROUPS: [CgroupVersion; 2] = [
    CgroupVersion {
        controller: "",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cached: ["inactive_file ", "active_file "],
    },
    CgroupVersion {
        controller: "memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cached: ["total_inactive_file ", "total_active_file "],
    },
];

/// The host memory that is available: the machine's, or less where a container or job has a limit.
pub fn available_memory() -> Result<Mib> {
    let figures = fs::read_to_string("/proc/meminfo").context("cannot read /proc/meminfo")?;
    let machine = number_after(&figures, "MemAvailable:")
        .context("/proc/meminfo has no MemAvailable")?
        / 1024;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let within_limit =
        left_in_cgroups(Path::new("/sys/fs/cgroup"), &groups).map(|bytes| bytes / MIB);
    Ok(within_limit.unwrap_or(machine).min(machine).max(1))
}

/// The host memory that may be pinned now. Pinned memory cannot be swapped out, so a quarter of what
/// is available, and at least [`LEAST_RESERVE`], is left for the workload itself and for others.
pub fn pinnable_memory() -> Mib {
    less_the_reserve(available_memory().unwrap_or(0))
}

fn less_the_reserve(available: Mib) -> Mib {
    available.saturating_sub((available / 4).max(LEAST_RESERVE))
}

/// Whether so little is left that whoever has pinned memory must give it back.
pub fn is_nearly_full() -> bool {
    available_memory().is_ok_and(|available| available < LEAST_RESERVE / 2)
}

/// The bytes left under the tightest limit of `groups`, the text of `/proc/self/cgroup`.
/// The limits of a group's ancestors hold for it too. In a container, only the topmost may exist.
fn left_in_cgroups(root: &Path, groups: &str) -> Option<u64> {
    let mut amounts_left = Vec::new();
    for version in &CGROUPS {
        let own_groups = groups.lines().filter_map(|line| version.group_in(line));
        for group in own_groups.flat_map(Path::ancestors) {
            amounts_left.extend(version.left_in(&root.join(version.controller).join(group)));
        }
    }
    amounts_left.into_iter().min()
}

impl CgroupVersion {
    /// The path in a `line` of `/proc/self/cgroup`, if the line is for this version's controller.
    fn group_in<'a>(&self, line: &'a str) -> Option<&'a Path> {
        let (_id, rest) = line.split_once(':')?;
        let (controllers, path) = rest.split_once(":/")?;
        controllers.split(',').any(|name| name == self.controller).then(|| Path::new(path))
    }

    /// The bytes left under the limits of the group in `folder`, if it has any.
    fn left_in(&self, folder: &Path) -> Option<u64> {
        let read =
            |file: &str, key| number_after(&fs::read_to_string(folder.join(file)).ok()?, key);
        let limit = self.limits.iter().filter_map(|file| read(file, "")).min()?;
        let cached = self.cached.into_iter().filter_map(|key| read("memory.stat", key)).sum();
        let used = read(self.usage, "")?.saturating_sub(cached);
        Some(limit.saturating_sub(used))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserve_is_never_pinned() {
        assert_eq!([1000, 4096, 128_000].map(less_the_reserve), [0, 2048, 96_000]);
    }

    #[test]
    fn the_tightest_limit_counts_and_cached_files_do_not() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("jobs/memory.max", "1000\n"),
            ("jobs/memory.current", "700\n"),
            ("jobs/memory.stat", "anon 500\ninactive_file 50\nactive_file 150\n"),
            ("jobs/two/memory.max", "max\n"),
            ("jobs/two/memory.high", "400\n"),
            ("jobs/two/memory.current", "100\n"),
            ("jobs/one/memory.max", "max\n"),
            ("jobs/one/memory.current", "100\n"),
            ("memory/memory.limit_in_bytes", "900\n"),
            ("memory/memory.usage_in_bytes", "100\n"),
        ];
        for (name, text) in files {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        assert_eq!(left_in_cgroups(root.path(), "0::/jobs/one\n"), Some(500));
        assert_eq!(left_in_cgroups(root.path(), "0::/jobs/two\n"), Some(300));
        assert_eq!(left_in_cgroups(root.path(), "5:cpu:/a\n4:memory:/docker/a\n"), Some(800));
        assert_eq!(left_in_cgroups(root.path(), "0::/\n"), None);
    }
}
