//! Holds a stack as the unwinder found it, with the tables that resolve its ids.

use std::ops::Index;
use std::sync::Arc;

use fjbpf_common::frameworks::Meaning;
use fjbpf_hotspot::{Method, MethodTable};
use fjbpf_unwind::{Gap, ModuleId, RawFrame};

use super::PerfMapSource;
use crate::process::ElfFile;

/// A process's programs and libraries, by their ids. A copy is cheap, and keeps the files open.
#[derive(Clone, Default)]
pub struct Modules(Arc<Vec<Option<Arc<ElfFile>>>>);

impl Modules {
    pub fn add(&mut self, file: Arc<ElfFile>) -> ModuleId {
        let files = Arc::make_mut(&mut self.0);
        let place = files.iter().position(Option::is_none).unwrap_or_else(|| {
            files.push(None);
            files.len() - 1
        });
        files[place] = Some(file);
        ModuleId(place as u32)
    }

    /// Whether the two are copies of one list, so that their ids mean the same.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn remove(&mut self, module: ModuleId) {
        Arc::make_mut(&mut self.0)[module.0 as usize] = None;
    }
}

impl Index<ModuleId> for Modules {
    type Output = Arc<ElfFile>;

    fn index(&self, module: ModuleId) -> &Arc<ElfFile> {
        self.0[module.0 as usize].as_ref().expect("a module is removed only between walks")
    }
}

/// The frames of a thread's own stack, without the kernel's.
#[derive(Default)]
pub struct UserStack {
    /// Leaf first.
    pub frames: Vec<RawFrame>,
    /// So many of the last are as in the thread's sample before, and are neither gaps nor generated code.
    pub repeated: usize,
    pub modules: Modules,
    /// Every stack that has Java frames or stubs has this.
    pub methods: Option<Arc<MethodTable>>,
    pub perf_map: Option<Arc<PerfMapSource>>,
}

impl UserStack {
    pub fn of_gap(gap: Gap) -> Self {
        Self { frames: vec![RawFrame::Gap(gap)], ..Self::default() }
    }

    pub fn methods(&self) -> &MethodTable {
        self.methods.as_ref().expect("the frames of a JVM come with its table")
    }

    /// `None` unless the frame is a Java method's.
    pub fn meaning(&self, frame: RawFrame) -> Option<Meaning> {
        if let RawFrame::Java { method, .. } = frame { Some(self.methods()[method].meaning) } else { None }
    }

    pub fn innermost_method(&self) -> Option<&Method> {
        self.frames.iter().find_map(|frame| {
            if let RawFrame::Java { method, .. } = frame { Some(&self.methods()[*method]) } else { None }
        })
    }

    /// What each Java frame means, leaf first.
    pub fn meanings(&self) -> impl DoubleEndedIterator<Item = Meaning> + Clone {
        self.frames.iter().filter_map(|frame| self.meaning(*frame))
    }

    pub fn has(&self, meaning: Meaning) -> bool {
        self.meanings().any(|it| it.contains(meaning))
    }

    pub fn has_users_code(&self) -> bool {
        self.meanings().any(|it| !it.contains(Meaning::JDK))
    }

    /// Whether it is worth taking again: it has lost names by being read late, or it keeps an earlier table alive.
    pub fn is_outdated(&self, present: &MethodTable) -> bool {
        self.methods.as_ref().is_some_and(|methods| methods.id != present.id)
            || self.frames.contains(&RawFrame::Gap(Gap::Unloaded))
    }

    pub fn has_gap(&self) -> bool {
        self.fresh().iter().any(|frame| matches!(frame, RawFrame::Gap(_)))
    }

    /// The frames that are not [repeated](Self::repeated).
    pub fn fresh(&self) -> &[RawFrame] {
        &self.frames[..self.frames.len() - self.repeated]
    }
}
