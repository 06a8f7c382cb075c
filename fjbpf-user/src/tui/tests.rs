//! Drives the view with keys and clicks, and reads its screens. `INSTA_UPDATE=always` writes the snapshots again.

use crossterm::event::KeyCode;
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::{Measure, Query, Showing, ThreadSet};
use fjbpf_model::event::{Event, Holder, Lock, LockWaiter, Pool, State, StateInterval, Takes, Thread};
use fjbpf_model::testing::events;
use fjbpf_model::units::{Birth, Nanos, Pid, Tid};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

use super::feed::{Part, Reply, Request, Threads};
use super::page::TABS;
use super::{Page, Start, View, draw, keys};

struct Screen {
    view: View,
    size: (u16, u16),
}

fn figures(part: Part, events: Vec<Event>) -> Reply {
    let mut analysis = Analysis::default();
    for event in events {
        analysis.apply(event);
    }
    Reply::Figures(part, Box::new(analysis.figures()))
}

fn orders() -> Vec<Event> {
    let mut events = Vec::new();
    fjbpf_model::recording::read(&include_bytes!("../../../tests/recordings/format-1.data")[..], |it| {
        events.push(it)
    })
    .unwrap();
    events
}

impl Screen {
    fn new(is_live: bool, events: Vec<Event>) -> Self {
        let start = Start { page: Page::METHODS, showing: Showing::default(), offer_attach: is_live };
        let mut screen = Self { view: View::new(start, is_live, Part::default()), size: (80, 24) };
        screen.update(events);
        screen
    }

    fn update(&mut self, events: Vec<Event>) {
        self.view.take(figures(self.view.part.clone(), events));
    }

    fn draw(&mut self, has_colour: bool) -> (Buffer, draw::Hits) {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        let hits = draw::view(&mut buffer, &mut self.view, has_colour);
        (buffer, hits)
    }

    /// `\n` is Enter, and `\x1b` is Esc.
    fn press(&mut self, keys: &str) -> Vec<Request> {
        let code = |key| match key {
            '\n' => KeyCode::Enter,
            '\x1b' => KeyCode::Esc,
            key => KeyCode::Char(key),
        };
        keys.chars()
            .filter_map(|key| self.view.act(keys::action(code(key).into(), self.view.mode())?))
            .collect()
    }

    fn text(&mut self) -> String {
        let (buffer, _) = self.draw(true);
        let line = |cells: &[ratatui::buffer::Cell]| {
            let mut text = String::new();
            // A wide character covers the cell after it.
            for (column, cell) in cells.iter().enumerate() {
                text += if text.width() <= column { cell.symbol() } else { "" };
            }
            text.trim_end().to_owned() + "\n"
        };
        buffer.content.chunks(self.size.0.max(1).into()).map(line).collect()
    }

    fn line(&mut self, number: usize) -> String {
        self.text().lines().nth(number).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn click(&mut self, word: &str) {
        let text = self.text();
        let place =
            text.lines().enumerate().find_map(|(y, line)| Some((line[..line.find(word)?].width(), y)));
        let (x, y) = place.unwrap_or_else(|| panic!("no {word} in\n{text}"));
        let action = self.draw(true).1.at(Position::new(x as u16, y as u16));
        self.view.act(action.unwrap());
    }

    fn selected(&self) -> &str {
        &self.view.content.table.rows[self.view.cursor.selected().unwrap()].name
    }

    fn each_page(&mut self, mut look: impl FnMut(&mut Self)) {
        for tab in 1..=TABS.len() {
            self.press(&tab.to_string());
            for _ in self.view.pages() {
                look(self);
                self.press("v");
            }
        }
    }
}

#[test]
fn every_page_of_a_real_recording() {
    let (mut screen, mut tabs) = (Screen::new(false, orders()), [const { String::new() }; TABS.len()]);
    screen.each_page(|screen| tabs[screen.view.page.tab()] += &(screen.text() + "\n"));
    for ((name, _), pages) in TABS.iter().zip(tabs) {
        insta::assert_snapshot!(name.to_lowercase().replace(' ', "_"), pages);
    }
    screen.press("?");
    insta::assert_snapshot!("help", screen.text());
}

#[test]
fn enter_drills_from_a_process_to_a_call_tree_and_esc_retraces_it() {
    let (mut screen, mut way) = (Screen::new(false, orders()), Vec::new());
    screen.size.0 = 130;
    for keys in ["7", "\n", "\n", "j\n", "\n", "\n"] {
        screen.press(keys);
        way.push((screen.view.page, screen.line(3), screen.text()));
    }
    let pages = [Page::PROCESSES, Page::TIMELINE, Page::TASKS, Page::METHODS, Page::Callers, Page::Tree];
    assert_eq!(way.iter().map(|it| it.0).collect::<Vec<_>>(), pages);
    insta::assert_snapshot!("drill_down", [4, 5].map(|step| &*way[step].2).join("\n"));
    for (page, breadcrumb, _) in way.into_iter().rev().skip(1) {
        screen.press("\x1b");
        assert_eq!((screen.view.page, screen.line(3)), (page, breadcrumb));
    }
}

#[test]
fn a_blocked_place_opens_its_sleeps_and_a_pool_keeps_its_unsampled_types() {
    let mut screen = Screen::new(false, orders());
    screen.press("vv\n");
    assert_eq!((screen.view.measure, screen.view.page), (Measure::OffCpu, Page::Tree));
    assert!(screen.text().contains("Store.compute") && !screen.text().contains("Orders.main"));
    // The second place is outside any task, and its thread also waits at others.
    screen.press("\x1bj\n");
    let text = screen.text();
    assert!(screen.line(3).contains("future at Orders.main:59") && text.contains("1.61 s"), "{text}");
    assert!(!text.contains("Store.compute") && !text.contains("ClassPath"), "{text}");
    screen.press("\x1bmm");
    assert_eq!(screen.selected(), "long[]");
    screen.press("3\n/Batch\n");
    assert_eq!(screen.selected(), "Orders$Batch");
    screen.press("\x1bfzzz\n");
    assert!(screen.text().contains("No task passes the filters"));
}

#[test]
fn native_code_is_charged_to_java_until_x_and_the_compiler_opens_into_its_functions() {
    let mut all =
        events(&[("M.main M.save !write !ksys_write", 7), ("!start !Compile::Optimize", 5), ("M.main", 1)]);
    let compiler = Thread {
        pid: Pid(40),
        tid: Tid(43),
        birth: Birth(2),
        name: "C2 CompilerThread0".into(),
        pool: None,
        executor: None,
    };
    all.insert(2, Event::Thread(compiler));
    let samples =
        all.iter_mut().filter_map(|it| if let Event::Sample(sample) = it { Some(sample) } else { None });
    samples.skip(7).take(5).for_each(|sample| sample.tid = Tid(43));
    let mut screen = Screen::new(false, all);
    let names =
        |screen: &mut Screen| [6, 7].map(|line| screen.line(line).split(' ').next().unwrap().to_owned());
    assert_eq!(names(&mut screen), ["M.save", "[JIT"]);
    screen.press("x");
    assert_eq!(names(&mut screen), ["ksys_write", "Compile::Optimize"]);
    screen.press("xj\n");
    assert_eq!(names(&mut screen), ["Compile::Optimize", "start"]);
}

#[test]
fn a_group_opens_into_its_threads_and_the_chart_follows_the_measure_and_the_filter() {
    let mut screen = Screen::new(false, orders());
    let chart = |screen: &mut Screen, keys| {
        let requests = screen.press(keys);
        let text = screen.text();
        screen.press("\x1b");
        let above_axis = text.lines().rev().skip_while(|line| !line.contains("Time range:")).nth(2);
        (above_axis.unwrap().trim().to_owned(), requests)
    };
    let [cpu, off_cpu] = ["t", "mt"].map(|keys| chart(&mut screen, keys));
    assert!(cpu.0 != off_cpu.0 && cpu.1.is_empty() && off_cpu.1.is_empty(), "{cpu:?} {off_cpu:?}");
    let (waiting, mut requests) = chart(&mut screen, "fStore\nt");
    let Some(Request::Chart(charted)) = requests.pop().filter(|_| waiting == "reading") else {
        panic!("{waiting}")
    };
    let mut analysis = Analysis::new(charted.within(&Query::default()));
    orders().into_iter().for_each(|event| analysis.apply(event));
    let amounts = analysis.profile.chart(charted.measure);
    let stored = analysis.summary(Measure::Cpu).tasks.into_iter().find(|task| task.name == "Orders$Store");
    assert_eq!(Some(Nanos(amounts.iter().sum())), stored.unwrap().blocked_ns);
    screen.view.take(Reply::Chart(charted, amounts));
    let filtered = chart(&mut screen, "t");
    assert!(filtered.1.is_empty() && ![&*off_cpu.0, "reading"].contains(&&*filtered.0), "{filtered:?}");

    let threads = Some(Threads::Set(ThreadSet::Group("C* CompilerThre".into())));
    assert_eq!(screen.press("\x1bvvvvv/Compiler\n\n"), [Request::Show(Part { threads, ..Part::default() })]);
}

const RENDER: [(&str, usize); 3] =
    [("*Tile.compute M.shade M.mix", 50), ("*Tile.compute M.trace M.mix", 30), ("*Sort.compute M.swap", 20)];

#[test]
fn filters_stack_and_survive_a_change_of_tab() {
    let mut screen = Screen::new(true, events(&RENDER));
    screen.press("fmix\nf!SHADE\n2");
    assert_eq!(screen.line(3), "All › with mix › without SHADE 30.0% since the start");
    assert_eq!((screen.selected(), screen.view.cursor.shown.len()), ("Tile", 1));
    screen.press("4fswap\n");
    assert!(screen.text().contains("No stack passes the filters. Esc"));
    screen.press("\x1b\x1b");
    assert_eq!((screen.view.page, &*screen.line(3)), (Page::Flame, "All › with mix 80.0% since the start"));
}

#[test]
fn a_flame_graph_is_searched_zoomed_and_inverted() {
    let mut screen = Screen::new(true, events(&RENDER));
    screen.press("4/mix\n");
    assert!(screen.text().contains("Found in 80.0% of the stacks"));
    screen.press("nk\n");
    assert_eq!(
        [3, 5, 6].map(|it| screen.line(it)),
        ["All › zoom M.trace since the start", "▏M.trace", "▏M.mix"]
    );
    screen.press("v");
    assert_eq!(
        [3, 6, 7].map(|it| screen.line(it)),
        ["All since the start", "▏M.mix ▏M.swap", "▏M.shade ▏M.trace ▏Sort.compute"]
    );
    screen.press("jjlc");
    assert_eq!((screen.view.page, screen.selected()), (Page::Callers, "M.trace"));
}

#[test]
fn the_selection_follows_its_row_and_any_column_sorts() {
    let mut screen = Screen::new(true, events(&[("M.a", 9), ("M.b", 5), ("M.c M.a", 1)]));
    screen.press("j");
    screen.update(events(&[("M.a", 9), ("M.b", 50), ("M.c M.a", 60)]));
    let order = |screen: &mut Screen| [6, 7, 8].map(|line| screen.line(line)[2..3].to_owned()).concat();
    assert_eq!((screen.selected().to_owned(), order(&mut screen)), ("M.b".into(), "abc".into()));
    for (keys, expected) in [("s", "acb"), ("S", "bca"), ("<<S", "cba")] {
        screen.press(keys);
        assert_eq!((order(&mut screen), screen.selected()), (expected.into(), "M.b"), "{keys}");
    }
}

#[test]
fn frozen_figures_stay_and_can_still_be_drilled_into() {
    let mut screen = Screen::new(true, events(&RENDER));
    assert_eq!(screen.press(" "), []);
    screen.update(events(&[("M.other", 1)]));
    screen.press("2j\n");
    assert!(screen.line(0).ends_with("FROZEN") && screen.selected() == "M.swap");
    let (to, last) = (Some(Nanos::millis(1000)), Some(Nanos::millis(5000)));
    assert_eq!(screen.press("t"), [Request::Show(Part { to, last, ..Part::default() })]);
    assert_eq!(screen.press("t \x1b1").last(), Some(&Request::Show(Part::default())));
    screen.update(events(&[("M.other", 1)]));
    assert_eq!(screen.selected(), "M.other");
}

#[test]
fn the_mouse_reaches_tabs_pages_headings_rows_and_the_breadcrumb() {
    let mut screen = Screen::new(true, events(&RENDER));
    for word in ["Tasks", "Sort", "Sort", "lines"] {
        screen.click(word);
    }
    assert_eq!((screen.view.page, &*screen.line(3)), (Page::Lines, "All › Sort 20.0% since the start"));
    for word in ["LINE", "LINE"] {
        screen.click(word);
    }
    assert_eq!(screen.selected(), "Sort.compute");
    for word in ["All", "Flame", "M.trace", "M.trace"] {
        screen.click(word);
    }
    assert_eq!(screen.line(3), "All › zoom M.trace since the start");
}

#[test]
fn the_question_about_attaching_is_asked_once() {
    let observed = || {
        let mut events = events(&[("M.a", 1)]);
        for it in events.iter_mut() {
            if let Event::Process(process) = it {
                process.hooked = false
            }
        }
        events
    };
    let mut screen = Screen::new(true, observed());
    assert!(screen.text().contains("Attach to this JVM? [Y/n]  40 Render"));
    screen.press("n");
    screen.update(observed());
    assert!(!screen.text().contains("Attach"));
    assert_eq!(screen.press("ay"), [Request::Attach(vec![Pid(40)])]);
}

#[test]
fn a_pool_of_128_workers_fits_in_80_columns() {
    let (mut all, tid) = (events(&RENDER), |worker: u32| Tid(100 + worker));
    let pool = Some(Pool { id: 0, name: "big".into(), parallelism: Some(128) });
    let thread = |it| Thread {
        executor: None,
        pid: Pid(40),
        tid: tid(it),
        birth: Birth(3),
        name: format!("big-worker-{it}"),
        pool: pool.clone(),
    };
    all.extend((1..=128).map(thread).map(Event::Thread));
    // Each robs the one before it, and all rob the first.
    for (thief, victim, count) in (2..=128).flat_map(|it| [(it, it - 1, 400), (it, 1, it.into())]) {
        all.push(Event::Takes(Takes { time: Nanos(1), thief: tid(thief), victim: Some(tid(victim)), count }));
    }
    let mut screen = Screen::new(true, all);
    screen.press("3vvGkkk");
    insta::assert_snapshot!("steals_of_128", screen.text());
}

#[test]
fn hostile_and_wide_names_stay_text_and_in_their_columns_on_every_page() {
    let hostile = |name: &mut String| *name = format!("=任务\x1b[2J\n;<b>\u{202e}{name}");
    let mut all = orders();
    for event in &mut all {
        match event {
            Event::Process(it) => [&mut it.name].into_iter().chain(&mut it.jvm_version).for_each(hostile),
            Event::Thread(it) => {
                [&mut it.name].into_iter().chain(it.pool.as_mut().map(|it| &mut it.name)).for_each(hostile)
            }
            Event::TaskType(it) => [&mut it.name]
                .into_iter()
                .chain(&mut it.body)
                .filter(|it| it.starts_with("Orders"))
                .for_each(hostile),
            Event::Frame(it) if it.name.starts_with("Orders") => hostile(&mut it.name),
            Event::Activity(it) if it.kind != fjbpf_model::event::ActivityKind::Operation => {
                hostile(&mut it.name)
            }
            _ => {}
        }
    }
    all.push(Event::Warning("\x1b[2J\u{202e}".into()));
    let mut screen = Screen::new(false, all);
    screen.size.0 = 160;
    for keys in ["", "2\n\n"] {
        screen.press(keys);
        screen.each_page(|screen| {
            // The library drops control characters in silence, and then these parts of them would meet.
            let text = screen.text();
            assert!(
                !text.contains("务[2J") && !text.contains("J;<b>") && !text.contains('\u{202e}'),
                "{text}"
            );
            assert!(
                text.contains(r"=任务\u{1b}[2J\n;<b>\u{202e}") && text.contains(r"! \u{1b}[2J"),
                "{text}"
            );
        });
    }
    screen.press("\x1b\x1b1");
    let ends: Vec<_> =
        screen.text().lines().skip(6).take(9).map(|line| line[..line.find('%').unwrap()].width()).collect();
    assert!(screen.line(6).contains("任务") && ends.iter().all(|end| *end == ends[0]), "{}", screen.text());
}

#[test]
fn every_empty_page_says_why() {
    let mut screen = Screen::new(true, events(&[]).into_iter().take(1).collect());
    screen.each_page(|screen| assert!(screen.line(6).len() > 20, "{}", screen.text()));
}

#[test]
fn without_colour_the_selection_and_the_frames_still_show() {
    let mut screen = Screen::new(false, orders());
    screen.each_page(|screen| {
        let cells = screen.draw(false).0.content;
        assert!(cells.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
        let is_marked = cells[5 * 80..].iter().any(|cell| cell.modifier.contains(Modifier::REVERSED));
        assert_eq!(is_marked, screen.view.cursor.selected().is_some(), "{}", screen.text());
    });
}

#[test]
fn any_keys_at_any_size_can_be_drawn() {
    let keys: Vec<_> = "1234567vvvVjjjkkhlgG\n\n\n\n\x1b\x1b/fsS<>nmzct[] ?".chars().collect();
    for (seed, is_live) in [(1, true), (2, false)] {
        let (mut screen, mut random) = (Screen::new(is_live, orders()), fastrand::Rng::with_seed(seed));
        for _ in 0..2000 {
            screen.press(&keys[random.usize(..keys.len())].to_string());
            screen.size = [(random.u16(1..200), random.u16(1..60)), (random.u16(1..9), random.u16(1..12))]
                [random.usize(..2)];
            assert_eq!(screen.text().lines().count(), usize::from(screen.size.1));
        }
    }
}

#[test]
fn a_lock_opens_into_its_holders_stack() {
    let mut events = events(&[("M.main M.pay !ObjectMonitor::enter", 1), ("M.main M.audit M.write", 1)]);
    let contexts: Vec<_> = events
        .iter()
        .filter_map(|it| if let Event::Sample(it) = it { Some(it.context) } else { None })
        .collect();
    let (stack, end) = (contexts[0].stack, Nanos::millis(800));
    let lock = Lock { pid: Pid(40), class: "shop.Account".into(), awaited_at: stack };
    let (tid, birth, name) = (Tid(43), Birth(2), "request".into());
    let (state, count) = (State::Asleep(contexts[0]), 1);
    let waiter = |holder, weight| {
        Event::LockWaiter(LockWaiter { time: end, lock: lock.clone(), stack, weight: Nanos(weight), holder })
    };
    let more = [
        Event::Thread(Thread { pid: lock.pid, tid, birth, name, pool: None, executor: None }),
        Event::StateInterval(StateInterval {
            tid,
            start: Nanos(0),
            end,
            state,
            count,
            aggregated: None,
            ends_unwoken: false,
            waker: None,
        }),
        waiter(Holder::At(contexts[1].stack), 3),
        waiter(Holder::Nobody, 1),
    ];
    events.splice(events.len() - 1..events.len() - 1, more);
    let mut screen = Screen::new(false, events);
    screen.click("locks");
    assert!(
        screen.line(6).starts_with("Account at M.pay") && screen.line(6).ends_with("800 ms lock 25.0%"),
        "{}",
        screen.text()
    );
    screen.press("\n");
    let lines = [6, 7, 8, 9, 10].map(|number| screen.line(number));
    assert!(
        lines[0].starts_with("75.0% of the waits had the holder at M.write")
            && lines[2].starts_with("M.audit"),
        "{lines:#?}"
    );
    assert!(lines[4].starts_with("100.0% of the waits were at M.pay"), "{lines:#?}");
}
