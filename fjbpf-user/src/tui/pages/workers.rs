//! Makes the pages of workers, each under its pool.

use fjbpf_analysis::profile::summary::{Pool, Steals, Summary, Worker};
use fjbpf_model::text::{count, natural_order, printable};
use fjbpf_report::report::table::{About, Cell, Row, Table};
use fjbpf_report::report::tables::pools;
use rustc_hash::FxHashMap;

use super::{Content, Standing};

/// How many of a thief's victims are named in words.
const MOST_NAMED: usize = 5;

pub enum MatrixRow {
    /// The pool's workers, as the columns are headed.
    Victims(Vec<String>),
    /// From each of them.
    Steals(Vec<u64>),
}

/// Under its pool's row, a worker need not repeat the pool's name.
fn short<'a>(name: &'a str, pool: &str) -> &'a str {
    name.strip_prefix(pool).and_then(|rest| rest.strip_prefix('-')).unwrap_or(name)
}

pub fn by_pool(summary: &Summary, table: Table) -> Content {
    let mut content = Content::from(Table { if_empty: pools::NO_WORKERS, ..table });
    let mut pools: Vec<_> = summary.pools.iter().filter(|pool| !pool.workers.is_empty()).collect();
    pools.sort_by_key(|pool| (pool.pid, pool.id));
    let groups: FxHashMap<_, _> =
        pools.iter().enumerate().map(|(group, it)| ((it.pid, it.id), group)).collect();
    for row in &mut content.table.rows {
        let group = if let About::Worker(pid, id, _) = row.about { groups[&(pid, id)] } else { 0 };
        row.name = short(&row.name, &printable(&pools[group].name)).into();
        content.groups.push((group, Standing::Item));
    }
    for (group, pool) in pools.into_iter().enumerate() {
        let name = if summary.jvms.len() > 1 {
            format!("{}, pid {}", pool.name, pool.pid)
        } else {
            pool.name.clone()
        };
        let row = Row::new(
            format!("{} {}", pool.pid, pool.id),
            &name,
            vec![Cell::Word(""); content.table.columns.len()],
        );
        content
            .table
            .rows
            .push(Row { details: vec![pools::pool_note(pool)], ..row.about(About::Pool(pool.pid, pool.id)) });
        content.groups.push((group, Standing::Head));
    }
    // The pools' own rows say the same.
    content
        .table
        .notes
        .retain(|note| !summary.pools.iter().any(|pool| note.ends_with(&pools::pool_note(pool))));
    content
}

pub fn timeline(summary: &Summary) -> Content {
    let mut table = pools::timeline(summary);
    let stolen = pools::each_worker(summary, |pool, it| vec![pools::steals(pool, it, |cell| cell.thief_tid)]);
    table.columns.push("STOLE");
    for (row, (more, _)) in table.rows.iter_mut().zip(stolen) {
        row.cells.extend(more.cells);
    }
    by_pool(summary, table)
}

/// The workers that can be robbed, in the order of their names.
fn victims(pool: &Pool) -> Vec<&Worker> {
    let mut victims: Vec<_> = pool.workers.iter().filter(|it| !it.helper).collect();
    victims.sort_by(|a, b| natural_order(&a.name, &b.name));
    victims
}

pub fn steals(summary: &Summary) -> Content {
    let sides: [fn(&Steals) -> _; 2] = [|cell| cell.thief_tid, |cell| cell.victim_tid];
    let rows = pools::each_worker(summary, |pool, it| sides.map(|side| pools::steals(pool, it, side)).into());
    let mut content =
        by_pool(summary, Table::new("", "THIEF", &["STOLE", "ROBBED"], rows.map(|(row, _)| row)));
    let known = |pool: &'_ Pool| -> FxHashMap<_, _> {
        pool.steal_matrix.iter().flatten().map(|it| ((it.thief_tid, it.victim_tid), it.count)).collect()
    };
    let pools: FxHashMap<_, _> =
        summary.pools.iter().map(|it| ((it.pid, it.id), (it, victims(it), known(it)))).collect();
    for row in &mut content.table.rows {
        let (About::Worker(pid, id, _) | About::Pool(pid, id)) = row.about else { continue };
        let (pool, victims, counts) = &pools[&(pid, id)];
        let victims = if pool.steal_matrix.is_some() { &victims[..] } else { &[] };
        let About::Worker(.., thief) = row.about else {
            let number =
                |it: &&Worker| printable(it.name.rsplit('-').next().unwrap_or_default()).into_owned();
            content.matrix.push(MatrixRow::Victims(victims.iter().map(number).collect()));
            continue;
        };
        let steals: Vec<_> =
            victims.iter().map(|it| counts.get(&(thief, it.tid)).copied().unwrap_or(0)).collect();
        let mut most: Vec<_> = victims.iter().zip(&steals).filter(|(_, steals)| **steals > 0).collect();
        most.sort_by_key(|(_, steals)| std::cmp::Reverse(**steals));
        let words = most
            .iter()
            .take(MOST_NAMED)
            .map(|(it, steals)| format!("{} {}", short(&it.name, &pool.name), count(**steals)));
        let words = words.collect::<Vec<_>>().join(", ");
        row.details
            .extend((!most.is_empty()).then(|| printable(&format!("Stole most from: {words}")).into_owned()));
        content.matrix.push(MatrixRow::Steals(steals));
    }
    content.table.notes.push(match summary.pools.iter().any(|pool| pool.steal_matrix.is_some()) {
        true => "Each column is a victim, or several if they do not fit. ░ few ▒ ▓ █ most".into(),
        false => "Steals need the agent: use --pid or --attach, or press a.".into(),
    });
    content
}
