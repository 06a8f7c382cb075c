//! Makes the tables of where in the code the time and the memory went.

use fjbpf_analysis::profile::Measure;
use fjbpf_analysis::profile::summary::{Call, Method, Selection, Summary};
use fjbpf_model::units::Nanos;

use super::cycles_heading;
use super::memory::allocating_row;
use crate::report::table::{About, Cell, Row, Table};

/// Deeper calls are numbered rather than indented further.
const MAX_INDENT: usize = 24;
const RECURSIVE: &str = "[recursive]";

pub fn amount(measure: Measure, amount: u64) -> Cell {
    if measure.is_in_bytes() { Cell::Bytes(amount) } else { Cell::Time(Nanos(amount)) }
}

fn whole(summary: &Summary) -> Nanos {
    summary.methods.iter().map(|method| Nanos(method.cost.amounts()[0])).sum()
}

pub const NO_ALLOCATIONS: &str = "No allocation was sampled. That takes --alloc, and JDK 11 or later.";

/// Why a table is empty: the filters or the range, if there are any, or else `reason`.
pub fn blame(summary: &Summary, reason: &'static str) -> &'static str {
    match summary.selection {
        Selection::All => reason,
        Selection::Range => "There is none of this in the time range. Widen it.",
        Selection::Filtered => "Nothing here matches the filters. Filter less.",
    }
}

pub fn no_samples(summary: &Summary) -> &'static str {
    match summary.selection {
        Selection::All if summary.findings.iter().any(|all| !all.is_empty()) => {
            "No samples: the target has used no CPU. The findings tell why."
        }
        Selection::All => "No samples: the target has used no CPU. Give it some work.",
        Selection::Range => "No samples: the target used no CPU in this time range. Widen it.",
        Selection::Filtered => "No samples: none matches the filters. Filter less.",
    }
}

pub fn no_stacks(summary: &Summary, measure: Measure) -> &'static str {
    match measure {
        Measure::Cpu => no_samples(summary),
        Measure::OffCpu | Measure::Wall if summary.blocking.is_none() => {
            "Blocked time is not measured without eBPF. Run fjbpf with sudo."
        }
        Measure::OffCpu => blame(summary, "No thread has waited, other than for work to do."),
        Measure::Wall => blame(summary, "No thread has run or waited, other than for work to do."),
        Measure::Alloc if summary.allocations.is_none() => NO_ALLOCATIONS,
        Measure::Alloc => blame(summary, NO_ALLOCATIONS),
        Measure::Live if summary.follows_objects => {
            blame(summary, "No sampled object has outlived a collection. Record for longer.")
        }
        Measure::Live => "No object was followed. That takes --live, and JDK 11 or later.",
        Measure::NativeMemory if summary.native_memory.is_some() => {
            blame(summary, "No sampled block is unfreed.")
        }
        Measure::NativeMemory => "No native memory was sampled. That takes --native-memory.",
    }
}

/// Whether much of a method's own time may be that of a method inlined near it.
fn is_uncertain(method: &Method) -> bool {
    method.uncertain_ns.is_some_and(|uncertain| uncertain.0 > method.cost.amounts()[0] / 4)
}

pub fn hot_spots(summary: &Summary) -> Table {
    let (all, is_counted) = (whole(summary), summary.methods.iter().any(|method| method.calls.is_some()));
    let rows = summary.methods.iter().map(|method| {
        let [own, total] = method.cost.amounts();
        let own_amount =
            if is_uncertain(method) { Cell::Uncertain(Nanos(own)) } else { amount(summary.measure, own) };
        let cells = [Cell::share(Nanos(own), all), Cell::share(Nanos(total), all), own_amount];
        let last =
            method.self_cycles.map_or(amount(summary.measure, total), |cycles| Cell::Amount(cycles as f64));
        let calls = is_counted.then(|| Cell::or_missing(method.calls, Cell::Count));
        let name = method.line.map_or_else(|| method.name.clone(), |line| format!("{}:{line}", method.name));
        Row::new("", &name, cells.into_iter().chain(calls).chain([last]).collect())
            .about(About::Method(method.name.clone()))
    });
    let (title, [own, last]) = match summary.measure {
        Measure::Cpu => ("Hot spots", ["SELF TIME", cycles_heading(summary)]),
        Measure::OffCpu => ("Hot spots, off CPU", ["SELF TIME", "TOTAL TIME"]),
        Measure::Wall => ("Hot spots, wall clock", ["SELF TIME", "TOTAL TIME"]),
        Measure::Alloc => ("Hot spots, allocation", ["EST. SELF", "EST. TOTAL"]),
        Measure::Live => ("Hot spots, still alive", ["EST. SELF", "EST. TOTAL"]),
        Measure::NativeMemory => ("Hot spots, native memory", ["EST. SELF", "EST. TOTAL"]),
    };
    let columns: Vec<_> =
        ["SELF", "TOTAL", own].into_iter().chain(is_counted.then_some("CALLS")).chain([last]).collect();
    Table {
        if_empty: no_stacks(summary, summary.measure),
        notes: Vec::from_iter(summary.methods.iter().any(is_uncertain).then(|| {
            "~ may include time of methods inlined nearby. A JVM that fjbpf launches tells them apart.".into()
        })),
        ..Table::new(title, "METHOD", &columns, rows)
    }
}

pub fn calls(summary: &Summary) -> Table {
    let rows = summary.methods.iter().filter_map(|method| {
        let ([own, total], calls) = (method.cost.amounts(), method.calls?);
        // With no sample, all that is known of a call is that it is short. And calls are not counted by stack.
        let is_known = total > 0 && summary.selection != Selection::Filtered;
        let each = Cell::or_missing(total.checked_div(calls).filter(|_| is_known), |each| {
            amount(summary.measure, each)
        });
        Some(Row::new(
            "",
            &method.name,
            vec![Cell::Count(calls), amount(summary.measure, own), amount(summary.measure, total), each],
        ))
    });
    Table::new("Calls", "METHOD", &["CALLS", "SELF", "TOTAL", "EST. PER CALL"], rows)
        .sorted()
        .or_say(blame(summary, "No call was counted. That takes --count."))
}

pub fn allocated_classes(summary: &Summary) -> Table {
    let classes = summary.allocations.iter().flat_map(|all| &all.classes);
    let rows = classes
        .map(|it| Row::new("", &it.class, vec![Cell::Bytes(it.bytes), Cell::Amount(it.objects as f64)]));
    Table::new("Allocation by class", "CLASS", &["EST. BYTES", "EST. OBJECTS"], rows)
        .sorted()
        .or_say(no_stacks(summary, Measure::Alloc))
}

pub fn allocating_places(summary: &Summary) -> Table {
    let places = summary.allocations.iter().flat_map(|all| &all.places);
    let rows = places.map(|it| {
        allocating_row(it, Measure::Alloc, vec![Cell::Bytes(it.bytes), Cell::Amount(it.objects as f64)])
    });
    Table::new("Allocation by place", "CLASS AT PLACE (TASK)", &["EST. BYTES", "EST. OBJECTS"], rows)
        .sorted()
        .or_say(no_stacks(summary, Measure::Alloc))
}

/// Leaves out the native functions that only pass their time on, which are most of a JVM's own stacks.
pub fn abridge(calls: Vec<Call>) -> Vec<Call> {
    let is_native = |call: &Call| matches!(call.tier, "native" | "kernel");
    let passes_on = |index: usize| {
        let (call, heaviest) =
            (&calls[index], calls.get(index + 1).filter(|next| next.depth > calls[index].depth));
        is_native(call)
            && heaviest.is_some_and(|next| next.cost.amounts()[1] >= call.cost.amounts()[1] / 10 * 9)
    };
    let dropped: Vec<_> = (0..calls.len()).map(passes_on).collect();
    // For each of the callers: its tier, and the depth at which its callees are shown.
    let mut callers: Vec<(&str, usize)> = Vec::new();
    let shown = |(call, dropped): (Call, bool)| {
        callers.truncate(call.depth);
        let (tier, depth) = callers.last().copied().unwrap_or((call.tier, 0));
        let is_shown = !dropped || tier != call.tier;
        callers.push((call.tier, depth + usize::from(is_shown)));
        is_shown.then_some(Call { depth, ..call })
    };
    calls.into_iter().zip(dropped).filter_map(shown).collect()
}

/// The heaviest `limit` calls. A caller is never lighter than its callees, so they make a tree.
pub fn call_tree(calls: &[Call], summary: &Summary, limit: usize) -> Table {
    let (measure, all) = (summary.measure, whole(summary));
    let mut kept: Vec<_> = (0..calls.len()).collect();
    kept.sort_by_key(|index| std::cmp::Reverse(calls[*index].cost.amounts()[1]));
    kept.truncate(limit);
    kept.sort_unstable();
    let rows = kept.iter().map(|index| {
        let (Call { depth, name, tiers, cost, is_recursive, .. }, indent) =
            (&calls[*index], " ".repeat(calls[*index].depth.min(MAX_INDENT)));
        let [own, total] = cost.amounts();
        let name = if *is_recursive { format!("{name} {RECURSIVE}") } else { name.clone() };
        let name =
            if *depth > MAX_INDENT { format!("{indent}[{depth}] {name}") } else { format!("{indent}{name}") };
        Row::new(
            index,
            &name,
            vec![
                Cell::share(Nanos(total), all),
                amount(measure, total),
                amount(measure, own),
                Cell::Word(tiers),
            ],
        )
    });
    let more = calls.len() - kept.len();
    Table {
        notes: (more > 0)
            .then(|| format!("... and {more} lighter calls; `fjbpf report --tree -n ROWS` shows more, with every native frame"))
            .into_iter()
            .chain(kept.iter().any(|index| calls[*index].is_recursive).then(|| {
                format!("{RECURSIVE} includes its inner calls and hides the way to them; `z` in `fjbpf view` unfolds that.")
            }))
            .collect(),
        ..Table::new("Call tree", "CALL", &["SHARE", "TOTAL", "SELF", "TIER"], rows)
    }
}
