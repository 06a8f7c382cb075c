//! Where workers' time went, held against the kernel's accounts and the workloads' own clocks.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::program::Program;
use crate::support::quota::Quota;
use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::{jdk, on_every_jdk, wait_until};

on_every_jdk! {
    states_agree_with_the_kernel_and_the_workload [17, 25],
    pools_show_spares_backlogs_and_helpers [8, 21],
}

const STATES: [&str; 6] = ["on_cpu_ns", "runnable_ns", "blocked_ns", "join_ns", "gc_ns", "idle_ns"];

/// By tid: the time on a CPU, the time waiting for one, and the number of waits.
fn schedstats(pid: u32) -> BTreeMap<u64, Vec<u64>> {
    let read = |task: fs::DirEntry| {
        let stat = fs::read_to_string(task.path().join("schedstat")).ok()?;
        Some((
            task.file_name().to_str()?.parse().ok()?,
            stat.split_whitespace().map(|it| it.parse().unwrap()).collect(),
        ))
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(read).collect()
}

fn sum(rows: &[Value], key: &str) -> u64 {
    rows.iter().map(|row| number(&row[key])).sum()
}

/// Records one step of a workload whose workers sleep before and after it, and checks their times.
fn record_against_schedstat(
    workload: &mut Program,
    flags: &[&str],
    what: &str,
) -> (Recording, Value, BTreeMap<String, String>) {
    let (pid, recording) = (workload.pid(), Recording::new());
    let recorder = recording.start(pid, flags);
    let before = schedstats(pid);
    let printed = workload.step("done");
    let after = schedstats(pid);
    Recording::stop(recorder);
    let report = recording.report();
    assert_eq!(report["events_lost"], 0, "{what}");
    let (duration, mut checked) = (number(&report["duration_ns"]), 0);
    for worker in list(&report["pools"][0]["workers"]).iter().filter(|worker| worker["helper"] == false) {
        let (tid, what) = (number(&worker["tid"]), format!("{what}, {}", worker["name"]));
        let kernel = |index: usize| after[&tid][index] - before.get(&tid).map_or(0, |stat| stat[index]);
        // The two readings are not taken at quite the same moments, which a worker that hardly ran would show.
        if kernel(0) > 20_000_000 {
            assert_near(number(&worker["on_cpu_ns"]), kernel(0), 2.0, &format!("{what}: on the CPU"));
            assert_near(number(&worker["runnable_ns"]), kernel(1), 2.0, &format!("{what}: runnable"));
            assert_near(
                number(&worker["run_queue"]["count"]),
                kernel(2),
                5.0,
                &format!("{what}: waits for a CPU"),
            );
            checked += 1;
        }
        let observed: u64 = STATES.map(|state| number(&worker[state])).iter().sum();
        if before.contains_key(&tid) {
            assert_near(
                observed + number(&worker["interrupted_ns"]),
                duration,
                2.0,
                &format!("{what}: observed"),
            );
            let placed = STATES.iter().flat_map(|state| list(&worker["timeline"][state])).map(number).sum();
            assert_near(placed, duration, 0.5, &format!("{what}: on the timeline"));
        }
    }
    assert!(checked >= 2, "{what}: {}", report["pools"]);
    (recording, report, printed)
}

fn states_agree_with_the_kernel_and_the_workload(jdk: u32) {
    // The stacks alone must tell why a worker sleeps, so the agent is left out on every other JDK.
    let flags: &[&str] = if [11, 21].contains(&jdk) { &["--no-attach"] } else { &[] };
    let what = format!("JDK {jdk} {flags:?}");
    let mut workload = Program::ready(&mut jdk::java(jdk, &["Waits", "late"]));
    let (recording, report, timed) = record_against_schedstat(&mut workload, flags, &what);
    workload.finish_unharmed();

    let off_cpu = recording.stacks(&["--off-cpu"]);
    for (class, cause) in
        [("Sleeping", "sleep"), ("Parking", "park"), ("Reading", "io"), ("Locking", "monitor")]
    {
        let (name, what) = (format!("Waits${class}"), format!("{what}: {class} blocked"));
        let measured = figure(&timed, &name);
        assert_near(number(&row(&report["tasks"], "type", &name)["blocked_ns"]), measured, 5.0, &what);
        let heaviest = list(&report["blocking"]).iter().find(|it| it["task"] == *name).unwrap();
        assert!(
            heaviest["cause"] == cause
                && heaviest["place"].as_str().unwrap().starts_with(&format!("{name}.block:")),
            "{heaviest}"
        );
        let within = off_cpu.iter().filter(|(stack, _)| stack.contains(&format!("{name}.block")));
        assert_near(
            within.map(|(_, micros)| micros * 1000).sum(),
            measured,
            5.0,
            &format!("{what}, as folded stacks"),
        );
    }
    let (workers, duration) = (list(&report["pools"][0]["workers"]), number(&report["duration_ns"]));
    assert_near(sum(workers, "join_ns"), figure(&timed, "join"), 5.0, &format!("{what}: joining"));
    let joining = list(&report["tasks"]).iter().filter(|task| task["type"] == "Waits$Joining");
    assert!(
        joining.map(|task| number(&task["blocked_ns"])).sum::<u64>() < figure(&timed, "join") / 20,
        "{what}"
    );
    let stuck = number(&row(&report["tasks"], "type", "Waits$Stuck")["blocked_ns"]);
    assert_near(stuck, duration, 1.0, &format!("{what}: asleep since before the recording"));
    assert!(
        !off_cpu.iter().any(|(stack, _)| stack.iter().any(|frame| frame.ends_with(".awaitWork"))),
        "{what}: idle workers"
    );

    let by_main = list(&report["pools"][0]["wakeups"]).iter().filter(|cell| cell["waker"].is_string());
    assert!(
        by_main.map(|cell| number(&cell["count"])).sum::<u64>() >= 16,
        "{what}: {}",
        report["pools"][0]["wakeups"]
    );
    assert!(
        sum(workers, "thinned_ns") < duration / 2 && number(&report["jvms"][0]["park_calls"]) >= 4,
        "{what}"
    );
    let longest = workers.iter().filter_map(|worker| worker["run_queue"]["max_ns"].as_u64()).max().unwrap();
    assert!(
        (500_000..sum(workers, "runnable_ns")).contains(&longest),
        "{what}: the longest wait for a CPU is {longest}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_storm_keeps_its_totals_and_says_that_its_timeline_is_thinned() {
    for jdk in [17, 21] {
        let what = format!("a storm on JDK {jdk}");
        let mut workload = Program::ready(&mut jdk::java(jdk, &["Storm"]));
        let (recording, report, counted) = record_against_schedstat(&mut workload, &[], &what);
        workload.finish_unharmed();

        let (pool, mut all_sleeps) = (&report["pools"][0], 0);
        for name in ["Storm$Ping", "Storm$Pong"] {
            let own: Vec<_> =
                list(&report["blocking"]).iter().filter(|it| it["task"] == name).cloned().collect();
            let [asleep, sleeps] = ["asleep", "sleeps"].map(|key| figure(&counted, &format!("{key} {name}")));

            assert_near(sum(&own, "count"), sleeps, 1.0, &format!("{what}: sleeps of {name}"));
            assert_near(
                number(&row(&report["tasks"], "type", name)["blocked_ns"]),
                asleep,
                5.0,
                &format!("{what}: {name} blocked"),
            );
            all_sleeps += sleeps;
        }
        println!(
            "{what}: {:.0} sleeps a second",
            all_sleeps as f64 * 1e9 / figure(&counted, "elapsed") as f64
        );
        let nap = list(&report["blocking"]).iter().find(|it| it["cause"] == "sleep").unwrap();
        assert_near(
            number(&nap["time_ns"]),
            figure(&counted, "napped"),
            5.0,
            &format!("{what}: the naps among the parks"),
        );
        let between_workers = list(&pool["wakeups"])
            .iter()
            .filter(|it| it["waker"].as_str().is_some_and(|name| name.contains("worker")));
        let woken: u64 = between_workers.map(|cell| number(&cell["count"])).sum();
        assert!(
            all_sleeps > 50_000 && woken >= all_sleeps - all_sleeps / 100,
            "{what}: {woken} wake-ups for {all_sleeps} sleeps"
        );

        println!("{what}: {:.0} steals a second", 3e14 / figure(&counted, "elapsed steals") as f64);
        assert_eq!(pool["steals"], figure(&counted, "steals"), "{what}");
        let placed: u64 =
            list(&pool["workers"]).iter().flat_map(|it| list(&it["timeline"]["steals"])).map(number).sum();
        assert!(
            placed > 0 && placed < 30_000 && pool["steals_timed"] == placed,
            "{what}: {placed} steals on the timeline"
        );
        assert!(
            sum(list(&pool["workers"]), "thinned_ns") > 0 && report["jvms"][0]["park_calls"].is_null(),
            "{what}"
        );
        assert_eq!(recording.text(&[]).matches("Thinned: ").count(), 2, "{what}");
    }
}

fn pools_show_spares_backlogs_and_helpers(jdk: u32) {
    let (recording, timed) = Recording::of_workload(Way::Launched, jdk::java(jdk, &["Crowd"]));
    let (report, what) = (recording.report(), format!("JDK {jdk}"));

    let (crowded, made) = (row(&report["pools"], "name", "crowded"), figure(&timed, "workers"));
    assert!(
        made >= 12 && crowded["most_workers"] == made && crowded["parallelism"] == 1,
        "{what}: {made} made, {crowded}"
    );
    let spares = &crowded["spares"][0];
    assert!(
        spares["count"] == figure(&timed, "spares")
            && spares["place"].as_str().unwrap().starts_with("Crowd.waitFor:"),
        "{what}: {spares}"
    );
    let live: Vec<_> = list(&crowded["timeline"]["workers"]).iter().map(number).collect();
    assert!(live[0] == 0 && live.contains(&made), "{what}: {live:?}");

    let queues = &row(&report["pools"], "name", "slow")["queues"];
    assert!((36..=40).contains(&number(&queues["most_submitted"])), "{what}: {queues}");
    assert_near(
        number(&queues["mean_wait_ns"]),
        figure(&timed, "mean wait"),
        10.0,
        &format!("{what}: submissions' mean wait"),
    );
    assert_near(
        number(&queues["longest_wait_ns"]),
        figure(&timed, "longest wait"),
        10.0,
        &format!("{what}: their longest wait"),
    );

    assert_eq!(timed["agents"], "0", "{what}: the agent's thread is in the program's group");
    let main = row(&row(&report["pools"], "name", "ForkJoinPool.commonPool")["workers"], "name", "main");
    assert!(main["helper"] == true && number(&main["on_cpu_ns"]) > 0, "{what}: {main}");
}

#[test]
#[ignore = "needs root"]
fn carriers_are_shown_pinned_by_the_frame_that_pins_them() {
    for (jdk, way) in [(21, Way::Launched), (21, Way::Late), (25, Way::Late)] {
        let (recording, timed) =
            Recording::of_workload_with(way, &["--attach"], jdk::java(jdk, &["Pinning"]));
        let (report, what) = (recording.report(), format!("JDK {jdk}, {way:?}"));
        for name in ["Pinning.guarded", "Pinning.polite", "Pinning$Request"] {
            assert!(number(&row(&report["tasks"], "type", name)["count"]) >= 1, "{what}: {name}");
        }
        let pinned = list(&report["pools"]).iter().flat_map(|pool| list(&pool["pinned"]));
        let found: Vec<_> = pinned.filter(|it| number(&it["time_ns"]) > 40_000_000).collect();
        // From JDK 24 on, a monitor pins nothing.
        let expected = [
            ("synchronized", "Pinning.guarded:", "Pinning.guarded"),
            ("class_init", "Pinning$Lazy.<clinit>:", "Pinning$Request"),
        ];
        let expected = &expected[usize::from(jdk >= 24)..];
        assert_eq!(found.len(), expected.len(), "{what}: {found:#?}");
        for (pin, (reason, frame, task)) in found.into_iter().zip(expected) {
            assert!(
                pin["reason"] == *reason
                    && pin["frame"].as_str().unwrap().starts_with(frame)
                    && pin["task"] == *task,
                "{what}: {pin}"
            );
            assert_near(
                number(&pin["time_ns"]),
                figure(&timed, reason),
                5.0,
                &format!("{what}: pinned by {reason}"),
            );
        }
    }
}

#[test]
#[ignore = "needs root"]
fn throttling_is_shown_beside_the_pools_parallelism() {
    let cgroup = Quota::of(0.5).expect("this test needs a cgroup with the CPU controller");
    let mut workload = Program::ready(&mut jdk::java(17, &["Spin"]));
    let recording = Recording::new();
    cgroup.hold(workload.pid()).unwrap();
    // The kernel's figures are to stand still while both read them.
    workload.signal(Signal::STOP);
    let recorder = recording.start(workload.pid(), &["--no-attach"]);
    let before = (cgroup.throttled_periods().unwrap(), cgroup.throttled_ns().unwrap());
    workload.signal(Signal::CONT);
    // On a busy machine it does not always get as much as its quota.
    wait_until("the quota has often held the JVM back", || {
        cgroup.throttled_periods().unwrap() >= before.0 + 8
            && cgroup.throttled_ns().unwrap() >= before.1 + 500_000_000
    });
    workload.signal(Signal::STOP);
    Recording::stop(recorder);
    let (periods, report) = (cgroup.throttled_periods().unwrap() - before.0, recording.report());
    workload.signal(Signal::CONT);
    workload.finish_unharmed();
    let limit = &report["pools"][0]["cpu_limit"];
    assert!(
        limit["quota_cpus"] == 0.5
            && periods >= 8
            && number(&limit["throttled_periods"]).abs_diff(periods) <= 1,
        "{periods}: {limit}"
    );
    assert!(
        number(&limit["throttled_ns"]) > 400_000_000
            && recording.text(&[]).contains("quota 0.5 CPUs, throttled"),
        "{limit}"
    );
}
