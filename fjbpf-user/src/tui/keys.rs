//! Holds the one table of keys, which drives dispatch, the footer and the help screen.

use crossterm::event::KeyCode::{
    self, BackTab, Backspace, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up,
};
use crossterm::event::{KeyEvent, KeyModifiers};

use super::page::Page;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Tab(usize),
    TurnTab(isize),
    Page(Page),
    TurnPage(isize),
    Move(isize),
    MovePages(isize),
    /// To a neighbouring frame of the flame graph.
    Sideways(isize),
    /// Select that row, or open it if it is selected.
    Pick(usize),
    Open,
    Callers,
    Back,
    /// Leave this many steps on the trail.
    BackTo(usize),
    Find,
    NextFound(isize),
    Filter,
    Type(char),
    Erase,
    EraseAll,
    TurnSort(isize),
    /// 0 is the name.
    SortBy(usize),
    Reverse,
    Measure,
    Fold,
    Native,
    Idle,
    Time,
    ShiftTime(isize),
    Freeze,
    Reset,
    Save,
    Offer,
    Attach,
    Dismiss,
    Help,
    Redraw,
    Quit,
}

/// What is on the screen, as a set of these bits. A binding needs one of its places, and one of its runs.
pub type Mode = u8;
pub const TABLE: Mode = 1;
pub const FLAME: Mode = 2;
pub const HELP: Mode = 4;
pub const TYPING: Mode = 8;
/// The question whether to attach is up. Other keys still work.
pub const ASKING: Mode = 16;
pub const LIVE: Mode = 32;
pub const RECORDED: Mode = 64;
pub const PAGE: Mode = TABLE | FLAME;
const RUNS: Mode = LIVE | RECORDED;

pub struct Binding {
    pub keys: &'static [(KeyCode, Action)],
    modes: Mode,
    pub label: &'static str,
    /// The key and its word in the footer, if it is there.
    pub brief: Option<(&'static str, &'static str)>,
    pub help: &'static str,
}

const fn bind(
    modes: Mode,
    label: &'static str,
    keys: &'static [(KeyCode, Action)],
    brief: Option<(&'static str, &'static str)>,
    help: &'static str,
) -> Binding {
    Binding { keys, modes: if modes & RUNS == 0 { modes | RUNS } else { modes }, label, brief, help }
}

/// The first that has a key takes it. The footer drops entries from its end, but for the last two.
#[rustfmt::skip]
static BINDINGS: &[Binding] = {
    use Action::*;
    &[
        bind(TYPING, "", &[(Enter, Open)], Some(("enter", "apply")), ""),
        bind(TYPING, "", &[(Esc, Back)], Some(("esc", "cancel")), ""),
        bind(TYPING, "", &[(Backspace, Erase)], None, ""),
        bind(ASKING, "", &[(Char('y'), Attach), (Char('Y'), Attach), (Enter, Open)], Some(("y", "attach")), ""),
        bind(ASKING, "", &[(Char('n'), Dismiss), (Char('N'), Dismiss), (Esc, Dismiss)], Some(("n", "only observe")), ""),
        bind(HELP, "", &[(Esc, Help), (Enter, Help)], Some(("esc", "back")), ""),
        bind(TABLE, "enter", &[(Enter, Open)], Some(("enter", "drill down")), "drill down: process, pool, task, method, callers, tree"),
        bind(FLAME, "", &[(Enter, Open)], Some(("enter", "zoom")), ""),
        bind(PAGE, "esc backspace", &[(Esc, Back), (Backspace, Back)], Some(("esc", "back")), "go back one step, or take off the last filter"),
        bind(PAGE, "1-7", &[
            (Char('1'), Tab(0)), (Char('2'), Tab(1)), (Char('3'), Tab(2)), (Char('4'), Tab(3)),
            (Char('5'), Tab(4)), (Char('6'), Tab(5)), (Char('7'), Tab(6)),
        ], None, "go to that tab"),
        bind(PAGE, "", &[(KeyCode::Tab, TurnTab(1)), (BackTab, TurnTab(-1))], None, ""),
        bind(FLAME, "", &[(Right, Sideways(1)), (Char('l'), Sideways(1)), (Left, Sideways(-1)), (Char('h'), Sideways(-1))], None, ""),
        bind(TABLE, "← → h l tab", &[(Right, TurnTab(1)), (Char('l'), TurnTab(1)), (Left, TurnTab(-1)), (Char('h'), TurnTab(-1))],
            None, "next tab; in a flame graph the arrows move instead"),
        bind(PAGE, "v V", &[(Char('v'), TurnPage(1)), (Char('V'), TurnPage(-1))], Some(("v", "page")), "next or previous page of this tab"),
        bind(PAGE | HELP, "↑ ↓ k j", &[(Up, Move(-1)), (Char('k'), Move(-1)), (Down, Move(1)), (Char('j'), Move(1))],
            None, "move; also pgup pgdn ctrl-u ctrl-d home end g G"),
        bind(PAGE | HELP, "", &[
            (PageUp, MovePages(-1)), (PageDown, MovePages(1)),
            (Home, Move(isize::MIN)), (Char('g'), Move(isize::MIN)), (End, Move(isize::MAX)), (Char('G'), Move(isize::MAX)),
        ], None, ""),
        bind(PAGE, "/", &[(Char('/'), Find)], Some(("/", "find")), "find rows or frames by name"),
        bind(FLAME, "n N", &[(Char('n'), NextFound(1)), (Char('N'), NextFound(-1))], None, "next or previous frame that was found"),
        bind(PAGE, "f", &[(Char('f'), Filter)], Some(("f", "filter")), "keep stacks with such a frame, or with ! drop them"),
        bind(TABLE, "s > < S", &[(Char('s'), TurnSort(1)), (Char('>'), TurnSort(1)), (Char('<'), TurnSort(-1)), (Char('S'), Reverse)],
            Some(("s", "sort")), "sort by the next or previous column; S reverses"),
        bind(PAGE | LIVE, "space", &[(Char(' '), Freeze)], Some(("space", "freeze")), "hold the figures still while collection goes on"),
        bind(PAGE | LIVE, "t", &[(Char('t'), Time)], Some(("t", "time")), "the last 5 seconds, or all since the start"),
        bind(PAGE | RECORDED, "t", &[(Char('t'), Time)], Some(("t", "time range")), "choose a time range"),
        bind(PAGE | RECORDED, "[ ]", &[(Char(']'), ShiftTime(1)), (Char('['), ShiftTime(-1))], None, "the range before or after this one"),
        bind(PAGE, "m", &[(Char('m'), Measure)], Some(("m", "measure")), "weigh stacks by CPU, off-CPU or wall time, or allocation"),
        bind(PAGE, "z", &[(Char('z'), Fold)], Some(("z", "fold")), "fold or unfold the pool's own frames and recursion"),
        bind(PAGE, "x i", &[(Char('x'), Native), (Char('i'), Idle)], Some(("x", "native")), "show native, JIT and GC frames; show the idle waits"),
        bind(PAGE, "c", &[(Char('c'), Callers)], None, "callers and callees of the selected frame"),
        bind(PAGE | LIVE, "w", &[(Char('w'), Save)], Some(("w", "save")), "save a snapshot, which `fjbpf view` opens"),
        bind(PAGE | LIVE, "r", &[(Char('r'), Reset)], None, "count afresh from now"),
        bind(PAGE | LIVE, "a", &[(Char('a'), Offer)], None, "offer to attach to the JVMs that run fork/join work"),
        bind(PAGE | HELP, "?", &[(Char('?'), Help)], Some(("?", "help")), "show or hide this help"),
        bind(PAGE | HELP, "q", &[(Char('q'), Quit)], Some(("q", "quit")), "quit, as ctrl-c does"),
    ]
};

pub fn in_mode(mode: Mode) -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().filter(move |binding| [RUNS, !RUNS].iter().all(|kind| binding.modes & mode & kind != 0))
}

pub fn action(key: KeyEvent, mode: Mode) -> Option<Action> {
    let (is_typing, has_control) = (mode & TYPING != 0, key.modifiers.contains(KeyModifiers::CONTROL));
    let code = match key.code {
        Char(letter) if has_control => match letter {
            'c' => return Some(Action::Quit),
            'l' => return Some(Action::Redraw),
            'u' | 'w' if is_typing => return Some(Action::EraseAll),
            'u' | 'b' => PageUp,
            'd' | 'f' => PageDown,
            'h' => Backspace,
            'j' => Enter,
            _ => return None,
        },
        Char(letter) if is_typing => return Some(Action::Type(letter)),
        code => code,
    };
    in_mode(mode).flat_map(|binding| binding.keys).find(|(key, _)| *key == code).map(|(_, action)| *action)
}
