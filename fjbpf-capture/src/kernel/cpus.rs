//! Reads the kernel's lists of CPUs.

use std::io;
use std::path::Path;

pub fn online() -> io::Result<Vec<u32>> {
    listed_in(Path::new("/sys/devices/system/cpu/online"))
}

/// With those that are offline. A thread's own events can be opened on these too, and work once they are online.
pub fn present() -> io::Result<Vec<u32>> {
    listed_in(Path::new("/sys/devices/system/cpu/present"))
}

/// From a file that holds ranges, such as `0-3,8`.
pub fn listed_in(path: &Path) -> io::Result<Vec<u32>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    Ok(std::fs::read_to_string(path)?.trim().split(',').filter_map(range).flatten().collect())
}
