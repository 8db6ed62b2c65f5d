//! Reads what `/proc` says about processes.
//!
//! The `procfs` crate is not used, because it refuses a whole file that lacks one of Linux's fields, as
//! gVisor's `meminfo` does, or that names a process or a mapped file in other bytes than UTF-8.

use crate::io::console::printable;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

/// The text of one of `pid`'s files in `/proc`. It is empty if the process has gone.
fn read(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into()
}

/// Parses the number after `key`, on the first line that starts with `key` and a number.
pub fn number_after(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// Reads the fields of `/proc/PID/stat` with these `numbers`, as in proc_pid_stat(5).
fn stat<const N: usize>(pid: u32, numbers: [usize; N]) -> Option<[u64; N]> {
    let stat = read(pid, "stat");
    // The second field is the process's name, in brackets, and may hold anything.
    let (_, after_name) = stat.rsplit_once(')')?;
    let fields: Vec<_> = after_name.split_whitespace().collect();
    let values: Option<Vec<u64>> =
        numbers.iter().map(|number| fields.get(number - 3)?.parse().ok()).collect();
    values?.try_into().ok()
}

/// The id of the parent of `pid`, unless `pid` has gone.
fn parent(pid: u32) -> Option<u32> {
    stat(pid, [4]).map(|[parent]| parent as u32)
}

/// The processor time of the children that `pid` has waited for, and of theirs.
pub fn childrens_time(pid: u32) -> Duration {
    let ticks: u64 = stat(pid, [16, 17]).unwrap_or_default().iter().sum();
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// The most host memory that `pid` has had resident, in KiB. It is zero if `pid` has gone.
pub fn resident_peak(pid: u32) -> u64 {
    let status = read(pid, "status");
    // gVisor keeps no high-water mark.
    number_after(&status, "VmHWM:").or(number_after(&status, "VmRSS:")).unwrap_or(0)
}

/// The soft limit on the line of `/proc/PID/limits` that starts with `name`, if it is a number.
pub fn soft_limit(pid: u32, name: &str) -> Option<u64> {
    number_after(&read(pid, "limits"), name)
}

/// The TCP ports that any of `pids` listens on.
pub fn listening_ports(pids: &[u32]) -> Vec<u16> {
    /// The state of a socket that listens, as the kernel's tables write it.
    const LISTEN: &str = "0A";
    let sockets = socket_inodes(pids);
    if sockets.is_empty() {
        return Vec::new();
    }
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, address, _, LISTEN, _, _, _, _, _, inode, ..] if sockets.contains(inode) => {
            u16::from_str_radix(address.rsplit_once(':')?.1, 16).ok()
        }
        _ => None,
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string);
    tables.collect::<String>().lines().filter_map(port).collect()
}

/// The inode of each socket that any of `pids` has open.
fn socket_inodes(pids: &[u32]) -> HashSet<String> {
    let descriptors =
        pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    let inode = |target: PathBuf| {
        Some(target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.to_owned())
    };
    descriptors.filter_map(|entry| inode(fs::read_link(entry.path()).ok()?)).collect()
}

/// The ports that the kernel picks from, for a program that takes any port.
pub fn ephemeral_ports() -> Option<RangeInclusive<u16>> {
    let range = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let mut ends = range.split_whitespace().flat_map(str::parse);
    Some(ends.next()?..=ends.next()?)
}

/// Whether `pid` is `ancestor` or one of its descendants. `None` if `pid`, or a process between the
/// two, has just gone.
pub fn descends_from(mut pid: u32, ancestor: u32) -> Option<bool> {
    while pid > 1 && pid != ancestor {
        pid = parent(pid)?;
    }
    Some(pid == ancestor)
}

/// The id of every process.
pub fn all() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Every process that was started with `entry`, a `NAME=value`, in its environment.
pub fn with_variable(entry: &str) -> Vec<u32> {
    let has_it = |pid: &u32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|each| each == entry.as_bytes())
    };
    all().filter(has_it).collect()
}

/// Every process under `ancestor`, parents before their children.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for pid in all() {
        if let Some(parent) = parent(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&ancestor).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// The name of `pid`'s program, made safe to print. It is empty if `pid` has gone.
pub fn name(pid: u32) -> String {
    printable(&read(pid, "comm"))
}

/// Whether `pid` has mapped a file whose path has `name` in it.
pub fn maps(pid: u32, name: &str) -> bool {
    read(pid, "maps").contains(name)
}

/// Whether `pid` uses managed memory, judged by the size of its mappings of the unified memory
/// device. Every context maps 2 MiB of that, and managed memory maps more.
pub fn maps_managed_memory(pid: u32) -> bool {
    let length = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        u64::from_str_radix(end, 16).ok()?.checked_sub(u64::from_str_radix(start, 16).ok()?)
    };
    read(pid, "maps").lines().any(|line| {
        line.ends_with("/nvidia-uvm") && length(line).is_some_and(|bytes| bytes > 2 << 20)
    })
}
