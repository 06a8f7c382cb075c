//! Tells which signals were ignored when fjbpf started, as under `nohup`. They stay ignored, in a launched command too.
#![allow(unsafe_code)]

use std::io;
use std::ptr::null;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Rust ignores SIGPIPE before `main`, and resets it in every child. So it is looked at before that.
static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

#[used]
// SAFETY: the C library calls each function in this section once, before `main`.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        IGNORED_SIGPIPE.store(is_ignored(libc::SIGPIPE), Relaxed);
    }
    look
};

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills that in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// For a child, between `fork` and `exec`.
pub(super) fn restore_sigpipe() -> io::Result<()> {
    // SAFETY: ignoring a signal runs no code.
    if IGNORED_SIGPIPE.load(Relaxed) && unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) } == libc::SIG_ERR
    {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
