//! What the JVM does for itself, held against its own beans and logs.

use std::fs;

use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};
use serde_json::Value;

use crate::support::program::Program;
use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::{fjbpf, jdk, on_every_jdk, scratch};

on_every_jdk! {
    collections_and_pauses_match_the_jvms_own [11, 21],
    start_up_is_seen_from_the_first_instruction [17, 25],
    allocations_match_the_threads_own_count [11, 25],
}

/// The pauses in a GC log. JDK 11's Serial logs a full collection again, as the young one that it ran inside.
fn logged_pauses(log: &str) -> u64 {
    let mut latest = 0;
    let pause = |line: &str| {
        let (figure, scale) = match line.split_once("GC(").and_then(|(_, rest)| rest.split_once(") Pause ")) {
            Some((number, rest)) => {
                let figure = rest.strip_suffix("ms")?.rsplit(' ').next()?;
                let number = number.parse().unwrap();
                (number >= std::mem::replace(&mut latest, number)
                    || !rest.starts_with("Young (Allocation Failure)"))
                .then_some((figure, 1e6))?
            }
            None => (
                line.strip_suffix(" secs]").filter(|_| !line.contains("concurrent"))?.rsplit(' ').next()?,
                1e9,
            ),
        };
        Some((figure.parse::<f64>().unwrap() * scale) as u64)
    };
    log.lines().filter_map(pause).sum()
}

fn collections_and_pauses_match_the_jvms_own(jdk: u32) {
    let collectors = ["G1", "Parallel", "Serial", "Shenandoah"].into_iter();
    for (index, collector) in collectors.filter(|name| *name != "Shenandoah" || jdk >= 17).enumerate() {
        let (what, directory) = (format!("{collector} on JDK {jdk}"), scratch());
        let log = directory.path().join("gc.log");
        let logging = if jdk == 8 {
            format!("-Xloggc:{}", log.display())
        } else {
            format!("-Xlog:gc:file={}", log.display())
        };
        let java = jdk::java(
            jdk,
            &[
                &format!("-XX:+Use{collector}GC"),
                "-XX:ParallelGCThreads=2",
                "-Xmx192m",
                // Shenandoah's usual pauses are shorter than writing their log lines, which its own timer leaves out.
                "-XX:-ExplicitGCInvokesConcurrent",
                &logging,
                "Garbage",
            ],
        );
        // A pause in which the collector waits for a CPU would have too little of its CPU time.
        let java = crate::support::wrapped(&["nice", "-n", "-20"], &java);
        let (recording, printed) =
            Recording::of_workload([Way::Launched, Way::Late][(index + jdk as usize) % 2], java);
        let report = recording.report();
        let jvm = &report["jvms"][0];

        let has_usdt = jdk::succeed(std::process::Command::new("readelf").arg("-n").arg(jdk::library(jdk)))
            .contains("stapsdt");
        assert_eq!(jvm["probes"], if has_usdt { "usdt" } else { "symbols" }, "{what}");
        assert!(
            figure(&printed, "collections") >= 5 && jvm["gc_count"] == figure(&printed, "collections"),
            "{what}: {printed:?} {}",
            jvm["gc_count"]
        );
        let paused = number(&jvm["gc_pause_ns"]);
        assert_near(
            paused,
            logged_pauses(&fs::read_to_string(&log).unwrap()),
            10.0,
            &format!("{what}, by {}: pauses", jvm["probes"]),
        );
        assert_eq!(
            list(&jvm["pauses"]).iter().map(|pause| number(&pause["total_ns"])).sum::<u64>(),
            paused,
            "{what}"
        );
        assert!(
            number(&jvm["safepoints"]["total_ns"]) > paused && number(&jvm["cpu"]["gc_ns"]) > paused / 4,
            "{what}: {}",
            jvm["cpu"]
        );

        // The worker sleeps for the collector and for nothing else.
        let (worker, litter) =
            (&report["pools"][0]["workers"][0], row(&report["tasks"], "type", "Garbage$Litter"));
        assert!(
            number(&worker["gc_ns"]) > 20 * number(&litter["blocked_ns"]),
            "{what}: {} {}",
            worker["gc_ns"],
            report["blocking"]
        );
        let phases = if collector == "Shenandoah" { &jvm["concurrent"] } else { &jvm["pauses"] };
        assert_eq!(phases[0]["balance"].is_null(), collector == "Serial", "{what}: {phases}");
        assert_eq!(list(&jvm["gc_workers"]).is_empty(), collector == "Serial", "{what}");

        let highest =
            |series: &str| list(&jvm["timeline"][series]).iter().filter_map(Value::as_u64).max().unwrap();
        assert_near(highest("classes"), figure(&printed, "classes"), 5.0, &format!("{what}: classes"));
        assert!(
            highest("threads").abs_diff(figure(&printed, "threads")) <= 2,
            "{what}: {printed:?} {}",
            jvm["timeline"]
        );
        // It keeps 300,000 arrays of 80 bytes.
        assert!(
            (24_000_000..=192 << 20).contains(&highest("heap_used_bytes")),
            "{what}: {}",
            jvm["timeline"]
        );
    }
}

/// The kernel may otherwise wake both on one, and a pause is over before it moves either.
fn give_each_gc_worker_a_cpu(pid: u32) {
    let allowed = sched_getaffinity(None).unwrap();
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu));
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|thread| thread.unwrap());
    let workers: Vec<_> = threads
        .filter(|it| {
            fs::read_to_string(it.path().join("comm")).is_ok_and(|name| name.starts_with("GC Thread#"))
        })
        .collect();
    assert_eq!(workers.len(), 2);
    for worker in workers {
        let mut own = CpuSet::new();
        own.set(cpus.next().expect("this test needs two CPUs"));
        sched_setaffinity(Pid::from_raw(worker.file_name().to_str().unwrap().parse().unwrap()), &own)
            .unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn a_longer_work_stride_shows_as_imbalance() {
    for (jdk, collector) in [(17, "G1"), (25, "Parallel")] {
        let imbalance = |elements: u32| {
            let options = [format!("-XX:+Use{collector}GC"), format!("-XX:ParGCArrayScanChunk={elements}")];
            let fixed = [
                "-XX:ParallelGCThreads=2",
                "-Xms512m",
                "-Xmn300m",
                "-XX:+AlwaysPreTouch",
                "-XX:G1HeapRegionSize=32m",
                "-XX:-UseDynamicNumberOfGCThreads",
                "Garbage",
                "wide",
            ];
            let java = jdk::java(jdk, &[&[&*options[0], &options[1]][..], &fixed].concat());
            // A worker that waits for a CPU through most of a short pause leaves all the work to the other.
            let mut workload = Program::ready(&mut crate::support::wrapped(&["nice", "-n", "-20"], &java));
            let (recording, pid) = (Recording::new(), workload.pid());
            give_each_gc_worker_a_cpu(pid);
            recording.step(&mut workload, pid, &[]);
            workload.finish_unharmed();
            let jvm = recording.report()["jvms"][0].take();
            let phase = list(&jvm["pauses"]).iter().max_by_key(|pause| number(&pause["count"])).unwrap();
            println!("{collector}, stride {elements}: {phase}");
            phase["balance"]["imbalance"].as_f64().unwrap()
        };
        let (short, long) = (imbalance(1024), imbalance(100_000_000));
        assert!(long > 1.7 && long > short + 0.1, "{collector}: the imbalance went from {short} to {long}");
    }
}

fn start_up_is_seen_from_the_first_instruction(jdk: u32) {
    let (what, recording, directory) = (format!("JDK {jdk}"), Recording::new(), scratch());
    let log = directory.path().join("init.log");
    let logging =
        if jdk == 8 { "-Xmixed".into() } else { format!("-Xlog:class+init=info:file={}", log.display()) };
    let mut run = Program::start(&mut recording.launching(&[], &jdk::java(jdk, &[&logging, "Hello"])));
    let timed = run.until("done");
    run.finish_unharmed();
    let report: Value = serde_json::from_str(&recording.text(&["--json", "--tree"])).unwrap();
    let jvm = &report["jvms"][0];

    let (inner, outer) = (figure(&timed, "inner"), figure(&timed, "outer"));
    let class = |name: &str, key: &str| number(&row(&jvm["class_inits"], "class", name)[key]);
    assert_eq!(jvm["class_inits"][0]["class"], "Hello$Inner", "{what}");
    assert_near(
        class("Hello$Outer", "total_ns"),
        outer,
        10.0,
        &format!("{what}: an initialiser's total time"),
    );
    assert_near(class("Hello$Inner", "self_ns"), inner, 10.0, &format!("{what}: its own time"));
    assert!(class("Hello$Outer", "self_ns") <= class("Hello$Outer", "total_ns") - inner, "{what}");
    assert!(class("java.lang.Object", "count") == 1 && class("java.lang.String", "count") == 1, "{what}");
    for line in fs::read_to_string(log).unwrap_or_default().lines().filter(|line| !line.contains("Lambda")) {
        line.split_once("Initializing '")
            .and_then(|(_, rest)| rest.split_once('\''))
            .inspect(|(name, _)| _ = class(&name.replace('/', "."), "count"));
    }
    assert!(
        number(&row(&jvm["compilations"], "name", "Hello.spin")["count"]) >= 1
            && number(&jvm["jit_cpu_ns"]) > 0,
        "{what}"
    );

    let calls = list(&report["call_tree"]);
    let roots = calls.iter().filter(|call| call["depth"] == 0);
    assert_eq!(
        roots.map(|call| number(&call["total_ns"])).sum::<u64>(),
        report["processes"][0]["cpu_ns"],
        "{what}"
    );
    for (name, tier) in
        [("Threads::create_vm", "native"), ("Hello.main", "interpreted"), ("Hello.spin", "compiled")]
    {
        assert!(
            calls.iter().any(|call| call["name"] == name && call["tier"] == tier),
            "{what}: no {tier} {name}"
        );
    }
    let text = recording.text(&[]);
    let headings: Vec<_> = text.lines().skip(2).filter(|line| line.starts_with(char::is_uppercase)).collect();
    assert!(
        headings[..2] == ["Findings", "JVM"]
            && headings.contains(&"Class initialisers")
            && headings.contains(&"Call tree"),
        "{text}"
    );
}

fn allocations_match_the_threads_own_count(jdk: u32) {
    let (what, way) = (format!("JDK {jdk}"), if [11, 21].contains(&jdk) { Way::Launched } else { Way::Late });
    let (recording, counted) =
        Recording::of_workload_with(way, &["--alloc"], jdk::java(jdk, &["-XX:+UseSerialGC", "Allocating"]));
    let report = recording.report();
    if jdk == 8 {
        assert!(report["allocations"].is_null() && report["tasks"][0]["alloc_bytes"].is_null(), "{what}");
        assert!(report["warnings"][0].as_str().unwrap().contains("JDK 11"), "{}", report["warnings"]);
        let refused = fjbpf(&["report", "--alloc"]).arg(&recording.path).output().unwrap();
        return assert!(
            refused.status.code() == Some(1)
                && String::from_utf8_lossy(&refused.stderr).contains("record again with --alloc")
        );
    }
    let stacks = recording.stacks(&["--alloc"]);
    for (task, class) in [("Allocating$Points", "Allocating$Point"), ("Allocating$Buffers", "int[]")] {
        let ends = [format!("{task}.allocate"), class.into()];
        let estimates = [
            ("task type", number(&row(&report["tasks"], "type", task)["alloc_bytes"])),
            ("class", number(&row(&report["allocations"]["classes"], "class", class)["bytes"])),
            (
                "stack",
                stacks.iter().filter(|(stack, _)| stack.ends_with(&ends)).map(|(_, bytes)| bytes).sum(),
            ),
        ];
        for (by, bytes) in estimates {
            assert_near(
                bytes,
                figure(&counted, task),
                15.0,
                &format!("{what}: allocation of {class} by {by}"),
            );
        }
    }
}
