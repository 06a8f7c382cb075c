//! Draws the view. Emphasis uses the terminal's own palette, so it suits light and dark themes alike.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Padding, Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

use super::keys::{self, Mode};
use super::state::View;
use crate::profile::Measure;
use crate::report::headline;
use crate::report::table::{Cell, Row};
use crate::text::{printable, shorten};

const GAP: usize = 2;
const BAR: usize = 10;
/// Figures give way, from the right, to leave a name this much room.
const MIN_NAME: usize = 28;
const MAX_NAME: usize = 90;
const MAX_NOTES: usize = 3;

pub fn view(frame: &mut Frame, view: &mut View) {
    let below = below_table(view);
    let width = usize::from(frame.area().width.saturating_sub(2).max(1));
    // Wrapping at words can take a line more than the length alone would.
    let lines = below
        .iter()
        .map(|line| if line.width() > width { line.width() / width + 2 } else { 1 })
        .sum::<usize>();
    let below_height = (lines as u16 + u16::from(lines > 0)).min(frame.area().height / 2);
    let heights = [Length(2), Length(1), Fill(1), Length(below_height), Length(1)];
    let [head, tabs, body, notes, foot] = Layout::vertical(heights).areas(frame.area());

    let [target, quality] =
        view.summary.as_ref().map_or_else(|| ["starting".into(), String::new()], headline);
    let frozen = if view.frozen { "   FROZEN" } else { "" };
    let frozen = match view.measure {
        Measure::Cpu => frozen.to_owned(),
        Measure::OffCpu => format!("   OFF CPU{frozen}"),
        Measure::Alloc => format!("   ALLOCATION{frozen}"),
    };
    let findings = view.summary.iter().flat_map(|summary| summary.findings.iter().flatten()).count();
    let quality = if findings > 0 { format!("{quality}   findings {findings}") } else { quality };
    let head_lines =
        vec![Line::from(vec![" fjbpf  ".bold(), target.into(), frozen.bold()]), format!(" {quality}").into()];
    frame.render_widget(Paragraph::new(head_lines), head);
    frame.render_widget(tab_bar(view), tabs);
    let content = if view.mode() == Mode::Help { help() } else { table(view, body) };
    frame.render_widget(Paragraph::new(content), body);
    let rule = Block::new().borders(Borders::TOP).padding(Padding::horizontal(1));
    frame.render_widget(Paragraph::new(below).wrap(Wrap { trim: false }).block(rule), notes);
    frame.render_widget(footer(view.mode()), foot);
}

fn tab_bar(view: &View) -> Line<'static> {
    let tabs = view.tables.iter().enumerate().map(|(index, table)| {
        let label = Span::from(format!(
            "{}{} {} ",
            if index == 0 { " " } else { "" },
            index + 1,
            table.title.split(',').next().unwrap_or_default()
        ));
        if index == view.tab { label.reversed().bold() } else { label }
    });
    tabs.collect()
}

fn footer(mode: Mode) -> Line<'static> {
    let shown = keys::in_mode(mode).filter(|binding| !binding.brief.is_empty());
    shown
        .flat_map(|binding| [format!(" {}", binding.label).bold(), format!(" {}  ", binding.brief).into()])
        .collect()
}

fn help() -> Vec<Line<'static>> {
    let keys = keys::in_mode(Mode::Tables).map(|binding| {
        Line::from(vec![format!(" {:>18}", binding.label).bold(), format!("  {}", binding.help).into()])
    });
    let legend = [
        "",
        " Figures cover the time since the start, or since r. A dash: not measured.",
        " CPU, SELF and TOTAL are shares of all samples. MEAN is one task's own CPU time.",
        " RUNNABLE is time spent waiting for a CPU. ROBBED counts tasks stolen from it.",
        " On the timeline, a moment with steals is underlined.",
    ];
    [Line::default()].into_iter().chain(keys).chain(legend.map(Line::from)).collect()
}

fn below_table(view: &View) -> Vec<Line<'static>> {
    let Some(summary) = view.summary.as_ref().filter(|_| view.mode() != Mode::Help) else {
        return Vec::new();
    };
    if view.mode() == Mode::Asking {
        let offered = summary.processes.iter().filter(|process| view.offer.contains(&process.pid));
        let names: Vec<_> =
            offered.map(|process| format!("{} {}", process.pid, printable(&process.name))).collect();
        let which = if names.len() == 1 { "this JVM".into() } else { format!("these {} JVMs", names.len()) };
        return vec![
            Line::from(vec![
                format!("Attach to {which}? [Y/n]").bold().reversed(),
                format!("  {}", names.join(", ")).into(),
            ]),
            "That loads an agent, which counts tasks and steals exactly.".into(),
            "On JDK 8 to 21 the JVM then recompiles all its code, and is slow meanwhile.".into(),
        ];
    }
    let table = &view.tables[view.tab];
    // A row that needs explaining gets it even before one is selected.
    let row = view
        .selected_row()
        .map(|row| &table.rows[row])
        .or(table.rows.first().filter(|row| !row.details.is_empty()));
    let selected = row
        .into_iter()
        .flat_map(|row| [&row.name].into_iter().chain(&row.details))
        .map(|text| text.clone().into());
    let warning = summary.warnings.last().map(|warning| format!("! {}", printable(warning)).bold().into());
    selected
        .into_iter()
        .chain(table.notes.iter().take(MAX_NOTES).map(|note| note.clone().into()))
        .chain(warning)
        .collect()
}

fn table(view: &mut View, area: Rect) -> Vec<Line<'static>> {
    let selected = view.selected_row();
    let (table, cursor) = (&view.tables[view.tab], &mut view.cursors[view.tab]);
    let lead: Vec<_> = table
        .lead
        .iter()
        .take(usize::from(area.height / 2))
        .map(|line| Line::from(format!(" {line}")))
        .collect();
    if table.rows.is_empty() {
        let why = if view.summary.is_some() { table.if_empty } else { "Waiting for the first samples." };
        return lead.into_iter().chain([Line::default(), format!(" {why}").into()]).collect();
    }
    let height = usize::from(area.height).saturating_sub(1 + lead.len()).max(1);
    cursor.first_shown =
        selected.map_or(0, |row| cursor.first_shown.clamp((row + 1).saturating_sub(height), row));
    let rows = &table.rows[cursor.first_shown..table.rows.len().min(cursor.first_shown + height)];

    // Each heading keeps room for the sort mark.
    let widths = table
        .widths(rows)
        .into_iter()
        .zip(&table.columns)
        .map(|(width, heading)| width.max(heading.width() + 1).max(6));
    let mut columns: Vec<_> = widths.enumerate().collect();
    let figures = |columns: &[(usize, usize)]| columns.iter().map(|(_, width)| width + GAP).sum::<usize>();
    let room = usize::from(area.width.saturating_sub(2));
    while room < figures(&columns) + MIN_NAME
        && let Some(spare) = columns.iter().rposition(|(column, _)| ![0, cursor.sort_column].contains(column))
    {
        columns.remove(spare);
    }
    let left = room.saturating_sub(figures(&columns));
    let strip =
        if rows.iter().any(|row| row.strip.is_some()) { left.saturating_sub(MIN_NAME + GAP) } else { 0 };
    let left = left.saturating_sub(strip + usize::from(strip > 0) * GAP);
    let bar = if left >= MIN_NAME + 2 * BAR { BAR } else { 0 };
    let name_width = left.saturating_sub(bar + usize::from(bar > 0)).min(MAX_NAME);

    let line = |name: &str, share: f64, cell: &dyn Fn(usize) -> String| {
        let name = shorten(name, name_width);
        let mut spans =
            vec![Span::from(format!(" {name}{}", " ".repeat(name_width.saturating_sub(name.width()))))];
        for (column, width) in &columns {
            spans.push(format!("{:>1$}", cell(*column), width + GAP).into());
            if *column == 0 && bar > 0 {
                spans.push(format!(" {:<bar$}", share_bar(share)).cyan());
            }
        }
        Line::from(spans)
    };
    let heading = |column: usize| {
        format!("{}{}", if column == cursor.sort_column { "▾" } else { "" }, table.columns[column])
    };
    let row = |(index, row): (usize, &Row)| {
        let share = if let Cell::Share(share) = row.cells[0] { share } else { 0.0 };
        let mut line = line(&row.name, share, &|column| row.cells[column].text());
        let marks = row.strip.iter().flat_map(|it| [(' ', 0); GAP].into_iter().chain(it.draw(strip)));
        line.extend(marks.map(|(mark, steals)| {
            if steals > 0 { mark.to_string().cyan().underlined() } else { mark.to_string().into() }
        }));
        if selected == Some(cursor.first_shown + index) { line.reversed() } else { line }
    };
    lead.into_iter()
        .chain([line(table.subject, 0.0, &heading).bold()])
        .chain(rows.iter().enumerate().map(row))
        .collect()
}

fn share_bar(share: f64) -> String {
    let eighths = (share.clamp(0.0, 1.0) * (8 * BAR) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;
    use crate::profile::Measure;
    use crate::profile::testing::profile;
    use crate::tui::Start;
    use crate::tui::keys::Action;

    fn screen(view: &mut View, width: u16, height: u16) -> Vec<String> {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| super::view(frame, view)).unwrap();
        let cells = terminal.backend().buffer().content.chunks(width.max(1).into());
        cells
            .map(|line| {
                line.iter()
                    .map(|cell| cell.symbol())
                    .collect::<String>()
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ")
            })
            .collect()
    }

    fn example() -> View {
        let mut view = View::new(Start { tab: 0, measure: Measure::Cpu, offer_attach: false });
        view.update(
            profile(&[("*Tile.compute M.hot\x1b[2J", 80), ("*Tile.compute c.ForkJoinTask.fork", 20)])
                .summary(Measure::Cpu),
        );
        view
    }

    #[test]
    fn each_tab_shows_its_figures_in_80_columns() {
        let mut view = example();
        for expected in [
            "M.hot\\u{1b}[2J 80.0% 80.0% 80.0 ms 240 M",
            "Tile 80.0% 40 2.00 ms 30 3",
            "render-41 90.0% 10.0% 0.0% 0.0% 0.0%",
            "render-41 90.0% ███████████████████████████████████░░░░",
            "No task or other code of the user's has blocked.",
            "CPU 1.80 s: application 100.0%, GC 0.0%, JIT 0.0%, kernel 0.0%",
            "Nothing stands out in the pools or the collector so far.",
            "Render (JDK 21.0.1, attached) 100.0% ██████████ 100 ms 40",
        ] {
            let lines = screen(&mut view, 80, 24);
            assert_eq!(lines[4], expected, "{lines:#?}");
            assert_eq!(lines[1], "cpu-clock 1000 Hz samples 100 lost 0 whole stacks 100.0%");
            assert!(lines[23].ends_with("q quit"));
            view.act(Action::TurnTab(1));
        }
    }

    #[test]
    fn any_size_can_be_drawn() {
        let mut view = example();
        view.act(Action::Move(isize::MAX));
        for (width, height) in [(1, 1), (3, 40), (30, 5), (300, 2)] {
            assert_eq!(screen(&mut view, width, height).len(), usize::from(height));
        }
    }
}
