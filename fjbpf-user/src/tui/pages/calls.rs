//! Makes the pages of lines, and of one method's callers and callees.

use fjbpf_analysis::profile::summary::{Call, Cost, Summary};
use fjbpf_model::units::Nanos;
use fjbpf_report::report::table::{About, Cell, Row, Table};
use fjbpf_report::report::tables::stacks::{amount, hot_spots};

use super::{Choice, Content, Standing};

/// The table of hot spots, for other rows than the summary's.
pub fn lines(choice: &Choice) -> Table {
    let Summary { measure, cycles_source, selection, ebpf, .. } = choice.narrowed.summary;
    let methods = choice.tree(false).methods(true);
    Table {
        subject: "LINE",
        ..hot_spots(&Summary { measure, cycles_source, selection, ebpf, methods, ..Summary::default() })
    }
}

pub fn callers_and_callees(choice: &Choice) -> Content {
    let (summary, tree) = (&choice.narrowed.summary, choice.tree(false));
    let name = choice.trail.method().map_or("", |(name, _)| name);
    let Some(method) = summary.methods.iter().find(|it| it.name == name) else {
        let if_empty = "This method is in no stack here, or is folded away. Esc goes back.";
        return Table { if_empty, ..Table::new("", "", &[""], []) }.into();
    };
    let (all, [callers, callees]) = (choice.narrowed.whole, tree.neighbours(name));
    let row = |id: &str, name: &str, cost: Cost, has_own: bool| {
        let [own, total] = cost.amounts();
        let own = if has_own { Cell::share(Nanos(own), all) } else { Cell::Word("") };
        Row::new(id, name, vec![Cell::share(Nanos(total), all), own, amount(summary.measure, total)])
    };
    let call = |id: &str, it: &Call, has_own| {
        row(id, &it.name, it.cost, has_own).about(About::Method(it.name.clone()))
    };
    let lines = tree.methods(true).into_iter().filter(|it| it.name == name);
    let groups: [(_, Vec<_>); 4] = [
        ("Callers", callers.iter().map(|it| call("caller", it, false)).collect()),
        ("Method", vec![row("itself", name, method.cost, true).about(About::Method(name.into()))]),
        ("Callees", callees.iter().map(|it| call("callee", it, true)).collect()),
        (
            "Lines",
            lines.filter_map(|it| Some(row("line", &format!("line {}", it.line?), it.cost, true))).collect(),
        ),
    ];
    let mut content = Content::from(Table::new("", "CALL", &["TOTAL", "SELF", "AMOUNT"], []));
    for (group, (title, rows)) in groups.into_iter().enumerate().filter(|(_, (_, rows))| !rows.is_empty()) {
        content.table.rows.push(Row::new("", title, vec![Cell::Word(""); 3]));
        content.groups.push((group, Standing::Label));
        content.home = content.home.or((title == "Method").then_some(content.groups.len()));
        content.groups.extend(rows.iter().map(|_| (group, Standing::Item)));
        content.table.rows.extend(rows);
    }
    content.table.notes.push("Shares are of this method's total. Enter on it opens its call tree.".into());
    content
}
