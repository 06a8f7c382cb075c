//! The flags that choose what to read from a recording.

use anyhow::{Result, ensure};

use crate::profile::{Measure, Profile};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadingArgs {
    /// Weigh stacks by the time that they were blocked, in place of CPU time
    #[arg(long, conflicts_with = "alloc")]
    off_cpu: bool,
    /// Weigh stacks by the bytes that they allocated
    #[arg(long)]
    alloc: bool,
}

impl ReadingArgs {
    pub fn measure(&self, profile: &Profile) -> Result<Measure> {
        ensure!(
            !self.alloc || profile.has(Measure::Alloc),
            "this recording has no allocations; record again with --alloc, on JDK 11 or later"
        );
        Ok(match self {
            Self { off_cpu: true, .. } => Measure::OffCpu,
            Self { alloc: true, .. } => Measure::Alloc,
            _ => Measure::Cpu,
        })
    }
}
