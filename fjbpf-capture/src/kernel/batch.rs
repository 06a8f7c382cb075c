//! Reads a whole eBPF hash map in a few system calls, which aya does not offer. One entry at a time takes two for each.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use aya::maps::{HashMap, IterableMap, MapData};

const MAP_LOOKUP_BATCH: libc::c_long = 24;
/// The entries asked for in one call. It must be more than any one bucket holds.
const AT_ONCE: usize = 256;

/// The part of `union bpf_attr` for this command.
#[repr(C)]
struct Request {
    /// Where to read the bucket to start from, or 0 for the first; and where to write the one to go on from.
    from: u64,
    next: u64,
    keys: u64,
    values: u64,
    /// How many there is room for, and afterwards how many were written.
    count: u32,
    map: u32,
}

pub fn entries<const K: usize, const V: usize>(
    map: &HashMap<MapData, [u8; K], [u8; V]>,
) -> Vec<([u8; K], [u8; V])> {
    let (mut all, mut bucket, mut is_first) = (Vec::new(), 0_u32, true);
    let (mut keys, mut values) = (vec![[0; K]; AT_ONCE], vec![[0; V]; AT_ONCE]);
    loop {
        let next = &raw mut bucket as u64;
        let mut request = Request {
            from: if std::mem::take(&mut is_first) { 0 } else { next },
            next,
            keys: keys.as_mut_ptr() as u64,
            values: values.as_mut_ptr() as u64,
            count: AT_ONCE as u32,
            map: map.map().fd().as_fd().as_raw_fd().cast_unsigned(),
        };
        // SAFETY: aya has checked that the map's keys and values have these sizes, both lists have room for `count` of them, and a
        // hash map's place is a `u32`.
        let has_more =
            unsafe { libc::syscall(libc::SYS_bpf, MAP_LOOKUP_BATCH, &raw mut request, size_of::<Request>()) }
                == 0;
        // That error marks the last batch. After any other, the count is not set.
        if has_more || io::Error::last_os_error().kind() == io::ErrorKind::NotFound {
            all.extend(keys.iter().copied().zip(values.iter().copied()).take(request.count as usize));
        }
        if !has_more {
            return all;
        }
    }
}
