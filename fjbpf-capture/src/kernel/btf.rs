//! Finds the offsets of kernel fields in the running kernel's BTF, which Rust's eBPF cannot do for itself.
//!
//! The crates that read BTF build every type first, which would add a tenth of a second to each start.

use anyhow::{Context, Result};
use fjbpf_common::kernel::Offsets;

const PATH: &str = "/sys/kernel/btf/vmlinux";
const MAGIC: u32 = 0xeb9f;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
/// Typedefs, `volatile`, `const`, `restrict` and type tags, which each stand for another type.
const ALIASES: [u32; 5] = [8, 9, 10, 11, 18];
/// Types nest far less deeply than this, unless they form a loop.
const MAX_DEPTH: u32 = 16;

pub fn offsets() -> Result<Offsets> {
    let bytes = std::fs::read(PATH).map_err(|error| {
        anyhow::anyhow!("cannot read {PATH}: {error}; the kernel needs CONFIG_DEBUG_INFO_BTF")
    })?;
    let btf = Btf::parse(&bytes).with_context(|| format!("{PATH} is not BTF that fjbpf understands"))?;
    let at = |path: &str| {
        btf.offset(path).with_context(|| format!("this kernel has no {path}; Linux 5.15 or later is needed"))
    };
    Ok(Offsets {
        task_pid: at("task_struct.pid")?,
        task_tgid: at("task_struct.tgid")?,
        task_state: at("task_struct.__state")?,
        task_flags: at("task_struct.flags")?,
        task_mm: at("task_struct.mm")?,
        task_signal: at("task_struct.signal")?,
        task_group_leader: at("task_struct.group_leader")?,
        task_thread_pid: at("task_struct.thread_pid")?,
        task_start_boottime: at("task_struct.start_boottime")?,
        task_exec_id: at("task_struct.self_exec_id")?,
        task_comm: at("task_struct.comm")?,
        task_tls_base: at(crate::arch::TLS_BASE_FIELD)?,
        task_runtime: at("task_struct.se.sum_exec_runtime")?,
        task_run_delay: btf.offset("task_struct.sched_info.run_delay").unwrap_or(0),
        task_in_iowait: btf
            .bit_offset("task_struct.in_iowait")
            .context("this kernel has no task_struct.in_iowait")?,
        task_uprobe: btf.offset("task_struct.utask").unwrap_or(0),
        uprobe_address: btf.offset("uprobe_task.vaddr").unwrap_or(0),
        uprobe_slot: btf.offset("uprobe_task.xol_vaddr").unwrap_or(0),
        mm_start_stack: at("mm_struct.start_stack")?,
        signal_live: at("signal_struct.live")?,
        pid_level: at("pid.level")?,
        pid_numbers: at("pid.numbers")?,
        namespace_inum: at("pid_namespace.ns.inum")?,
    })
}

struct Btf<'a> {
    /// Type `n` is at index `n - 1`.
    types: Vec<Type<'a>>,
    strings: &'a [u8],
}

struct Type<'a> {
    name: u32,
    kind: u32,
    refers_to: u32,
    extra: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.get(4 * index..)?.first_chunk().copied().map(u32::from_le_bytes)
}

impl<'a> Btf<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        if word(bytes, 0)? & 0xffff != MAGIC {
            return None;
        }
        let body = bytes.get(word(bytes, 1)? as usize..)?;
        let part = |index| body.get(word(bytes, index)? as usize..)?.get(..word(bytes, index + 1)? as usize);
        let (mut rest, strings) = (part(2)?, part(4)?);
        let mut types = Vec::new();
        while !rest.is_empty() {
            let info = word(rest, 1)?;
            let (kind, count) = (info >> 24 & 0x7f, info as usize & 0xff_ffff);
            let extra_len = match kind {
                1 | 14 | 17 => 4,
                3 => 12,
                STRUCT | UNION | 15 | 19 => 12 * count,
                6 | 13 => 8 * count,
                2 | 7..=12 | 16 | 18 => 0,
                // A later kernel's kind, of unknown size. The types that fjbpf needs come early.
                _ => break,
            };
            types.push(Type {
                name: word(rest, 0)?,
                kind,
                refers_to: word(rest, 2)?,
                extra: rest.get(12..12 + extra_len)?,
            });
            rest = &rest[12 + extra_len..];
        }
        Some(Self { types, strings })
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        let rest = self.strings.get(name as usize..).and_then(|it| it.strip_prefix(wanted.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }

    /// In bytes, for a path such as `task_struct.thread.fsbase`.
    fn offset(&self, path: &str) -> Option<u32> {
        self.bit_offset(path).map(|bits| bits / 8)
    }

    fn bit_offset(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let outer = names.next()?;
        let index = self.types.iter().position(|it| it.kind == STRUCT && self.is_named(it.name, outer))?;
        let (mut id, mut bits) = (index as u32 + 1, 0_u32);
        for name in names {
            let (inner, offset) = self.member(id, name, MAX_DEPTH)?;
            id = inner;
            bits = bits.checked_add(offset)?;
        }
        Some(bits)
    }

    /// A member's type and its offset in bits. Looks inside anonymous members too.
    fn member(&self, id: u32, name: &str, depth: u32) -> Option<(u32, u32)> {
        let (holder, depth) = (self.types.get(id.checked_sub(1)? as usize)?, depth.checked_sub(1)?);
        if ALIASES.contains(&holder.kind) {
            return self.member(holder.refers_to, name, depth);
        }
        if !matches!(holder.kind, STRUCT | UNION) {
            return None;
        }
        holder.extra.chunks(12).find_map(|member| {
            // The top byte may hold a bit field's size.
            let (member_name, member_type, offset) =
                (word(member, 0)?, word(member, 1)?, word(member, 2)? & 0xff_ffff);
            if member_name == 0 {
                self.member(member_type, name, depth).map(|(inner, more)| (inner, offset + more))
            } else {
                self.is_named(member_name, name).then_some((member_type, offset))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested() -> Vec<u8> {
        let strings = b"\0outer\0inner\0leaf\0";
        let types: [&[u32]; 5] = [
            &[0, 1 << 24, 4, 32],
            &[0, STRUCT << 24 | 1, 8, 13, 1, 32],
            &[0, 8 << 24, 2],
            &[0, UNION << 24 | 1, 8, 7, 3, 0],
            &[1, STRUCT << 24 | 1, 24, 0, 4, 128],
        ];
        let types = types.concat();
        let len = 4 * types.len() as u32;
        let words = [&[0x0001_eb9f, 24, 0, len, len, strings.len() as u32][..], &types].concat();
        [bytemuck::cast_slice(&words), &strings[..]].concat()
    }

    #[test]
    fn property_any_btf_is_read_or_refused_and_a_cut_one_gives_no_wrong_offset() {
        fjbpf_properties::check(20_000, |choices| {
            let (sound, offset) = (nested(), |bytes: &[u8]| Btf::parse(bytes)?.offset("outer.inner.leaf"));
            // Any answer is right for damaged bytes, but a panic or an endless loop is not.
            offset(&choices.damaged(&sound));
            assert!(matches!(offset(&sound[..choices.below(sound.len())]), None | Some(20)));
        });
    }

    #[test]
    fn a_path_goes_through_anonymous_members_and_typedefs() {
        let bytes = nested();
        let btf = Btf::parse(&bytes).unwrap();
        assert_eq!([btf.offset("outer.inner.leaf"), btf.offset("outer.lea")], [Some(20), None]);
    }
}
