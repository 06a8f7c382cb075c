//! Tells how much of a process's memory is resident.
//!
//! `smaps` would say so for each mapping, but it holds the process's lock on its mappings while it walks a whole heap. `pagemap` holds
//! that for one page table at a time.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::OFlags;

use super::Handle;

/// Up to so many pages are all looked at, so many at a time.
const MOST_PAGES: u64 = 64 * 1024;
const AT_ONCE: u64 = 512;
/// Of more, so many evenly spaced runs stand for all.
const RUNS: u64 = 512;
const RUN: u64 = 32;
const MAX_MAPPINGS: usize = 1 << 18;

/// In bytes.
#[derive(Clone, Copy)]
pub struct Resident {
    pub anonymous: u64,
    pub files: u64,
    pub shared: u64,
}

impl Handle {
    pub fn resident(&self) -> Option<Resident> {
        let status = self.status()?;
        let [anonymous, files, shared] =
            [status.rssanon? + status.hugetlbpages.unwrap_or(0), status.rssfile?, status.rssshmem?]
                .map(|it| it << 10);
        Some(Resident { anonymous, files, shared })
    }

    /// The mappings that reach into `within`, cut to that, each with whether it can be written to.
    pub fn mapped_within(&self, within: Range<u64>) -> Option<Vec<(Range<u64>, bool)>> {
        let parse = |line: Vec<u8>| {
            let mut fields = line.splitn(3, |byte| *byte == b' ');
            let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
            let [start, end] = [start, end].map(|text| u64::from_str_radix(text, 16).ok());
            Some((start?.max(within.start)..end?.min(within.end), fields.next()?.contains(&b'w')))
        };
        let lines = BufReader::new(File::from(self.open_entry("maps", OFlags::RDONLY).ok()?)).split(b'\n');
        let mappings = lines.map_while(Result::ok).take(MAX_MAPPINGS).filter_map(parse);
        Some(mappings.take_while(|(it, _)| it.start < within.end).filter(|(it, _)| !it.is_empty()).collect())
    }

    /// The bytes of these ranges that are resident. Beyond 256 MiB of small pages, that is an estimate.
    pub fn resident_in(&self, ranges: &[Range<u64>]) -> Option<u64> {
        let (map, page) =
            (File::from(self.open_entry("pagemap", OFlags::RDONLY).ok()?), rustix::param::page_size() as u64);
        let ranges: Vec<_> =
            ranges.iter().map(|it| it.start / page..it.end / page).filter(|it| !it.is_empty()).collect();
        let pages = ranges.iter().try_fold(0_u64, |sum, it| sum.checked_add(it.end - it.start))?;
        let (stride, run) = if pages <= MOST_PAGES { (AT_ONCE, AT_ONCE) } else { (pages / RUNS, RUN) };
        let (mut entries, mut present) = ([0_u64; AT_ONCE as usize], 0);
        for range in ranges {
            for first in range.clone().step_by(stride as usize) {
                let stands_for = stride.min(range.end - first);
                let entries = &mut entries[..run.min(stands_for) as usize];
                let middle = first + (stands_for - entries.len() as u64) / 2;
                map.read_exact_at(bytemuck::cast_slice_mut(entries), 8 * middle).ok()?;
                present +=
                    entries.iter().map(|entry| entry >> 63).sum::<u64>() * stands_for / entries.len() as u64;
            }
        }
        present.checked_mul(page)
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::units::Pid;

    use super::*;

    #[test]
    fn the_touched_part_of_a_mapping_is_resident_whether_it_is_small_or_sampled() {
        let own = Handle::open(Pid(std::process::id())).unwrap();
        for size in [128 << 20, 1 << 30] {
            let mut block = vec![0_u8; size];
            block[16 << 20..80 << 20].fill(1);
            let start = std::hint::black_box(&block).as_ptr() as u64;
            let ranges: Vec<_> =
                own.mapped_within(start..start + size as u64).unwrap().into_iter().map(|it| it.0).collect();
            let resident = own.resident_in(&ranges).unwrap();
            assert!((62 << 20..70 << 20).contains(&resident), "{resident} of {size}");
        }
    }
}
