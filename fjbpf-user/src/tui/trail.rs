//! Keeps the steps by which the user has drilled down. They are the breadcrumb, and the filters in force.

use fjbpf_analysis::profile::{Pattern, Term};
use fjbpf_model::units::Pid;
use fjbpf_report::report::table::{Call, LockName};

use super::feed::Threads;
use super::page::{Opened, Page};

#[derive(Default)]
pub struct Trail(Vec<Step>);

pub struct Step {
    /// Already safe to print.
    pub label: String,
    pub effect: Effect,
    /// Where going back leads, unless the step stayed on its page.
    pub origin: Option<Page>,
}

#[derive(Clone, PartialEq)]
pub enum Effect {
    Narrow(Vec<Term>),
    /// Only the latest step to a method applies. The method is shown folded or not as it was found,
    /// since folding can hide it.
    Method {
        name: String,
        folded: bool,
    },
    /// Only the latest step to a lock applies.
    Lock(LockName),
    /// Some threads of one process.
    Threads(Pid, Threads),
    /// One call's thread and time. Only the latest such step applies.
    Call(Call),
    /// The path of methods to a frame. It lasts while the user stays with that tree.
    Zoom(Vec<String>),
    /// The step only led to another page.
    None,
}

impl Trail {
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn push(&mut self, step: Step) {
        self.0.push(step);
    }

    /// Returns the page to go back to.
    pub fn truncate(&mut self, len: usize) -> Option<Page> {
        self.0.drain(len.min(self.0.len())..).find_map(|step| step.origin)
    }

    pub fn has(&self, effect: &Effect) -> bool {
        self.effects().any(|it| it == effect)
    }

    /// The latest first.
    fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.0.iter().rev().map(|step| &step.effect)
    }

    /// The method's name, and whether it was found folded.
    pub fn method(&self) -> Option<(&str, bool)> {
        self.effects().find_map(|it| {
            if let Effect::Method { name, folded } = it { Some((&**name, *folded)) } else { None }
        })
    }

    pub fn lock(&self) -> Option<&LockName> {
        self.effects().find_map(|it| if let Effect::Lock(name) = it { Some(name) } else { None })
    }

    pub fn opened(&self) -> Opened {
        Opened { method: self.method().is_some(), lock: self.lock().is_some() }
    }

    pub fn threads(&self) -> Option<Threads> {
        self.effects().find_map(|it| match it {
            Effect::Threads(_, threads) => Some(threads.clone()),
            Effect::Call(call) => call.tid.map(Threads::One),
            _ => None,
        })
    }

    pub fn call(&self) -> Option<&Call> {
        self.effects().find_map(|it| if let Effect::Call(call) = it { Some(call) } else { None })
    }

    pub fn terms(&self) -> Vec<Term> {
        let others = self.effects().map(|effect| match effect {
            Effect::Narrow(terms) => terms.clone(),
            // Another process may have a group of that name.
            Effect::Threads(pid, Threads::Set(_)) => vec![Term::Processes(vec![*pid])],
            // A stack does not say which virtual thread it is of.
            Effect::Call(Call { pid, tid: None, method, .. }) => {
                vec![Term::Processes(vec![*pid]), Term::With(vec![Pattern::Exact(method.clone())])]
            }
            _ => Vec::new(),
        });
        let method = self.method().map(|(name, _)| Term::With(vec![Pattern::Exact(name.into())]));
        others.flatten().chain(method).collect()
    }

    pub fn zoom(&self) -> &[String] {
        let mut since_method = self.effects().take_while(|it| !matches!(it, Effect::Method { .. }));
        since_method
            .find_map(|it| if let Effect::Zoom(path) = it { Some(&path[..]) } else { None })
            .unwrap_or_default()
    }

    /// Drops the zooms since the last step to a method. Earlier ones stay, for when the user goes back to them.
    pub fn drop_zooms(&mut self) {
        let first = self.0.iter().rposition(|step| matches!(step.effect, Effect::Method { .. })).unwrap_or(0);
        self.0.extract_if(first.., |step| matches!(step.effect, Effect::Zoom(_))).for_each(drop);
    }
}
