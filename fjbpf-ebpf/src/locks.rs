//! Reads who owns each of a JVM's watched locks, at the moment of a sample.

use fjbpf_common::kernel::{CarrierKey, Identity, LockOwners, LockWatches, MAX_WATCHED_LOCKS};

use crate::heap::{follow_reference, read};
use crate::maps::{CARRIERS, LOCK_WATCHES};

#[inline(always)]
fn watches(pid: u32) -> Option<&'static LockWatches> {
    // SAFETY: a map value stays readable until the program ends.
    LOCK_WATCHES.get_ptr(pid).map(|watches| unsafe { &*watches })
}

#[inline(always)]
pub fn read_owners(who: &Identity, owners: &mut LockOwners) {
    owners.generation = generation(who.pid);
    if owners.generation == 0 {
        return;
    }
    owners.running_id = running_id(who.pid, who.inner_tid);
    for (index, word) in (0..).zip(&mut owners.words) {
        *word = lock_owner(who.pid, index, owners.generation);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn generation(pid: u32) -> u64 {
    watches(pid).map_or(0, |watches| watches.generation)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn running_id(pid: u32, inner_tid: u32) -> u64 {
    let Some(offset @ 1..) = watches(pid).map(|watches| watches.offsets.running_id) else { return 0 };
    // SAFETY: a map value stays readable until the program ends.
    CARRIERS.get_ptr(CarrierKey { pid, inner_tid }).map_or(0, |thread| read(unsafe { *thread }, offset))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn lock_owner(pid: u32, index: u64, generation: u64) -> u64 {
    let Some(watches) = watches(pid).filter(|it| it.generation == generation) else { return 0 };
    let lock = &watches.locks[index as usize % MAX_WATCHED_LOCKS];
    // A read that fails is slow.
    let end = |address| if address == 0 { 0 } else { read::<u32>(address, 0) };
    let has_changed = |[address, value]: [u64; 2]| read::<u64>(address, 0) != value;
    if lock.owner == 0
        || end(lock.queue[0]) == end(lock.queue[1])
        || has_changed(lock.guards[0])
        || has_changed(lock.guards[1])
    {
        return 0;
    } else if lock.is_reference == 0 {
        return read(lock.owner, 0);
    }
    let id = |thread| if thread == 0 { 0 } else { u64::from(read::<u32>(thread, watches.offsets.id)) };
    let thread = follow_reference(pid, lock.owner);
    let has_carriers = thread != 0 && watches.offsets.carrier != 0;
    // Past the end of a platform thread this finds anything, which fjbpf then has no use for.
    let carrier =
        if has_carriers { follow_reference(pid, thread + u64::from(watches.offsets.carrier)) } else { 0 };
    id(thread) | id(carrier) << 32
}
