//! Has the C library give back the memory that start-up and symbol tables needed only for a moment.
#![allow(unsafe_code)]

/// Left alone, glibc raises this as large blocks are freed, and then keeps them all.
#[cfg(target_env = "gnu")]
const MAPPED_FROM: i32 = 1 << 20;

pub fn keep_small() {
    // SAFETY: these only set parameters of the allocator, under that one's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_FROM);
        // At its default, the top of the heap is given back and taken again at every tick.
        libc::mallopt(libc::M_TRIM_THRESHOLD, MAPPED_FROM);
    }
}

pub fn trim() {
    // SAFETY: it only releases pages that hold no allocation.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
