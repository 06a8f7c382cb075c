//! The one table of keys, which drives dispatch, the footer and the help screen.

use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up,
};
use crossterm::event::{KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Tab(usize),
    TurnTab(isize),
    Move(isize),
    Sort,
    Measure,
    Freeze,
    Reset,
    Offer,
    Attach,
    Dismiss,
    Help,
    Redraw,
    Quit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Tables,
    Help,
    /// The question whether to attach is up. The tables' keys still work.
    Asking,
}

pub struct Binding {
    keys: &'static [(KeyCode, Action)],
    modes: &'static [Mode],
    pub label: &'static str,
    /// Empty if it is left out of the footer.
    pub brief: &'static str,
    pub help: &'static str,
}

const BROWSING: &[Mode] = &[Mode::Tables, Mode::Asking];
const PAGE: isize = 15;

static BINDINGS: [Binding; 14] = [
    Binding {
        keys: &[(Char('y'), Action::Attach), (Char('Y'), Action::Attach), (Enter, Action::Attach)],
        modes: &[Mode::Asking],
        label: "y",
        brief: "attach",
        help: "",
    },
    Binding {
        keys: &[(Char('n'), Action::Dismiss), (Char('N'), Action::Dismiss), (Esc, Action::Dismiss)],
        modes: &[Mode::Asking],
        label: "n",
        brief: "only observe",
        help: "",
    },
    Binding {
        keys: &[(Esc, Action::Help), (Enter, Action::Help)],
        modes: &[Mode::Help],
        label: "esc",
        brief: "back",
        help: "",
    },
    Binding {
        keys: &[
            (Char('1'), Action::Tab(0)),
            (Char('2'), Action::Tab(1)),
            (Char('3'), Action::Tab(2)),
            (Char('4'), Action::Tab(3)),
            (Char('5'), Action::Tab(4)),
            (Char('6'), Action::Tab(5)),
            (Char('7'), Action::Tab(6)),
            (Char('8'), Action::Tab(7)),
        ],
        modes: BROWSING,
        label: "1-8",
        brief: "tab",
        help: "go to that tab",
    },
    Binding {
        keys: &[
            (Tab, Action::TurnTab(1)),
            (Right, Action::TurnTab(1)),
            (Char('l'), Action::TurnTab(1)),
            (BackTab, Action::TurnTab(-1)),
            (Left, Action::TurnTab(-1)),
            (Char('h'), Action::TurnTab(-1)),
        ],
        modes: BROWSING,
        label: "← → h l tab",
        brief: "",
        help: "previous or next tab",
    },
    Binding {
        keys: &[
            (Up, Action::Move(-1)),
            (Char('k'), Action::Move(-1)),
            (Down, Action::Move(1)),
            (Char('j'), Action::Move(1)),
        ],
        modes: BROWSING,
        label: "↑ ↓ k j",
        brief: "",
        help: "select a row, and see its whole name",
    },
    Binding {
        keys: &[
            (PageUp, Action::Move(-PAGE)),
            (PageDown, Action::Move(PAGE)),
            (Home, Action::Move(isize::MIN)),
            (End, Action::Move(isize::MAX)),
        ],
        modes: BROWSING,
        label: "pgup pgdn home end",
        brief: "",
        help: "move further",
    },
    Binding {
        keys: &[(Char('s'), Action::Sort)],
        modes: &[Mode::Tables],
        label: "s",
        brief: "sort",
        help: "sort by the next column",
    },
    Binding {
        keys: &[(Char('m'), Action::Measure)],
        modes: &[Mode::Tables],
        label: "m",
        brief: "measure",
        help: "hot spots by CPU time, by blocked time, or by allocation",
    },
    Binding {
        keys: &[(Char(' '), Action::Freeze)],
        modes: &[Mode::Tables],
        label: "space",
        brief: "freeze",
        help: "hold the view still while collection goes on",
    },
    Binding {
        keys: &[(Char('r'), Action::Reset)],
        modes: &[Mode::Tables],
        label: "r",
        brief: "reset",
        help: "count afresh from now",
    },
    Binding {
        keys: &[(Char('a'), Action::Offer)],
        modes: &[Mode::Tables],
        label: "a",
        brief: "",
        help: "offer to attach to the JVMs that run fork/join work",
    },
    Binding {
        keys: &[(Char('?'), Action::Help)],
        modes: &[Mode::Tables, Mode::Help],
        label: "?",
        brief: "help",
        help: "show or hide this help",
    },
    Binding {
        keys: &[(Char('q'), Action::Quit)],
        modes: &[Mode::Tables, Mode::Help, Mode::Asking],
        label: "q",
        brief: "quit",
        help: "quit, as Ctrl-C does",
    },
];

pub fn in_mode(mode: Mode) -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().filter(move |binding| binding.modes.contains(&mode))
}

pub fn action(key: KeyEvent, mode: Mode) -> Option<Action> {
    match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
        (true, Char('c')) => Some(Action::Quit),
        (true, Char('l')) => Some(Action::Redraw),
        (true, _) => None,
        (false, code) => in_mode(mode)
            .flat_map(|binding| binding.keys)
            .find(|(key, _)| *key == code)
            .map(|(_, action)| *action),
    }
}
