//! Keeps a static fjbpf from loading the machine's name service modules, which belong to another C library.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Hosts are then looked up in `/etc/hosts` and by DNS, which glibc has built in.
pub fn use_built_in() {
    // SAFETY: both are C strings, and no other thread has been started.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
