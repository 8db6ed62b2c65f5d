//! Finds how much host memory this process may still take.

use crate::io::size::Mib;
use crate::ledger::MIB;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

/// The names that cgroup v2 and v1 use: the controller, its folder, the files of limit and usage,
/// and the key in `memory.stat` for cached files, which the kernel drops before it kills anything.
const CGROUPS: [[&str; 5]; 2] = [
    ["", "", "memory.max", "memory.current", "inactive_file "],
    ["memory", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "],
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
    let left = |line: &str, [controller, folder, limit, usage, cached]: [&str; 5]| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        controllers.split(',').find(|&name| name == controller)?;
        let left_in = |group: &Path| {
            let read = |name, key| {
                figure(&fs::read_to_string(root.join(folder).join(group).join(name)).ok()?, key)
            };
            let held = read(usage, "")?.saturating_sub(read("memory.stat", cached).unwrap_or(0));
            Some(read(limit, "")?.saturating_sub(held))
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
            ("jobs/memory.stat", "anon 500\ninactive_file 200\n"),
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
        assert_eq!(left_in_cgroups(root.path(), "5:cpu:/a\n4:memory:/docker/a\n"), Some(800));
        assert_eq!(left_in_cgroups(root.path(), "0::/\n"), None);
    }
}
