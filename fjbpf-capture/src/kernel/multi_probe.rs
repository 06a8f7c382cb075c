//! Attaches many uprobes by one link, which Linux allows from 6.6 on and aya does not offer.
//!
//! Taking a probe off waits for every CPU, some 50 ms. Single probes wait one after the other, and hold up all
//! other attaching meanwhile. A link waits once.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use aya::Ebpf;
use aya::maps::Map;
use aya_obj::Object;
use rustc_hash::FxHashMap;

const PROG_LOAD: libc::c_long = 5;
const BTF_LOAD: libc::c_long = 18;
const LINK_CREATE: libc::c_long = 28;
const KPROBE: u64 = 2;
const UPROBE_MULTI: u64 = 48;

/// Loaded for this kind of link, by name.
pub struct Programs(FxHashMap<String, OwnedFd>);

impl Programs {
    /// `None` if the kernel cannot do it. `ebpf` must still have all the maps that it made for `object`.
    pub fn load(object: &[u8], ebpf: &Ebpf, names: &[&str]) -> Option<Self> {
        let mut object = Object::parse(object).ok()?;
        // With these the verifier checks each global function once, and not at every call.
        let types = object.fixup_and_sanitize_btf(aya::features().btf()?).ok()??.to_bytes();
        // SAFETY: the bytes outlive the call, and have that length.
        let types = unsafe { bpf(BTF_LOAD, &[types.as_ptr() as u64, 0, types.len() as u64]) }.ok()?;
        let definitions = object.maps.clone();
        let maps = ebpf.maps().filter_map(|(name, map)| {
            let (Map::Array(data)
            | Map::ArrayOfMaps(data)
            | Map::HashMap(data)
            | Map::LruHashMap(data)
            | Map::PerCpuArray(data)
            | Map::PerfEventArray(data)
            | Map::RingBuf(data)) = map
            else {
                return None;
            };
            Some((name, data.fd().as_fd().as_raw_fd(), definitions.get(name)?))
        });
        let code: HashSet<_> = object.functions.keys().map(|(section, _)| *section).collect();
        object.relocate_maps(maps, &code).and_then(|()| object.relocate_calls(&code)).ok()?;
        let load = |name: &&str| {
            let program = object.programs.get(*name)?;
            let function = object.functions.get(&program.function_key())?;
            let (code, signatures) = (&function.instructions, function.func_info.func_info_bytes());
            let mut attributes = [0; 12];
            attributes[..3].copy_from_slice(&[
                KPROBE | (code.len() as u64) << 32,
                code.as_ptr() as u64,
                program.license.as_ptr() as u64,
            ]);
            attributes[8..].copy_from_slice(&[
                UPROBE_MULTI << 32,
                types.as_raw_fd() as u64 | (function.func_info_rec_size as u64) << 32,
                signatures.as_ptr() as u64,
                function.func_info.len() as u64,
            ]);
            // SAFETY: the instructions, the licence and the signatures outlive the call.
            Some((name.to_string(), unsafe { bpf(PROG_LOAD, &attributes) }.ok()?))
        };
        let programs = Self(names.iter().map(load).collect::<Option<_>>()?);
        // A directory is refused only once the kind of link is known. Kernels that take the pid for a single
        // thread's, as some before 6.10 do, also fail to refuse a negative one.
        let refusal = |pid| programs.attach(names.first()?, c"/", pid, &[0], &[0]).err()?.raw_os_error();
        (refusal(0) == Some(libc::EBADF) && refusal(u32::MAX) == Some(libc::EINVAL)).then_some(programs)
    }

    /// `offsets` are places in the file, each with its cookie.
    pub fn attach(
        &self,
        name: &str,
        path: &CStr,
        pid: u32,
        offsets: &[u64],
        cookies: &[u64],
    ) -> io::Result<OwnedFd> {
        let program = self.0.get(name).ok_or(io::ErrorKind::NotFound)?.as_raw_fd() as u64;
        let count = offsets.len().min(cookies.len()) as u64;
        let attributes = [
            program,
            UPROBE_MULTI,
            path.as_ptr() as u64,
            offsets.as_ptr() as u64,
            0,
            cookies.as_ptr() as u64,
            count,
            pid.into(),
        ];
        // SAFETY: the path and both lists outlive the call, and the lists have at least `count` entries.
        unsafe { bpf(LINK_CREATE, &attributes) }
    }
}

/// # Safety
/// `attributes` must be the start of a `union bpf_attr` for a command that only reads it and returns a
/// descriptor, and all that it points to must be valid.
unsafe fn bpf(command: libc::c_long, attributes: &[u64]) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise. A descriptor that comes back is ours alone.
    unsafe {
        match libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(attributes)) {
            ..0 => Err(io::Error::last_os_error()),
            fd => Ok(OwnedFd::from_raw_fd(fd as i32)),
        }
    }
}
