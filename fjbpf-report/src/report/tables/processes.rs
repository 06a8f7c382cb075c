//! Makes the table of processes.

use fjbpf_analysis::profile::summary::Summary;

use crate::report::table::{About, Cell, Row, Table};

pub fn by_cpu(summary: &Summary) -> Table {
    let cpu = summary.cpu();
    let rows = summary.processes.iter().map(|process| {
        let name = match summary.jvms.iter().find(|jvm| jvm.pid == process.pid) {
            Some(jvm) => format!(
                "{} (JDK {}, {})",
                process.name,
                jvm.version,
                if jvm.attached { "attached" } else { "observed" }
            ),
            None => process.name.clone(),
        };
        let cells =
            vec![Cell::share(process.cpu_ns, cpu), Cell::Time(process.cpu_ns), Cell::Id(process.pid.0)];
        Row { key: process.pid.to_string(), about: About::Process(process.pid), ..Row::new("", &name, cells) }
    });
    Table {
        if_empty: "No process has been seen.",
        ..Table::new("Processes", "PROCESS", &["CPU", "TIME", "PID"], rows)
    }
}
