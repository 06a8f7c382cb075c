//! Reads the kernel's `task_struct` through the offsets that fjbpf found in BTF.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::bpf_get_current_ancestor_cgroup_id;
use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_probe_read_kernel, bpf_task_pt_regs};
use bytemuck::Pod;
use fjbpf_common::arch::{REGISTER_CALL, SystemCall};
use fjbpf_common::kernel::{Identity, Interest, scope};

use crate::maps::{config, interest};

/// PID namespaces nest up to 32 deep; fjbpf itself may sit this deep.
const MAX_LEVEL: u32 = 8;
const MAX_CGROUP_LEVEL: i32 = 24;
/// `struct upid` is a number and a pointer to its namespace.
const UPID_SIZE: u32 = 16;
const UPID_NAMESPACE: u32 = 8;
/// In bytes, on any CPU.
const LONGEST_INSTRUCTION: u64 = 15;
const PF_EXITING: u32 = 0x4;
const PF_KTHREAD: u32 = 0x0020_0000;

/// Zero if the address cannot be read.
#[inline(always)]
pub fn read<T: Pod>(base: u64, offset: u32) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper survives any address and fills the value either way, with zeroes if it fails. Every bit
    // pattern is a valid `T`. Not asking which it was saves the verifier a path.
    unsafe {
        bpf_probe_read_kernel(
            value.as_mut_ptr().cast(),
            size_of::<T>() as u32,
            (base + u64::from(offset)) as _,
        );
        value.assume_init()
    }
}

/// Loads a number from a structure whose type the verifier knows, at a small part of the cost of [`read`].
///
/// The verifier refuses the program unless `offset` is a constant to it, as the settings are, and leads to such a field.
#[inline(always)]
fn load<T: Pod>(structure: u64, offset: u32) -> T {
    // SAFETY: the verifier has checked the access, and the kernel makes it yield zero if it faults.
    unsafe { core::ptr::read_volatile((structure + u64::from(offset)) as *const T) }
}

/// A pointer that the verifier knows for a task: the current one, or the argument of a BTF tracepoint or of an iterator.
#[derive(Clone, Copy)]
pub struct Task(pub u64);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { bpf_get_current_task_btf() } as u64)
    }

    /// The tid in the initial namespace; 0 for the idle task.
    #[inline(always)]
    pub fn global_tid(self) -> u32 {
        load(self.0, config!(offsets.task_pid))
    }

    /// Whether it is its process's first thread.
    #[inline(always)]
    pub fn is_leader(self) -> bool {
        self.global_tid() == load::<u32>(self.0, config!(offsets.task_tgid))
    }

    /// The address of that thread's task.
    #[inline(always)]
    fn leader(self) -> u64 {
        read(self.0, config!(offsets.task_group_leader))
    }

    /// The process's pid in fjbpf's namespace, if it has one there.
    #[inline(always)]
    pub fn pid(self) -> Option<u32> {
        let pid = match config!(pid_namespace) {
            0 => load(self.0, config!(offsets.task_tgid)),
            _ => number_in_our_namespace(self.leader()),
        };
        (pid != 0).then_some(pid)
    }

    #[inline(always)]
    pub fn state(self) -> u32 {
        load(self.0, config!(offsets.task_state))
    }

    /// 1 or 0.
    #[inline(always)]
    pub fn waits_for_io(self) -> u32 {
        let bit = config!(offsets.task_in_iowait);
        u32::from(load::<u8>(self.0, bit / 8) >> (bit % 8) & 1)
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        load::<u32>(self.0, config!(offsets.task_flags)) & PF_EXITING != 0
    }

    #[inline(always)]
    pub fn start(self) -> u64 {
        load(self.0, config!(offsets.task_start_boottime))
    }

    /// The kernel's accounts of its time on a CPU and waiting for one, as in `/proc/PID/schedstat`.
    #[inline(always)]
    pub fn accounts(self) -> (u64, Option<u64>) {
        let delay = config!(offsets.task_run_delay);
        (load(self.0, config!(offsets.task_runtime)), (delay != 0).then(|| load(self.0, delay)))
    }

    #[inline(always)]
    pub fn comm(self) -> [u8; 16] {
        let comm = config!(offsets.task_comm);
        bytemuck::cast::<[u64; 2], _>([load(self.0, comm), load(self.0, comm + 8)])
    }

    /// The address of its thread-local storage.
    #[inline(always)]
    pub fn tls_base(self) -> u64 {
        load(self.0, config!(offsets.task_tls_base))
    }

    /// The kernel runs the instruction under a probe from a slot elsewhere. This gives the place that `pc` then stands for.
    #[inline(always)]
    pub fn original_pc(self, pc: u64) -> u64 {
        let uprobe: u64 = match config!(offsets.task_uprobe) {
            0 => 0,
            offset => read(self.0, offset),
        };
        if uprobe == 0 {
            return pc;
        }
        match pc.wrapping_sub(read(uprobe, config!(offsets.uprobe_slot))) {
            done @ ..=LONGEST_INSTRUCTION => read::<u64>(uprobe, config!(offsets.uprobe_address)) + done,
            _ => pc,
        }
    }

    /// The task's `mm_struct`, if it runs user code.
    #[inline(always)]
    pub fn user_memory(self) -> Option<u64> {
        let mm: u64 = read(self.0, config!(offsets.task_mm));
        let flags: u32 = load(self.0, config!(offsets.task_flags));
        (mm != 0 && flags & PF_KTHREAD == 0).then_some(mm)
    }

    #[inline(always)]
    pub fn identity(self, pid: u32) -> Identity {
        let numbers: u64 = read(self.0, config!(offsets.task_thread_pid));
        let level: u32 = read(numbers, config!(offsets.pid_level));
        Identity {
            process_start: read(self.leader(), config!(offsets.task_start_boottime)),
            thread_start: self.start(),
            pid,
            tid: match config!(pid_namespace) {
                0 => self.global_tid(),
                _ => number_in_our_namespace(self.0),
            },
            inner_tid: read(numbers, config!(offsets.pid_numbers) + level * UPID_SIZE),
            image: read(self.0, config!(offsets.task_exec_id)),
            comm: self.comm(),
        }
    }
}

/// A thread's user registers, as they were when it entered the kernel.
#[derive(Clone, Copy)]
pub struct Registers(pub u64);

impl Registers {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helpers take the current task, as they require.
        Self(unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) } as u64)
    }

    /// `index` must be a constant.
    #[inline(always)]
    pub fn get(self, index: usize) -> u64 {
        load(self.0, 8 * index as u32)
    }

    /// The number of the system call that the thread is in. It is negative if the thread is in none.
    #[inline(always)]
    pub fn system_call(self) -> SystemCall {
        load(self.0, 8 * REGISTER_CALL as u32)
    }

    #[inline(always)]
    pub fn get_any(self, index: usize) -> u64 {
        read(self.0, 8 * index as u32)
    }
}

/// `bpf_get_ns_current_pid_tgid` would not do: it misses tasks in namespaces below ours.
#[inline(never)]
fn number_in_our_namespace(task: u64) -> u32 {
    let numbers: u64 = read(task, config!(offsets.task_thread_pid));
    let deepest: u32 = read(numbers, config!(offsets.pid_level));
    for level in 1..=MAX_LEVEL {
        if level > deepest {
            break;
        }
        let upid = config!(offsets.pid_numbers) + level * UPID_SIZE;
        let namespace: u64 = read(numbers, upid + UPID_NAMESPACE);
        if read::<u32>(namespace, config!(offsets.namespace_inum)) == config!(pid_namespace) {
            return read(numbers, upid);
        }
    }
    0
}

/// The target filter: the current task and its pid, if it is to be profiled.
#[inline(always)]
pub fn current_target() -> Option<(Task, u32)> {
    let task = Task::current();
    let pid = task.pid()?;
    let wanted = match config!(scope) {
        scope::NAMESPACE => true,
        scope::CGROUP => in_target_cgroup(),
        _ => interest(pid)?.flags & Interest::SAMPLE != 0,
    };
    wanted.then_some((task, pid))
}

/// The target's depth is not known in advance, since a cgroup namespace hides the levels above it.
#[inline(never)]
fn in_target_cgroup() -> bool {
    for level in 0..MAX_CGROUP_LEVEL {
        // SAFETY: the helper takes a plain number.
        match unsafe { bpf_get_current_ancestor_cgroup_id(level) } {
            0 => return false,
            id if id == config!(cgroup_id) => return true,
            _ => {}
        }
    }
    false
}
