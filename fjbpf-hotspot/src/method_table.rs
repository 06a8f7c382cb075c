//! Defines the table in which a JVM's methods are kept, so that a frame can be a small `Copy` id.
//!
//! Entries are only ever added, and other threads may read the table meanwhile. Classes come and go, so a
//! [`HotSpot`](crate::HotSpot) starts a new table now and then. Whoever keeps ids keeps their table too.

use std::ops::Index;
use std::sync::Arc;

use fjbpf_model::units::unique_id;

use crate::Method;

/// A method's place in its [`MethodTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MethodId(u32);

/// The place of a stub's name in its [`MethodTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StubId(u32);

pub struct MethodTable {
    /// No other table in this run has it.
    pub id: u64,
    methods: boxcar::Vec<Method>,
    stub_names: boxcar::Vec<Arc<str>>,
}

impl Default for MethodTable {
    fn default() -> Self {
        Self { id: unique_id(), methods: boxcar::Vec::new(), stub_names: boxcar::Vec::new() }
    }
}

impl MethodTable {
    pub(crate) fn add_method(&self, method: Method) -> MethodId {
        MethodId(self.methods.push(method) as u32)
    }

    pub(crate) fn add_stub(&self, name: Arc<str>) -> StubId {
        StubId(self.stub_names.push(name) as u32)
    }

    pub(crate) fn len(&self) -> usize {
        self.methods.count() + self.stub_names.count()
    }
}

impl Index<MethodId> for MethodTable {
    type Output = Method;

    fn index(&self, id: MethodId) -> &Method {
        &self.methods[id.0 as usize]
    }
}

impl Index<StubId> for MethodTable {
    type Output = str;

    fn index(&self, id: StubId) -> &str {
        &self.stub_names[id.0 as usize]
    }
}
