//! Maps the agent's shared memory into fjbpf.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;

use anyhow::{Context, Result, ensure};
use fjbpf_common::agent::{Shared, VERSION};
use rustix::fs::{SealFlags, fcntl_get_seals};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

pub struct SharedMemory(NonNull<Shared>);

// SAFETY: the mapping is all atomics, and belongs to no thread.
unsafe impl Send for SharedMemory {}

impl SharedMemory {
    /// `None` while the agent is still setting it up.
    pub fn map(file: &File) -> Result<Option<Self>> {
        let mut version = [0; 4];
        if file.read_exact_at(&mut version, 0).is_err() || version == [0; 4] {
            return Ok(None);
        }
        let version = u32::from_le_bytes(version);
        ensure!(
            version == VERSION,
            "it holds version {version} of the agent, not {VERSION}; restart it, or use that fjbpf"
        );
        // If the file could shrink, the JVM could kill fjbpf with SIGBUS.
        let sealed = fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        ensure!(
            sealed && file.metadata()?.len() == size_of::<Shared>() as u64,
            "its agent's memory is not as expected"
        );
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choosing.
        let address =
            unsafe { mmap(std::ptr::null_mut(), size_of::<Shared>(), access, MapFlags::SHARED, file, 0) }?;
        Ok(Some(Self(NonNull::new(address.cast()).context("mapped at null")?)))
    }
}

impl Deref for SharedMemory {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        // SAFETY: it is mapped until the drop, and any bytes are a valid `Shared`, whoever changes them.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), size_of::<Shared>()) };
    }
}
