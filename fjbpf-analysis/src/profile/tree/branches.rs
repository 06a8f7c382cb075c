//! Reads the tree as paths of methods: from the roots, from the leaves, or from one method.

use fjbpf_model::event::FrameKind;

use super::{ROOT, Tree};
use crate::profile::stacks::{MethodId, POOL};
use crate::profile::summary::Call;

pub struct Walk<'a> {
    /// Start at this method, wherever it is called.
    pub from: Option<&'a str>,
    /// Go from callees to their callers.
    pub inverted: bool,
    /// Start at the end of this path.
    pub zoom: &'a [String],
    /// Leave out the branches below this share of the start.
    pub least: f64,
    pub depth: usize,
    /// Keep a method apart for each way that it was running.
    pub by_tier: bool,
    /// Order branches by name, so that they stay in place, and not by weight.
    pub by_name: bool,
}

impl Default for Walk<'_> {
    fn default() -> Self {
        Self {
            from: None,
            inverted: false,
            zoom: &[],
            least: 0.0,
            depth: usize::MAX,
            by_tier: false,
            by_name: false,
        }
    }
}

/// A node, and how much of it is on the path that is being followed.
type Share = (u32, u64);

struct Branch {
    call: Call,
    shares: Vec<Share>,
}

fn sum(amounts: impl Iterator<Item = u64>) -> u64 {
    amounts.fold(0, u64::saturating_add)
}

/// `kinds` has a bit for each [`FrameKind`].
fn several_tiers(kinds: u16) -> Option<&'static str> {
    match [FrameKind::Compiled, FrameKind::Inlined, FrameKind::Interpreted]
        .map(|it| kinds & 1 << it as u8 != 0)
    {
        [true, true, true] => Some("comp+inl+interp"),
        [true, true, false] => Some("comp+inl"),
        [true, false, true] => Some("comp+interp"),
        [false, true, true] => Some("inl+interp"),
        _ => None,
    }
}

impl Tree<'_> {
    /// Depth first.
    pub fn branches(&self, walk: &Walk) -> Vec<Call> {
        let mut shares = self.starts(walk);
        for (step, name) in walk.zoom.iter().enumerate() {
            if step > 0 {
                shares = self.onwards(&shares, walk.inverted);
            }
            let method = self.stacks.method_named(name);
            shares.retain(|(place, _)| Some(self.node(*place).method) == method);
        }
        let least = (sum(shares.iter().map(|it| it.1)) as f64 * walk.least) as u64;
        let (mut calls, mut ahead) = (Vec::new(), self.group(shares, 0, least, walk));
        while let Some(Branch { call, shares }) = ahead.pop() {
            if call.depth + 1 < walk.depth {
                ahead.extend(self.group(self.onwards(&shares, walk.inverted), call.depth + 1, least, walk));
            }
            calls.push(call);
        }
        calls
    }

    /// A method's callers and its callees. A stack counts at the method's innermost call, so once on each side.
    pub fn neighbours(&self, name: &str) -> [Vec<Call>; 2] {
        let Some(method) = self.stacks.method_named(name) else { return Default::default() };
        let sums = self.sums(|node| node.method != method);
        let calls = self.calls_of(method, &sums);
        let callees = calls.iter().flat_map(|(place, _)| self.callees(*place));
        let callees = callees
            .filter(|place| self.node(*place).method != method)
            .map(|place| (place, sums[place as usize]));
        [(self.onwards(&calls, true), true), (callees.collect(), false)].map(|(shares, inverted)| {
            let branches = self.group(shares, 1, 0, &Walk { inverted, ..Walk::default() });
            branches.into_iter().rev().map(|branch| Call { depth: 0, ..branch.call }).collect()
        })
    }

    fn calls_of(&self, method: MethodId, sums: &[u64]) -> Vec<Share> {
        self.places()
            .filter(|place| self.node(*place).method == method)
            .map(|place| (place, sums[place as usize]))
            .collect()
    }

    fn starts(&self, walk: &Walk) -> Vec<Share> {
        match (walk.from.map(|name| self.stacks.method_named(name)), walk.inverted) {
            (None, false) => self.onwards(&[(ROOT, 0)], false),
            (None, true) => {
                self.places().map(|place| (place, self.node(place).own)).filter(|it| it.1 > 0).collect()
            }
            (Some(None), _) => Vec::new(),
            (Some(Some(method)), true) => self.calls_of(method, &self.sums(|node| node.method != method)),
            (Some(Some(method)), false) => {
                let (mut is_within, mut outermost) = (vec![false; self.nodes.len()], Vec::new());
                for place in self.places() {
                    let node = self.node(place);
                    let is_below = is_within[node.caller as usize];
                    is_within[place as usize] = is_below || node.method == method;
                    outermost.extend((node.method == method && !is_below).then_some((place, node.total)));
                }
                outermost
            }
        }
    }

    fn onwards(&self, shares: &[Share], inverted: bool) -> Vec<Share> {
        let shares = shares.iter();
        if inverted {
            shares
                .map(|(place, amount)| (self.node(*place).caller, *amount))
                .filter(|it| it.0 != ROOT)
                .collect()
        } else {
            shares
                .flat_map(|(place, _)| self.callees(*place))
                .map(|place| (place, self.node(place).total))
                .collect()
        }
    }

    /// The first comes last.
    fn group(&self, shares: Vec<Share>, depth: usize, least: u64, walk: &Walk) -> Vec<Branch> {
        let kind = |place: u32| self.stacks.frame(self.node(place).frame).kind;
        let key = |place: u32| (self.node(place).method, walk.by_tier.then(|| kind(place) as u8));
        let mut keyed: Vec<_> = shares.into_iter().map(|share| (key(share.0), share)).collect();
        keyed.sort_unstable_by_key(|(key, _)| *key);
        let branch = |same: &[((MethodId, Option<u8>), Share)]| {
            let shares = || same.iter().map(|(_, share)| *share);
            let total = Some(sum(shares().map(|it| it.1))).filter(|total| *total >= least.max(1))?;
            let own = match walk.inverted {
                true if depth > 0 || walk.zoom.len() > 1 => 0,
                _ => sum(shares().map(|(place, _)| self.node(place).own)),
            };
            let (heaviest, _) = shares().max_by_key(|(place, amount)| (*amount, *place))?;
            let name = self.stacks.name(self.node(heaviest).method).to_owned();
            let kinds = shares()
                .fold(0, |all, (place, _)| all | 1 << kind(place) as u8 | self.node(place).folded_kinds);
            let tier = kind(heaviest).name();
            let call = Call {
                depth,
                name,
                tier,
                tiers: several_tiers(kinds).unwrap_or(tier),
                is_recursive: self.node(heaviest).method != POOL
                    && shares().any(|(place, _)| self.node(place).folded_kinds != 0),
                cost: self.measure.cost(own, total),
            };
            Some(Branch { call, shares: shares().collect() })
        };
        let mut branches: Vec<_> = keyed.chunk_by(|a, b| a.0 == b.0).filter_map(branch).collect();
        let weight = |it: &Branch| if walk.by_name { 0 } else { it.call.cost.amounts()[1] };
        branches.sort_by(|a, b| (weight(a), &b.call.name).cmp(&(weight(b), &a.call.name)));
        branches
    }
}
