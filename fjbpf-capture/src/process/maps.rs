//! Reads the executable lines of `/proc/PID/maps`. A JVM has thousands of others, which are skipped unparsed.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub offset: u64,
    pub device: (u32, u32),
    /// 0 for anonymous memory.
    pub inode: u64,
    pub path: String,
}

/// A device and an inode.
pub type FileId = ((u32, u32), u64);

impl Mapping {
    pub fn file_id(&self) -> FileId {
        (self.device, self.inode)
    }

    pub fn file_name(&self) -> &str {
        let path = self.path.strip_suffix(" (deleted)").unwrap_or(&self.path);
        path.rsplit('/').next().unwrap_or(path)
    }
}

pub fn parse(text: &str) -> Vec<Mapping> {
    text.lines().filter_map(parse_line).collect()
}

fn parse_line(line: &str) -> Option<Mapping> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    if !fields.next()?.contains('x') {
        return None;
    }
    let offset = hex(fields.next()?)?;
    let (major, minor) = fields.next()?.split_once(':')?;
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode: fields.next()?.parse().ok()?,
        path: fields.next().unwrap_or_default().trim_start().to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_is_kept_and_paths_may_hold_spaces() {
        let mappings = parse(
            "1000-2000 r--p 00000000 fe:00 12    /my jdk/libjvm.so (deleted)\n\
             2000-5000 r-xp 00001000 fe:00 12    /my jdk/libjvm.so (deleted)\n\
             7000-8000 rwxp 00000000 00:00 0 \n",
        );
        let seen: Vec<_> = mappings.iter().map(|it| (it.range.clone(), it.offset, it.file_name())).collect();
        assert_eq!(seen, [(0x2000..0x5000, 0x1000, "libjvm.so"), (0x7000..0x8000, 0, "")]);
    }

    #[test]
    fn property_a_damaged_line_spoils_no_other() {
        fjbpf_properties::check(5000, |choices| {
            let damaged = choices.damaged(b"2000-5000 r-xp 00001000 fe:00 12    /a b/c.so");
            let text = format!(
                "{}\n7000-8000 r-xp 00000300 fe:00 13 /sound.so\n",
                String::from_utf8_lossy(&damaged)
            );
            let last = parse(&text).pop().unwrap();
            assert_eq!(
                (last.range.clone(), last.offset, last.file_name()),
                (0x7000..0x8000, 0x300, "sound.so")
            );
        });
    }
}
