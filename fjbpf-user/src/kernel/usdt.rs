//! Attaches to USDT probes, which aya does not know: each is a `nop` that an ELF note describes.

use std::num::NonZeroU32;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, ensure};
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeLink, UProbeScope};

use crate::process::ElfFile;
use crate::units::Pid;

const NOTE_OWNER: &[u8] = b"stapsdt\0";
/// In the order of the kernel's `struct pt_regs`.
const REGISTERS: [&str; 15] =
    ["r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi"];

#[derive(Debug, PartialEq)]
struct Site {
    address: u64,
    /// A byte for each argument: the index of its register.
    cookie: u64,
}

pub fn attach(
    program: &mut UProbe,
    pid: Pid,
    elf: &ElfFile,
    provider: &str,
    name: &str,
) -> Result<Vec<UProbeLink>> {
    let sites = sites(&notes(elf), provider, name).unwrap_or_default();
    ensure!(!sites.is_empty(), "{} has no usable probe {provider}:{name}", elf.name);
    let scope = UProbeScope::OneProcess(NonZeroU32::new(pid.0).context("pid 0")?);
    let path = format!("/proc/self/fd/{}", elf.file().as_raw_fd());
    let attach = |site: Site| {
        let location =
            UProbeAttachLocation::AbsoluteOffset(elf.offset_of(site.address).context("not in the code")?);
        let id = program.attach(UProbeAttachPoint { location, cookie: Some(site.cookie) }, &path, scope)?;
        Ok(program.take_link(id)?)
    };
    sites.into_iter().map(attach).collect()
}

pub fn count_probes(elf: &ElfFile) -> usize {
    probes(&notes(elf)).count()
}

fn notes(elf: &ElfFile) -> std::sync::Arc<[u8]> {
    elf.parse(|parsed| ElfFile::section(parsed, ".note.stapsdt")).unwrap_or_default()
}

/// Each probe's address, and its provider, name and arguments, up to the first malformed note.
fn probes(mut notes: &[u8]) -> impl Iterator<Item = (u64, [&str; 3])> {
    std::iter::from_fn(move || {
        let (header, rest) = notes.split_first_chunk::<12>()?;
        let content_len = bytemuck::cast::<_, [u32; 3]>(*header)[1] as usize;
        let rest = rest.strip_prefix(NOTE_OWNER)?;
        notes = rest.get(content_len.next_multiple_of(4)..).unwrap_or_default();
        // The probe's address, the base section's and the semaphore's, and then three strings.
        let (addresses, strings) = rest.get(..content_len)?.split_first_chunk::<24>()?;
        let mut strings = str::from_utf8(strings).ok()?.split('\0');
        Some((
            u64::from_le_bytes(*addresses.first_chunk()?),
            [strings.next()?, strings.next()?, strings.next()?],
        ))
    })
}

/// `None` if one of the probe's arguments is not in a register.
fn sites(notes: &[u8], provider: &str, name: &str) -> Option<Vec<Site>> {
    let site = |(address, [.., arguments]): (u64, [&str; 3])| {
        let mut cookie = [0; 8];
        for (byte, argument) in cookie.iter_mut().zip(arguments.split_whitespace()) {
            let register = argument.split_once("@%")?.1;
            *byte = REGISTERS.iter().position(|known| *known == register)? as u8;
        }
        Some(Site { address, cookie: u64::from_le_bytes(cookie) })
    };
    probes(notes).filter(|(_, strings)| strings[..2] == [provider, name]).map(site).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(address: u64, strings: &str) -> Vec<u8> {
        let content = [bytemuck::bytes_of(&[address, 0, 0]), strings.as_bytes()].concat();
        let mut note = [bytemuck::bytes_of(&[8, content.len() as u32, 3]), NOTE_OWNER, &content].concat();
        note.resize(note.len().next_multiple_of(4), 0);
        note
    }

    #[test]
    fn each_argument_is_traced_to_its_register() {
        let notes =
            [note(1, "other\0probe\0-4@8(%rsp)\0"), note(0x40, "fjbpf\0steal\0-8@%rdi -8@%rax\0")].concat();
        assert_eq!(sites(&notes, "fjbpf", "steal").unwrap(), [Site { address: 0x40, cookie: 10 << 8 | 14 }]);
        assert_eq!(sites(&notes, "other", "probe"), None);
    }
}
