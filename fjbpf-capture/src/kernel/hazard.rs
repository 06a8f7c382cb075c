//! Recognises the kernels that eBPF can freeze.
//!
//! With `HARDENED_USERCOPY`, they take `vmap_area_lock` when a program copies a user's memory into a ring buffer. If
//! the tick that runs the sampler has interrupted the holder of that lock, the machine stops.

use std::ffi::CStr;
use std::fmt;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Version(u32, u32, u32);

const FREEZING: [RangeInclusive<Version>; 2] =
    [Version(5, 19, 0)..=Version(6, 1, 35), Version(6, 2, 0)..=Version(6, 3, 9)];

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let dotted = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let mut numbers = dotted.split('.').map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
    }

    /// Debian and Ubuntu put 0 for the patch level in `release`, and give the true one in `remarks`.
    fn of(release: &str, remarks: &str) -> Option<Self> {
        let stated = Self::parse(release)?;
        let mentioned = remarks.split([' ', ':']).filter_map(Self::parse);
        let levels =
            mentioned.filter(|it| (it.0, it.1) == (stated.0, stated.1) && stated.2 == 0).map(|it| it.2);
        Some(Self(stated.0, stated.1, levels.max().unwrap_or(stated.2)))
    }
}

/// What `uname` says, but for a personality that has it feign an old kernel.
fn described(name: &str, otherwise: &CStr) -> String {
    let text = std::fs::read_to_string(format!("/proc/sys/kernel/{name}"));
    text.map_or_else(|_| otherwise.to_string_lossy().into_owned(), |text| text.trim().to_owned())
}

pub fn release() -> String {
    described("osrelease", rustix::system::uname().release())
}

/// Fails, with the remedy, on a kernel that can freeze.
pub fn check() -> anyhow::Result<()> {
    let signature = std::fs::read_to_string("/proc/version_signature").unwrap_or_default();
    let remarks = described("version", rustix::system::uname().version()) + " " + &signature;
    match Version::of(&release(), &remarks).filter(can_freeze) {
        Some(version) => anyhow::bail!(
            "Linux {version} can freeze when eBPF copies a stack; update it to 6.1.36, or to 6.3.10 or later, or risk \
             that with --force-ebpf"
        ),
        None => Ok(()),
    }
}

fn can_freeze(version: &Version) -> bool {
    FREEZING.iter().any(|range| range.contains(version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_judged_by_its_true_patch_level() {
        for (release, remarks, freezes) in [
            ("5.14.0-503.el9.x86_64", "#1 SMP", false),
            ("5.18.19", "", false),
            ("5.19.0-50-generic", "#50-Ubuntu SMP Ubuntu 5.19.0-50.50-generic 5.19.17", true),
            ("6.0.12-arch1-1", "", true),
            ("6.1.35", "", true),
            ("6.1.36+", "", false),
            ("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", true),
            ("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)", false),
            ("6.1.0-rpi7", "#1 SMP Debian 1:6.1.63-1+rpt1", false),
            ("6.1.0-1036-oem", "#36-Ubuntu SMP Ubuntu 6.1.0-1036.36-oem 6.1.73\n", false),
            ("6.2.16-20-pve", "", true),
            ("6.3.9-200.fc38.x86_64", "", true),
            ("6.3.10", "", false),
            ("6.4", "", false),
        ] {
            assert_eq!(can_freeze(&Version::of(release, remarks).unwrap()), freezes, "{release}");
        }
    }
}
