//! Writes one page that holds its own data, style and scripts, and asks the network for nothing.

mod flame;
mod parts;

use std::io::{self, Write};

use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::Measure;
use fjbpf_model::text::printable;
use flame::{Flame, MAX_CALLS};
use serde::Serialize;
use serde_json::Value;

const FRAME: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
/// The scripts become one module, so each comes after those that it imports, and no two may declare one name.
const SCRIPTS: [&str; 11] = [
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/canvas.js"),
    include_str!("page/table.js"),
    include_str!("page/calls.js"),
    include_str!("page/flame.js"),
    include_str!("page/sizes.js"),
    include_str!("page/timeline.js"),
    include_str!("page/matrix.js"),
    include_str!("page/speedup.js"),
    include_str!("page/main.js"),
];

pub fn write(analysis: &Analysis, measure: Measure, out: &mut dyn Write) -> io::Result<()> {
    let mut page = parts::page(analysis, &analysis.summary(measure));
    make_printable(&mut page);
    let (before, after) = FRAME.split_once("</head>").expect("the page has a head");
    writeln!(out, "{before}<style>\n{STYLE}</style>")?;
    write_data("page-data", &page, out)?;
    write_data("flame-data", &Flame::of(&analysis.profile.call_tree(measure), MAX_CALLS), out)?;
    writeln!(out, "<script type=\"module\">")?;
    let code = SCRIPTS.iter().flat_map(|script| script.lines());
    code.filter(|line| !line.starts_with("import ")).try_for_each(|line| writeln!(out, "{line}"))?;
    write!(out, "</script>\n</head>{after}")
}

/// With no `<` in it, no name can end the element.
fn write_data(id: &str, data: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    writeln!(out, "<script type=\"application/json\" id=\"{id}\">{json}</script>")
}

fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}
