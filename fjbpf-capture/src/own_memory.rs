//! Has the C library give back the memory that start-up and symbol tables needed only for a moment.
#![allow(unsafe_code)]

/// Left alone, glibc raises this as large blocks are freed, and then keeps them all.
#[cfg(target_env = "gnu")]
const MAPPED_FROM: i32 = 1 << 20;

pub fn keep_small() {
    // SAFETY: it only sets a parameter of the allocator, under that one's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_FROM);
    }
}

pub fn trim() {
    // SAFETY: it only releases pages that hold no allocation.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
