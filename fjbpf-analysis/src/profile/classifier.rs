//! Works out whose work a stack is and why it sleeps, once for each distinct stack.

use std::borrow::Cow;

use fjbpf_common::frameworks::{FIRST_JDK_WITH_UNPINNED_MONITORS, Meaning};
use fjbpf_model::event::StackId;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::attribution::{self, Attribution, Owner, Slot};
use super::catalog::{Catalog, Situation, TaskIndex};
use super::sleeps::{self, Cause, Pin, Site, Wait, Why};

#[derive(Default)]
pub struct Classifier {
    owners: FxHashMap<(Situation, bool), Attribution<TaskIndex>>,
    sleeps: FxHashMap<Situation, Sleep>,
    sites: IndexSet<Site, FxBuildHasher>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteIndex(u32);

/// What a sleeping thread's stack tells.
#[derive(Clone)]
pub struct Sleep {
    pub why: Why,
    pub task: Option<TaskIndex>,
    /// Without the JVM's and the C library's frames on top, where they add nothing.
    pub shown: StackId,
    pub in_users_code: bool,
    /// All that its frames mean.
    pub frames: Meaning,
    /// The thread sleeps somewhere in the JVM, whose library has no symbols to tell where.
    pub is_unnamed: bool,
    pub site: Option<SiteIndex>,
    /// If a virtual thread keeps its carrier: the reason, and the frame to blame.
    pub pin: Option<(Pin, Option<String>)>,
}

impl Sleep {
    pub fn wait(&self) -> Option<Wait> {
        self.why.wait()
    }
}

impl Classifier {
    /// With `through_pool`, what the pool's code does for a task is that task's.
    ///
    /// A task type that only stacks name is added to the catalog.
    pub fn attribute(
        &mut self,
        catalog: &mut Catalog,
        situation: Situation,
        through_pool: bool,
    ) -> Attribution<TaskIndex> {
        if !catalog.stacks().node(situation.stack).may_be_tasks && situation.slots[0].is_none() {
            return Owner::Neither.into();
        }
        *self.owners.entry((situation, through_pool)).or_insert_with(|| {
            let slot = |task| Slot { name: catalog.task_name(task), body: catalog.body(task) };
            let [executing, unforked] = situation.slots.map(|task| task.map(slot));
            let frames = catalog.stacks().leaf_to_root(situation.stack);
            let Attribution { owner, is_direct, is_guess, is_executors } =
                attribution::attribute(frames, executing, unforked, through_pool);
            let owner = owner.map(Cow::into_owned).map(|name| catalog.task_named(situation.process, name));
            Attribution { owner, is_direct, is_guess, is_executors }
        })
    }

    pub fn sleep(&mut self, catalog: &mut Catalog, situation: Situation) -> Sleep {
        if let Some(known) = self.sleeps.get(&situation) {
            return known.clone();
        }
        let Attribution { owner, is_executors, .. } = self.attribute(catalog, situation, true);
        let frames = catalog.stacks().leaf_to_root(situation.stack);
        let why = sleeps::why(frames.clone(), owner.task().is_some() && !is_executors);
        let wait = why.wait();
        let task = owner.task().filter(|_| !wait.is_some_and(|wait| wait.idle));
        // An unmounted thread's stack lacks the pool's frames that show a mounted one to be a task.
        let is_unmounted_task = task.is_none() && wait.is_some_and(|wait| wait.is_virtual && !wait.idle);
        let own_code = is_unmounted_task
            .then(|| attribution::code_of_virtual_thread(frames).map(String::from))
            .flatten();
        let task = task.or_else(|| Some(catalog.task_named(situation.process, own_code?)));
        let stacks = catalog.stacks();
        let frames = stacks.leaf_to_root(situation.stack);
        let java_leaf = stacks.java_part(situation.stack);
        let shown = java_leaf
            .filter(|_| wait.is_none_or(|wait| wait.cause != Cause::Other && !wait.page_fault))
            .unwrap_or(situation.stack);
        let mut native = frames.clone().take_while(|frame| !frame.kind.is_java());
        let is_unnamed = wait.is_some_and(|wait| wait.cause == Cause::Other && !wait.page_fault)
            && native.any(|frame| frame.is(Meaning::VM_UNNAMED));
        let version = catalog.process(situation.process).jdk_feature_version();
        let monitors_pin = version.is_some_and(|version| version < FIRST_JDK_WITH_UNPINNED_MONITORS);
        let place = stacks.place(shown);
        let pin = wait.and_then(|wait| sleeps::pin(frames.clone(), wait, monitors_pin));
        let pin = pin.map(|(reason, frame)| (reason, frame.map(|frame| frame.with_line()).or(place.clone())));
        let in_users_code = place.is_some();
        let site = wait.map(|wait| SiteIndex(self.sites.insert_full(Site { place, wait }).0 as u32));
        let frames = frames.map(|frame| frame.meaning()).collect();
        let sleep = Sleep { why, task, shown, in_users_code, frames, is_unnamed, site, pin };
        self.sleeps.insert(situation, sleep.clone());
        sleep
    }

    pub fn site(&self, index: SiteIndex) -> &Site {
        &self.sites[index.0 as usize]
    }
}
