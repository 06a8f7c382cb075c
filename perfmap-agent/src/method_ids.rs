//! Numbers the methods that are counted or timed, and lists them for the profiler.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

use fjbpf_common::agent::{CountedMethod, Shared};

use crate::lock;

pub struct MethodIds {
    shared: &'static Shared,
    table: &'static [CountedMethod],
    used: &'static AtomicU32,
    /// Overloads share an id.
    ids: Mutex<HashMap<String, u16>>,
}

impl MethodIds {
    pub fn new(shared: &'static Shared, table: &'static [CountedMethod], used: &'static AtomicU32) -> Self {
        Self { shared, table, used, ids: Mutex::default() }
    }

    /// Lists the method for the present owner. `None` unless it `can_be_hooked`, and there is room for it.
    pub fn of(&self, name: &str, can_be_hooked: bool) -> Option<u16> {
        let mut ids = lock(&self.ids);
        let id = ids.get(name).map_or(ids.len(), |id| usize::from(*id));
        let has_name =
            |entry: &&CountedMethod| id < ids.len() || self.shared.names.set(&entry.name, name).is_ok();
        let Some(entry) = self.table.get(id).filter(has_name) else {
            self.shared.header.lost.fetch_add(1, Relaxed);
            return None;
        };
        entry.is_uncountable.fetch_or((!can_be_hooked).into(), Relaxed);
        entry.counted_for.store(self.shared.header.owner.load(Relaxed), Release);
        ids.insert(name.into(), id as u16);
        self.used.store(ids.len() as u32, Release);
        can_be_hooked.then_some(id as u16)
    }
}
