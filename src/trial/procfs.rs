//! What `/proc` says about processes.

use std::collections::HashMap;
use std::fs;

fn parent(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The process's name comes first, in brackets, and may hold anything.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// `None` if `pid`, or a process between the two, has just gone.
pub fn descends_from(mut pid: u32, ancestor: u32) -> Option<bool> {
    while pid > 1 && pid != ancestor {
        pid = parent(pid)?;
    }
    Some(pid == ancestor)
}

pub fn descendants(ancestor: u32) -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok())
            && let Some(parent) = parent(pid)
        {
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

pub fn name(pid: u32) -> String {
    crate::console::printable(&fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default())
}

/// Every context maps 2 MiB of the unified memory device. Managed memory maps more.
pub fn maps_managed_memory(pid: u32) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let length = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        u64::from_str_radix(end, 16).ok()?.checked_sub(u64::from_str_radix(start, 16).ok()?)
    };
    (String::from_utf8_lossy(&maps).lines())
        .any(|line| line.ends_with("/nvidia-uvm") && length(line).is_some_and(|bytes| bytes > 2 << 20))
}
