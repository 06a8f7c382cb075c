//! Decides where to probe one build of HotSpot: at its USDT probes if it has them, and else at its symbols.

use std::ops::Range;

use fjbpf_common::kernel::{Argument, KernelEvent};
use fjbpf_hotspot::{HotSpot, Usage, Variables};
use fjbpf_model::event::{ActivityKind, Probes};
use rustc_hash::FxHashMap;

use crate::arch::function_argument;
use crate::kernel::{Action, ProbeSite, Usdt};
use crate::process::ElfFile;

/// What a probe's firing means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Begin(ActivityKind, Name),
    End(ActivityKind),
    /// The values are whether the collection is counted, its cause, its collector, and the bytes left in use.
    Collected,
}

/// How a probe's values lead to a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    None,
    /// An address and a length, and for a method another pair.
    Text,
    Symbol,
    Method,
    /// An operation's virtual table, whose symbol names its class.
    Table,
}

use ActivityKind::{ClassInit, Compilation, Operation, Safepoint};

/// In the order of their kernel events' kinds.
const SIGNALS: [Signal; 12] = [
    Signal::Begin(Safepoint, Name::None),
    Signal::Begin(Operation, Name::Text),
    Signal::Begin(Operation, Name::Table),
    Signal::Begin(Compilation, Name::Text),
    Signal::Begin(Compilation, Name::Method),
    Signal::Begin(ClassInit, Name::Text),
    Signal::Begin(ClassInit, Name::Symbol),
    Signal::End(Safepoint),
    Signal::End(Operation),
    Signal::End(Compilation),
    Signal::End(ClassInit),
    Signal::Collected,
];

/// These two are where other builds have the USDT probes.
const SAFEPOINT_BEGIN: &str = "_ZN14RuntimeService22record_safepoint_beginE";
const SAFEPOINT_END: &str = "_ZN14RuntimeService20record_safepoint_endE";
const EVALUATE: &str = "_ZN12VM_Operation8evaluateEv";
const COMPILE: &str = "_ZN13CompileBroker25invoke_compiler_on_methodEP11CompileTask";
const INITIALISE: &str = "_ZN13InstanceKlass22call_class_initializerEP";
/// No USDT probe fires for every collection that the MXBeans count.
const GC_END: &str = "_ZN15GCMemoryManager6gc_endEbbbb";
const PARK: &str = "Unsafe_Park";
const THROW: &str = "JVM_FillInStackTrace";
const CAUSE_NAME: &str = "_ZN7GCCause9to_stringE";
const SYMBOLS: [&str; 9] =
    [CAUSE_NAME, SAFEPOINT_BEGIN, SAFEPOINT_END, EVALUATE, COMPILE, INITIALISE, GC_END, PARK, THROW];
/// JDK 8 has a class for each collector, where later ones have a field with its name.
const COLLECTORS: [(&str, &str); 8] = [
    ("_ZTV17CopyMemoryManager", "Copy"),
    ("_ZTV16MSCMemoryManager", "MarkSweepCompact"),
    ("_ZTV19ParNewMemoryManager", "ParNew"),
    ("_ZTV16CMSMemoryManager", "ConcurrentMarkSweep"),
    ("_ZTV23PSScavengeMemoryManager", "PS Scavenge"),
    ("_ZTV24PSMarkSweepMemoryManager", "PS MarkSweep"),
    ("_ZTV23G1YoungGenMemoryManager", "G1 Young Generation"),
    ("_ZTV21G1OldGenMemoryManager", "G1 Old Generation"),
];
const MAX_EXITS: usize = 32;
/// An object points past the first two words of its virtual table.
const TABLE_HEAD: u64 = 16;

impl Signal {
    pub fn of(probe_number: u32) -> Option<Self> {
        SIGNALS.get(probe_number as usize).copied()
    }

    fn action(self) -> Action {
        let place = SIGNALS.iter().position(|known| *known == self).expect("all signals are listed");
        let kind = KernelEvent::FIRST_PROBE + place as u32;
        if self == Self::Collected { Action::NotifyWithHeap(kind) } else { Action::Notify(kind) }
    }
}

pub struct VmSites {
    pub probes: Probes,
    pub sites: Vec<ProbeSite>,
    /// The sites of the park probe are kept apart, because they come off if threads park too often.
    pub parks: Vec<ProbeSite>,
    /// So are those for exceptions.
    pub throws: Vec<ProbeSite>,
    /// VM operations, by their virtual tables' addresses as linked.
    pub operations: FxHashMap<u64, String>,
    /// The same for collectors, where the JDK has a class for each.
    pub collectors: FxHashMap<u64, &'static str>,
    /// The function that names a collection's cause, and its address as linked.
    pub cause_name: Option<(Vec<u8>, u64)>,
    /// As linked.
    pub variables: Variables,
}

struct Finder<'a> {
    library: &'a ElfFile,
    usdt: Usdt,
    symbols: Vec<(String, Range<u64>)>,
}

type Found = Option<Vec<ProbeSite>>;

impl VmSites {
    pub fn find(library: &ElfFile, jvm: &HotSpot) -> Self {
        let wanted = |name: &[u8]| {
            let mut known = SYMBOLS.into_iter().chain(Usage::SYMBOLS).chain(COLLECTORS.map(|it| it.0));
            operation(name).is_some() || known.any(|it| name.starts_with(it.as_bytes()))
        };
        let it = Finder { library, usdt: Usdt::of(library), symbols: library.symbols(wanted) };
        let (class_name, compiled_method) = jvm.probed_fields();
        let field = |offset: u64| {
            Some(Argument { offset: offset.try_into().ok()?, in_memory: 1, ..function_argument(0)? })
        };

        let (begin, ends) = (Signal::Begin(Safepoint, Name::None), ["hs_private:safepoint__end"]);
        let safepoints = it.usdt(begin, "hs_private:safepoint__begin", &[], &ends);
        let ends = ["hotspot:vmops__end"];
        let operations =
            it.usdt(Signal::Begin(Operation, Name::Text), "hotspot:vmops__begin", &[0, 1], &ends);
        let usdt = safepoints.is_some() && operations.is_some();
        let safepoints = safepoints.or_else(|| {
            let end = it.entry(SAFEPOINT_END, Signal::End(Safepoint).action(), None);
            both(it.entry(SAFEPOINT_BEGIN, begin.action(), None), end)
        });
        let operations = operations.or_else(|| it.around(EVALUATE, Operation, Name::Table, field(0)?));
        let compilations = it
            .usdt(
                Signal::Begin(Compilation, Name::Text),
                "hotspot:method__compile__begin",
                &[2, 3, 4, 5],
                &["hotspot:method__compile__end"],
            )
            .or_else(|| it.around(COMPILE, Compilation, Name::Method, field(compiled_method?)?));
        let ends = ["hotspot:class__initialization__end", "hotspot:class__initialization__error"];
        let class_inits = it
            .usdt(
                Signal::Begin(ClassInit, Name::Text),
                "hotspot:class__initialization__clinit",
                &[0, 1],
                &ends,
            )
            .or_else(|| it.around(INITIALISE, ClassInit, Name::Symbol, field(class_name)?));
        let part = |(index, size)| Some(Argument { size, ..function_argument(index)? });
        let collections = it.entry(
            GC_END,
            Signal::Collected.action(),
            [(4, 1), (5, 4), (0, 8)].into_iter().filter_map(part),
        );
        let parks = it
            .usdt
            .sites("hotspot:thread__park__begin", Action::CountPark, &[])
            .or_else(|| it.entry(PARK, Action::CountPark, None));

        let throws = it.entry(THROW, Action::CountThrow, None);

        let safepoints = both(safepoints, operations);
        let probes = Probes {
            usdt,
            safepoints: safepoints.is_some(),
            collections: collections.is_some(),
            compilations: compilations.is_some(),
            class_inits: class_inits.is_some(),
            parks: parks.is_some(),
        };
        let tables = it.symbols.iter().filter_map(|(name, place)| {
            let name = str::from_utf8(operation(name.as_bytes())?).ok()?;
            Some((place.start.wrapping_add(TABLE_HEAD), name.to_owned()))
        });
        Self {
            probes,
            // A launched JVM initialises classes first.
            sites: [class_inits, safepoints, collections, compilations]
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
            parks: parks.unwrap_or_default(),
            throws: throws.unwrap_or_default(),
            operations: tables.collect(),
            collectors: (COLLECTORS.into_iter())
                .filter_map(|(table, name)| Some((it.function(table)?.start.wrapping_add(TABLE_HEAD), name)))
                .collect(),
            cause_name: it.function(CAUSE_NAME).and_then(|place| Some((library.code(place)?, place.start))),
            variables: (Usage::SYMBOLS.into_iter())
                .filter_map(|name| Some((name.into(), it.function(name)?.start)))
                .collect(),
        }
    }
}

/// From `_ZTV16VM_G1CollectFull` to `G1CollectFull`.
fn operation(symbol: &[u8]) -> Option<&[u8]> {
    let rest = symbol.strip_prefix(b"_ZTV")?;
    rest[rest.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count()..].strip_prefix(b"VM_")
}

fn both(first: Found, second: Found) -> Found {
    Some([first?, second?].concat())
}

impl Finder<'_> {
    fn usdt(&self, begin: Signal, probe: &str, arguments: &[usize], ends: &[&str]) -> Found {
        let Signal::Begin(kind, _) = begin else { return None };
        let sites = |name: &str, signal: Signal, arguments| self.usdt.sites(name, signal.action(), arguments);
        ends.iter().fold(sites(probe, begin, arguments), |found, end| {
            both(found, sites(end, Signal::End(kind), &[]))
        })
    }

    /// Not the compiler's copies and fragments, whose names have a dot and whose arguments may differ.
    fn function(&self, name: &str) -> Option<&Range<u64>> {
        self.symbols
            .iter()
            .find(|(symbol, _)| symbol.starts_with(name) && !symbol.contains('.'))
            .map(|it| &it.1)
    }

    fn entry(&self, name: &str, action: Action, arguments: impl IntoIterator<Item = Argument>) -> Found {
        Some(vec![ProbeSite {
            address: self.function(name)?.start,
            action,
            arguments: arguments.into_iter().collect(),
        }])
    }

    fn around(&self, function: &str, kind: ActivityKind, name: Name, argument: Argument) -> Found {
        let place = self.function(function)?;
        let exits = fjbpf_unwind::exits(&self.library.code(place)?, place.start)
            .filter(|exits| (1..=MAX_EXITS).contains(&exits.len()))?;
        let exit = |address| ProbeSite { address, action: Signal::End(kind).action(), arguments: Vec::new() };
        both(
            self.entry(function, Signal::Begin(kind, name).action(), Some(argument)),
            Some(exits.into_iter().map(exit).collect()),
        )
    }
}
