//! Defines the flag that unfolds the frames which tables for people fold away.

use fjbpf_analysis::profile::Frames;

#[derive(clap::Args)]
pub struct FramesArgs {
    /// Show native and kernel frames, and the functions of the JVM's compilers and collector
    #[arg(long)]
    native: bool,
}

impl FramesArgs {
    pub fn frames(&self) -> Frames {
        if self.native { Frames::All } else { Frames::Java }
    }
}
