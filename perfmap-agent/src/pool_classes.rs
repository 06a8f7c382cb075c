//! Tracks which of the pool's classes have which hooks in them, and which must be replaced to change that.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;

use crate::classfile::Class;
use crate::{exact_sites, lock, origin_sites, sites};

/// What the hooks are in for: all of them, or those in one class.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Purpose {
    pub counts: bool,
    /// The task log of `--exact`.
    pub logs: bool,
    pub origins: bool,
}

fn classes() -> impl Iterator<Item = &'static str> {
    exact_sites::CLASSES
        .into_iter()
        .chain(origin_sites::classes().filter(|name| !exact_sites::CLASSES.contains(name)))
}

pub struct PoolClasses {
    java_version: u32,
    pub purpose: Mutex<Purpose>,
    /// Each class's present form. This is right for as long as the JVM shows the agent every class that it loads or
    /// replaces.
    forms: Mutex<HashMap<&'static str, Purpose>>,
    /// Why the last class offered for patching was left as it was.
    pub refusal: Mutex<Option<anyhow::Error>>,
}

impl PoolClasses {
    pub fn new(java_version: u32) -> Self {
        Self { java_version, purpose: Mutex::default(), forms: Mutex::default(), refusal: Mutex::default() }
    }

    fn wanted(&self, name: &str) -> Purpose {
        let purpose = *lock(&self.purpose);
        Purpose {
            counts: purpose.counts && sites::classes(self.java_version).contains(&name),
            logs: purpose.logs && exact_sites::CLASSES.contains(&name),
            origins: purpose.origins && origin_sites::classes().any(|it| it == name),
        }
    }

    /// The patched form of a class of the boot loader, if it has one.
    pub fn patch(&self, name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        let name = classes().find(|known| *known == name)?;
        let form = self.wanted(name);
        lock(&self.forms).remove(name);
        if form == Purpose::default() {
            return None;
        }
        let patched =
            self.try_patch(name, bytes, form).map_err(|error| *lock(&self.refusal) = Some(error)).ok()?;
        lock(&self.forms).insert(name, form);
        Some(patched)
    }

    fn try_patch(&self, name: &str, bytes: &[u8], form: Purpose) -> Result<Vec<u8>> {
        let mut class = Class::parse(bytes)?;
        if form.counts {
            sites::patch(name, &mut class, self.java_version)?;
        }
        if form.logs {
            exact_sites::patch(name, &mut class)?;
        }
        if form.origins {
            origin_sites::patch(name, &mut class)?;
        }
        class.to_bytes()
    }

    /// The classes that do not have the hooks that the purpose calls for, and may be replaced.
    pub fn outdated(&self) -> Vec<&'static str> {
        let is_outdated =
            |name: &&str| lock(&self.forms).get(name).copied().unwrap_or_default() != self.wanted(name);
        let may_replace = |name: &&str| *name != sites::POOL || self.replaces_pool();
        classes().filter(is_outdated).filter(may_replace).collect()
    }

    /// Where workers steal inside `runWorker`, `ForkJoinPool` itself gets hooks only as it is loaded.
    pub fn replaces_pool(&self) -> bool {
        sites::classes(self.java_version).contains(&sites::POOL)
    }

    pub fn has_hooks(&self) -> bool {
        !lock(&self.forms).is_empty()
    }
}
