//! Finds how much host memory this process may still take.

use crate::io::size::Mib;
use crate::ledger::MIB;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

/// The names that one version of cgroups uses.
struct Names {
    /// The controller in `/proc/self/cgroup`, which is also its folder.
    controller: &'static str,
    /// The files of its limits. Past `memory.high`, a process is slowed almost to a stop.
    limits: &'static [&'static str],
    usage: &'static str,
    /// The keys in `memory.stat` for cached files, which the kernel drops to make room.
    cached: [&'static str; 2],
}

const CGROUPS: [Names; 2] = [
    Names {
        controller: "",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cached: ["inactive_file ", "active_file "],
    },
    Names {
        controller: "memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cached: ["total_inactive_file ", "total_active_file "],
    },
];

/// The host memory that is available: the machine's, or less where a container or job has a limit.
pub fn available_memory() -> Result<Mib> {
    let figures = fs::read_to_string("/proc/meminfo").context("cannot read /proc/meminfo")?;
    let machine =
        figure(&figures, "MemAvailable:").context("/proc/meminfo has no MemAvailable")? / 1024;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let within_limit =
        left_in_cgroups(Path::new("/sys/fs/cgroup"), &groups).map(|bytes| bytes / MIB);
    Ok(within_limit.unwrap_or(machine).min(machine).max(1))
}

/// Parses the number after `key`, on the first line that starts with `key` and a number.
pub fn figure(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// The bytes left under the tightest limit of `groups`, the text of `/proc/self/cgroup`.
/// The limits of a group's ancestors hold for it too. In a container, only the topmost may exist.
fn left_in_cgroups(root: &Path, groups: &str) -> Option<u64> {
    let left = |line: &str, Names { controller, limits, usage, cached }| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        controllers.split(',').find(|&name| name == controller)?;
        let left_in = |group: &Path| {
            let read = |name, key| {
                figure(&fs::read_to_string(root.join(controller).join(group).join(name)).ok()?, key)
            };
            let cached = cached.into_iter().filter_map(|key| read("memory.stat", key)).sum();
            let limit = limits.iter().filter_map(|limit| read(limit, "")).min()?;
            Some(limit.saturating_sub(read(usage, "")?.saturating_sub(cached)))
        };
        Path::new(path).ancestors().filter_map(left_in).min()
    };
    groups.lines().flat_map(|line| CGROUPS.map(|version| left(line, version))).flatten().min()
}

#[cfg(test)]
mod tests {
    use super::*;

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
