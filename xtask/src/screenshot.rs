//! Runs the demo in a pseudo-terminal, and writes what is on its screen as the README's picture.

use std::fmt::Write as _;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use fjbpf_terminal::{Cell, Color, Screen, Terminal};

use crate::shell::{as_root, workspace};

const SIZE: (u16, u16) = (27, 112);
const RUN_FOR: Duration = Duration::from_secs(15);
/// Of a character, and around them all, in pixels.
const CELL: (f64, f64) = (8.4, 18.0);
const MARGIN: f64 = 10.0;
const BACKGROUND: &str = "#1b1e24";
const FOREGROUND: &str = "#d8dee9";
const PALETTE: [&str; 8] =
    [BACKGROUND, "#ec6a72", "#8fc874", "#e5c07b", "#61afef", "#c678dd", "#56c2cf", FOREGROUND];

pub fn take(fjbpf: &Path) -> Result<()> {
    let mut demo = Terminal::of_size(as_root(fjbpf).arg("demo"), SIZE.0, SIZE.1);
    std::thread::sleep(RUN_FOR);
    ensure!(!demo.text().contains("password"), "sudo asks for a password; run this as root");
    // Two readings that are alike were not taken in the midst of a drawing.
    let mut screen = demo.screen();
    loop {
        std::thread::sleep(Duration::from_millis(20));
        if std::mem::replace(&mut screen, demo.screen()).contents() == screen.contents() {
            break;
        }
    }
    demo.press("q");
    ensure!(demo.finish() == 0, "the demo failed: {}", demo.text());
    let path = workspace().join("docs/top.svg");
    std::fs::write(&path, svg(&screen)?)?;
    eprintln!("xtask: wrote {}", path.display());
    Ok(())
}

fn colour(colour: Color, default: &str) -> String {
    match colour {
        Color::Idx(index @ ..16) => PALETTE[usize::from(index % 8)].into(),
        Color::Idx(index @ 16..232) => {
            let level = |part: u8| if part == 0 { 0 } else { 55 + 40 * part };
            let [red, green, blue] = [36, 6, 1].map(|unit| level((index - 16) / unit % 6));
            format!("#{red:02x}{green:02x}{blue:02x}")
        }
        Color::Idx(grey) => format!("#{0:02x}{0:02x}{0:02x}", 8 + 10 * (grey - 232)),
        _ => default.into(),
    }
}

/// The ink's attributes, and the paper's colour.
fn look(cell: &Cell) -> (String, String) {
    let (ink, paper) = (colour(cell.fgcolor(), FOREGROUND), colour(cell.bgcolor(), BACKGROUND));
    let (ink, paper) = if cell.inverse() { (paper, ink) } else { (ink, paper) };
    let (bold, dim) =
        (cell.bold().then_some(r#" font-weight="bold""#), cell.dim().then_some(r#" opacity=".55""#));
    (format!(r#"fill="{ink}"{}{}"#, bold.unwrap_or_default(), dim.unwrap_or_default()), paper)
}

/// As a terminal does, it draws blocks and rules itself. Each is its top, width and height, as parts of a cell.
fn shape(text: &str) -> Option<[f64; 3]> {
    let letter = text.chars().next()?;
    let eighths = |from: char| f64::from(letter as u32 - from as u32) / 8.0;
    match letter {
        '▁'..='█' => Some([1.0 - eighths('▀'), 1.0, eighths('▀')]),
        '▉'..='▏' => Some([0.0, 1.0 - eighths('█'), 1.0]),
        '─' => Some([0.5, 1.0, 1.0 / CELL.1]),
        _ => None,
    }
}

fn svg(screen: &Screen) -> Result<String> {
    let (rows, columns) = SIZE;
    let (width, height) =
        (f64::from(columns) * CELL.0 + 2.0 * MARGIN, f64::from(rows) * CELL.1 + 2.0 * MARGIN);
    let mut out = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="14" shape-rendering="crispEdges">
<rect width="100%" height="100%" rx="6" fill="{BACKGROUND}"/>"#
    );
    for row in 0..rows {
        let cells: Vec<_> =
            (0..columns).filter_map(|column| Some((column, screen.cell(row, column)?))).collect();
        let kind = |cell: &Cell| {
            (look(cell), cell.underline(), shape(cell.contents()), cell.contents().trim().is_empty())
        };
        out.push('\n');
        for run in cells.chunk_by(|a, b| kind(a.1) == kind(b.1)) {
            let ((ink, paper), is_underlined, shape, is_blank) = kind(run[0].1);
            let (x, y) = (MARGIN + f64::from(run[0].0) * CELL.0, MARGIN + f64::from(row) * CELL.1);
            let length = run.len() as f64 * CELL.0;
            let mut fill = |[top, across, tall]: [f64; 3], with: &str| {
                let (y, width, height) = (y + top * CELL.1, across * length, tall * CELL.1);
                write!(out, r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" {with}/>"#)
            };
            (paper != BACKGROUND)
                .then(|| fill([0.0, 1.0, 1.0], &format!(r#"fill="{paper}""#)))
                .transpose()?;
            is_underlined.then(|| fill([0.9, 1.0, 1.0 / CELL.1], &ink)).transpose()?;
            if let Some(shape) = shape {
                fill(shape, &ink)?;
            } else if !is_blank {
                let text: String = run.iter().map(|(_, cell)| cell.contents()).collect();
                let (text, y) = (text.replace('&', "&amp;").replace('<', "&lt;"), y + 0.76 * CELL.1);
                write!(out, r#"<text x="{x:.1}" y="{y:.1}" textLength="{length:.1}" {ink}>{text}</text>"#)?;
            }
        }
    }
    Ok(out + "\n</svg>\n")
}
