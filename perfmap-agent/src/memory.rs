//! Makes the shared memory. fjbpf finds it among the JVM's open files, which needs no common directory.
#![allow(unsafe_code)]

use std::os::fd::IntoRawFd;

use fjbpf_common::agent::{MEMFD_NAME, Shared};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Resource, getrlimit};

pub fn create() -> std::io::Result<&'static Shared> {
    let size = size_of::<Shared>();
    // Going over the limit raises a signal, which would kill a JVM that is just starting.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < size as u64) {
        return Err(std::io::ErrorKind::FileTooLarge.into());
    }
    let file = memfd_create(MEMFD_NAME, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    ftruncate(&file, size as u64)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping, never unmapped, of zeroes that are a valid `Shared`, which is all atomics.
    let shared = unsafe { &*mmap(std::ptr::null_mut(), size, access, MapFlags::SHARED, &file, 0)?.cast() };
    let _stays_open = file.into_raw_fd();
    Ok(shared)
}
