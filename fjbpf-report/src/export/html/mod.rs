//! Writes one page that holds its own data, style and scripts, and asks the network for nothing.
//!
//! It takes two readings of a recording. The first gives the report's sections. The second gives the stacks by thread group
//! and by time, which the page narrows and adds up for itself.

mod links;
mod parts;
mod stack_sums;
mod stack_tree;

use std::io::{self, Write};

use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::trace::Traced;
use fjbpf_analysis::profile::{Measure, Profile, Query};
use fjbpf_model::text::printable;
use fjbpf_model::units::Nanos;
use serde::Serialize;
use serde_json::{Value, json};
use stack_sums::StackSums;

use super::Follower;

const FRAME: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
/// The scripts become one module, so each comes after those that it imports, and no two may declare one name.
const SCRIPTS: &[&str] = &[
    include_str!("page/format.js"),
    include_str!("page/search.js"),
    include_str!("page/address.js"),
    include_str!("page/dom.js"),
    include_str!("page/canvas.js"),
    include_str!("page/data.js"),
    include_str!("page/tree.js"),
    include_str!("page/choice.js"),
    include_str!("page/selection.js"),
    include_str!("page/links.js"),
    include_str!("page/table.js"),
    include_str!("page/narrowed.js"),
    include_str!("page/toolbar.js"),
    include_str!("page/findings.js"),
    include_str!("page/chart.js"),
    include_str!("page/stacks.js"),
    include_str!("page/calls.js"),
    include_str!("page/flame.js"),
    include_str!("page/explorer.js"),
    include_str!("page/sizes.js"),
    include_str!("page/timeline.js"),
    include_str!("page/matrix.js"),
    include_str!("page/speedup.js"),
    include_str!("page/sections.js"),
    include_str!("page/main.js"),
];

pub struct Page {
    parts: Value,
    sums: StackSums,
    /// What the second reading is to keep.
    pub query: Query,
}

impl Page {
    /// It opens on the stacks of this measure.
    pub fn new(analysis: &Analysis, measure: Measure) -> Self {
        let query = Query { with_idle: true, what_if: Vec::new(), ..analysis.profile.query().clone() };
        Self { parts: parts::page(analysis, measure), sums: StackSums::new(&analysis.profile), query }
    }

    /// `profile` is that of the second reading.
    pub fn write(mut self, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        make_printable(&mut self.parts);
        let (before, after) = FRAME.split_once("</head>").expect("the page has a head");
        writeln!(out, "{before}<style>\n{STYLE}</style>")?;
        write_data("page-data", &self.parts, out)?;
        write_data("stack-data", &self.sums.finish(profile), out)?;
        writeln!(out, "<script type=\"module\">")?;
        let code = SCRIPTS.iter().flat_map(|script| script.lines());
        code.filter(|line| !line.starts_with("import ")).try_for_each(|line| writeln!(out, "{line}"))?;
        write!(out, "</script>\n</head>{after}")
    }
}

impl Follower for Page {
    fn begin(&mut self, began: Nanos, utc_offset: i32) {
        self.parts["began_ms"] = json!(began.0 as f64 / 1e6 + 1e3 * f64::from(utc_offset));
    }

    fn take(&mut self, profile: &Profile, traced: Traced) -> io::Result<()> {
        self.sums.add(profile, traced);
        Ok(())
    }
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
