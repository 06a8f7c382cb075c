//! Decides where to probe a program or a library that holds a native allocator.

use fjbpf_common::kernel::{Argument, allocator};
use fjbpf_unwind::WaysOut;

use crate::arch::{function_argument, function_result};
use crate::kernel::{Action, ProbeSite};
use crate::process::ElfFile;

type Arguments = &'static [Option<usize>];

/// Functions, the kind of call that each is, and which of its arguments are the ones that [`allocator`] lists.
/// A name that ends in `*` stands for all that begin so.
#[rustfmt::skip]
const FUNCTIONS: [(&[&str], u32, Arguments); 7] = [
    (&["malloc", "valloc", "pvalloc", "mallocx", "_Znwm*", "_Znam*"], allocator::ALLOCATES, &[Some(0)]),
    (&["realloc", "rallocx", "memalign", "aligned_alloc"], allocator::ALLOCATES, &[Some(1)]),
    (&["calloc"], allocator::ALLOCATES, &[Some(0), Some(1)]),
    (&["posix_memalign"], allocator::ALLOCATES, &[Some(2), None, Some(0)]),
    (&["mmap"], allocator::MAPS, &[Some(1), Some(2), Some(3), Some(0)]),
    // It has no protection to give, and any value but 0 will do for that.
    (&["mremap"], allocator::MAPS, &[Some(2), Some(2)]),
    (
        &["free", "free_sized", "free_aligned_sized", "dallocx", "sdallocx", "_ZdlPv*", "_ZdaPv*", "realloc", "rallocx", "munmap", "mremap"],
        allocator::FREES,
        &[Some(0)],
    ),
];

#[derive(Default)]
pub struct AllocatorSites {
    /// The returns come first, so that no call is seen to begin whose end could be missed.
    pub allocating: Vec<ProbeSite>,
    pub freeing: Vec<ProbeSite>,
    /// It has a `malloc`, and where that returns cannot be told.
    pub is_opaque: bool,
}

/// Saves opening all of a process's libraries. A program has no `.so` in its name.
pub fn may_hold_allocator(file_name: &str) -> bool {
    file_name.contains("alloc")
        || !file_name.contains(".so")
        || ["libc.", "libc-", "ld-musl"].iter().any(|it| file_name.starts_with(it))
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.strip_suffix('*').map_or(*known == name, |start| name.starts_with(start)))
}

impl AllocatorSites {
    pub fn find(file: &ElfFile) -> Self {
        let functions = file.functions(|name| FUNCTIONS.iter().any(|(names, ..)| is_among(name, names)));
        let mut sites = Self::default();
        if !functions.contains_key("malloc") || !functions.contains_key("free") {
            return sites;
        }
        let mut calls = Vec::new();
        for (names, kind, places) in FUNCTIONS {
            let arguments: Vec<Argument> =
                places.iter().map(|place| place.and_then(function_argument).unwrap_or_default()).collect();
            for (name, function) in functions.iter().filter(|(name, _)| is_among(name, names)) {
                let needed = places.iter().flatten().max().map_or(0, |last| last + 1);
                let site = ProbeSite {
                    address: fjbpf_unwind::cheap_entry(
                        &file.code(function).unwrap_or_default(),
                        function.start,
                        needed,
                    ),
                    action: Action::AllocatorCall(kind),
                    arguments: arguments.clone(),
                };
                if kind == allocator::FREES {
                    sites.freeing.push(site);
                    continue;
                }
                let WaysOut { returns, linked_tail_calls } =
                    fjbpf_unwind::ways_out(function.clone(), &file.unwind, |code| file.code(code));
                sites.is_opaque |= name == "malloc" && returns.is_empty();
                calls.extend((!returns.is_empty()).then_some(site));
                let end = |block: Option<Argument>| {
                    move |address| ProbeSite {
                        address,
                        action: Action::AllocatorReturn,
                        arguments: Vec::from_iter(block),
                    }
                };
                if name == "calloc" && !returns.is_empty() {
                    // It may end by jumping to `memset`, which returns its first argument.
                    sites.allocating.extend(linked_tail_calls.into_iter().map(end(function_argument(0))));
                }
                sites.allocating.extend(returns.into_iter().map(end(function_result())));
            }
        }
        // Functions have aliases, and share their ends.
        for list in [&mut sites.allocating, &mut calls, &mut sites.freeing] {
            list.sort_by_key(|site| site.address);
            list.dedup_by_key(|site| site.address);
        }
        sites.allocating.append(&mut calls);
        sites
    }
}
