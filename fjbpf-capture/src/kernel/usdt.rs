//! Finds USDT probes, which aya does not know: each is a `nop` that an ELF note describes.

use std::sync::Arc;

use fjbpf_common::kernel::Argument;

use super::probes::{Action, ProbeSite};
use crate::arch::usdt_operand;
use crate::process::ElfFile;

const NOTE_OWNER: &[u8] = b"stapsdt\0";

/// One library's probes.
pub struct Usdt(Arc<[u8]>);

impl Usdt {
    pub fn of(elf: &ElfFile) -> Self {
        Self(elf.parse(|parsed| ElfFile::section(parsed, ".note.stapsdt")).unwrap_or_default())
    }

    pub fn count(&self) -> usize {
        probes(&self.0).count()
    }

    /// Every site of `provider:name`, passing on the `wanted` arguments. `None` unless there is one and all
    /// are understood.
    pub fn sites(&self, probe: &str, action: Action, wanted: &[usize]) -> Option<Vec<ProbeSite>> {
        let site = |(address, [.., arguments]): (u64, [&str; 3])| {
            // A space parts two arguments, unless it follows a comma within one.
            let arguments = arguments.replace(", ", ",");
            let arguments = wanted.iter().map(|index| argument(arguments.split_whitespace().nth(*index)?));
            Some(ProbeSite { address, action, arguments: arguments.collect::<Option<_>>()? })
        };
        let named = probes(&self.0)
            .filter(|(_, [provider, name, _])| probe.split_once(':') == Some((provider, name)));
        named.map(site).collect::<Option<Vec<_>>>().filter(|sites| !sites.is_empty())
    }
}

/// Parses one such as `-4@%esi`. The sign, which marks a signed value, is ignored.
fn argument(text: &str) -> Option<Argument> {
    let (size, operand) = text.trim_start_matches('-').split_once('@')?;
    Some(Argument {
        size: size.parse().ok().filter(|size| (1..=8).contains(size))?,
        ..usdt_operand(operand)?
    })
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

#[cfg(test)]
mod tests {
    use fjbpf_common::arch::REGISTER_WORDS;

    use super::*;
    use crate::arch::SAMPLE_OPERANDS;

    fn note(address: u64, strings: &str) -> Vec<u8> {
        let content = [bytemuck::bytes_of(&[address, 0, 0]), strings.as_bytes()].concat();
        let mut note = [bytemuck::bytes_of(&[8, content.len() as u32, 3]), NOTE_OWNER, &content].concat();
        note.resize(note.len().next_multiple_of(4), 0);
        note
    }

    #[test]
    fn each_wanted_argument_is_traced_to_its_register_or_its_memory() {
        let ([constant, indexed, in_memory, register], [first, third]) = SAMPLE_OPERANDS;
        let notes = [
            note(1, &format!("vm\0other\08@{indexed}\0")),
            note(0x40, &format!("vm\0init\08@{in_memory} -4@{constant} -4@{register}\0")),
        ];
        let usdt = Usdt(notes.concat().into());
        let arguments = vec![first, Argument { size: 4, ..third }];
        let action = Action::Notify(7);
        assert_eq!(
            usdt.sites("vm:init", action, &[0, 2]).unwrap(),
            [ProbeSite { address: 0x40, action, arguments }]
        );
        assert_eq!(
            [usdt.sites("vm:other", action, &[0]), usdt.sites("vm:absent", action, &[])],
            [None, None]
        );
    }

    #[test]
    fn property_any_notes_give_only_arguments_that_the_kernel_can_read() {
        let ([.., in_memory, register], _) = SAMPLE_OPERANDS;
        let arguments = [format!("8@{register} 2@{in_memory}"), format!("8@{in_memory} -4@{register}")];
        let sound = arguments.map(|it| note(0x40, &format!("vm\0init\0{it}\0"))).concat();
        fjbpf_properties::check(20_000, move |choices| {
            let usdt = Usdt([note(0x80, "vm\0first\0\0"), choices.damaged(&sound)].concat().into());
            let sites = usdt.sites("vm:init", Action::CountPark, &[0, 1]).unwrap_or_default();
            assert_eq!(usdt.sites("vm:first", Action::CountPark, &[]).unwrap()[0].address, 0x80);
            for argument in sites.iter().flat_map(|site| &site.arguments) {
                assert!(usize::from(argument.register) < REGISTER_WORDS && (1..=8).contains(&argument.size));
            }
        });
    }
}
