//! Totals and labels arrive whole in Prometheus and in the collector.

use std::collections::BTreeMap;
use std::fs;
use std::time::UNIX_EPOCH;

use super::{LISTEN, Server, report, serve};
use crate::exports::{CLASS, HOSTILE, POOL};
use crate::support::back_ends::{Collector, Prometheus, Sample, assert_promtool_accepts};
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, list, number, row};
use crate::support::sandbox::Cgroup;
use crate::support::{jdk, scratch, wait_until};

const POD: &str = "6c1f0a52-9d1e-4b7a-8f53-0e2d7c9b41aa";

/// Puts a process where Kubernetes would, and gives its container's id.
fn contain(pid: u32) -> (Cgroup, String) {
    let id = format!("{pid:064x}");
    let cgroup =
        Cgroup::new(&format!("kubepods-pod{}.slice/cri-containerd-{id}.scope", POD.replace('-', "_")));
    fs::write(cgroup.inner.join("cgroup.procs"), pid.to_string()).unwrap();
    (cgroup, id)
}

/// By the kernel's account.
fn cpu_time(pid: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let accounts = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    accounts.map(|account| account.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
#[ignore = "needs root"]
fn prometheus_has_the_workloads_own_counts_and_every_name_as_text() {
    let mut counting = Program::ready(&mut jdk::java(21, &["-Xmn2m", "Counting", "late"]));
    let mut named = Program::ready(&mut jdk::java(17, &["Exported", HOSTILE]));
    let ((_cgroup, container), directory) = (contain(counting.pid()), scratch());
    let flags = [LISTEN, "--interval=1", "-F499", "--alloc", "--pid", &named.pid().to_string(), "--dir"];
    let server = Server::start(serve(counting.pid(), &flags).arg(directory.path()));
    let prometheus = Prometheus::scraping(server.address());
    let counted = counting.step("done");
    named.step("done");
    wait_until("the spare threads raise a finding", || server.metric("fjbpf_finding_ratio").is_some());

    let expected = |prefix: &str| -> BTreeMap<_, f64> {
        counted
            .iter()
            .filter_map(|(key, count)| Some((key.strip_prefix(prefix)?.to_owned(), count.parse().unwrap())))
            .collect()
    };
    let of_counting = |metric: &str, label| {
        let series = format!(r#"fjbpf_{metric}_total{{process="Counting",container_id="{container}"}}"#);
        prometheus.query(&format!("sum by ({label}) ({series}) > 0"), label)
    };
    wait_until("the last counts are scraped", || {
        of_counting("tasks", "task") == expected("count ")
            && prometheus.query("fjbpf_tasks_total", "task").contains_key(CLASS)
    });
    for which in ["stolen", "forked", "unforked"] {
        assert_eq!(of_counting(&format!("tasks_{which}"), "task"), expected(&format!("{which} ")));
    }
    for which in ["steals", "submissions"] {
        assert_eq!(of_counting(which, "process")["Counting"], expected(which).values().sum::<f64>());
    }
    let pools = prometheus.query("fjbpf_pool_parallelism", "pool");
    assert_eq!([pools["lifo-with-a-long-name"], pools[POOL]], [4.0, 3.0]);
    assert_eq!(prometheus.query("fjbpf_pool_queued_tasks", "queue").len(), 2);
    assert_eq!(prometheus.query("fjbpf_samples_lost_total + fjbpf_events_lost_total", "job")["fjbpf"], 0.0);
    assert_promtool_accepts(&server.page());

    // The counters are sums of seconds, and must come to what the run as a whole does.
    named.finish_unharmed();
    let pid = counting.pid();
    counting.signal(rustix::process::Signal::STOP);
    let mut last = Vec::new();
    wait_until("the counters rest", || {
        std::thread::sleep(std::time::Duration::from_millis(1100));
        let now = ["fjbpf_samples_total", "fjbpf_gc_pause_seconds_total"].map(|name| server.metric(name));
        std::mem::replace(&mut last, now.into()) == last
    });
    let sum =
        |metric: &str, label| prometheus.query(&format!("sum by ({label}) (fjbpf_{metric}_total)"), label);
    let [cpu, blocked, allocated] =
        ["cpu_seconds", "blocked_seconds", "allocated_bytes"].map(|it| sum(&format!("task_{it}"), "task"));
    let (collections, pauses) = (sum("gc_collections", "process"), sum("gc_pause_seconds", "process"));
    let states = sum("worker_seconds", "state");
    server.stop();
    let whole = report(directory.path(), &[]);
    let nanos = |seconds: f64| (seconds * 1e9).round() as u64;
    for task in ["Counting$Fib", "Exported$Split"] {
        assert_near(nanos(cpu[task]), number(&row(&whole["tasks"], "type", task)["cpu_ns"]), 0.001, task);
    }
    let [napping, split] =
        ["Exported$Napping", "Exported$Split"].map(|task| row(&whole["tasks"], "type", task));
    assert_near(nanos(blocked["Exported$Napping"]), number(&napping["blocked_ns"]), 1.0, "blocked time");
    assert_eq!(allocated["Exported$Split"] as u64, split["alloc_bytes"]);
    let jvm = list(&whole["jvms"]).iter().find(|jvm| jvm["pid"] == pid).unwrap();
    assert!(
        collections["Counting"] > 0.0 && collections["Counting"] as u64 == jvm["gc_count"],
        "{collections:?}"
    );
    assert_near(nanos(pauses["Counting"]), number(&jvm["gc_pause_ns"]), 0.001, "pauses");
    let workers = list(&whole["pools"])
        .iter()
        .flat_map(|pool| list(&pool["workers"]))
        .filter(|it| it["helper"] == false);
    for state in ["on_cpu", "runnable", "blocked", "join", "gc"] {
        let time = workers.clone().map(|worker| number(&worker[format!("{state}_ns")])).sum();
        assert_near(nanos(states[state]), time, 2.0, state);
    }
    assert_eq!(row(&whole["processes"], "name", "Counting")["container"], container);
    counting.signal(rustix::process::Signal::CONT);
    counting.finish_unharmed();
}

#[test]
#[ignore = "needs root"]
fn the_collector_has_every_stack_with_its_labels_through_tls() {
    let (collector, directory) = (Collector::start(), scratch());
    let mut workload = Program::ready(&mut jdk::java(17, &["Exported", HOSTILE]));
    let (pid, now) = (workload.pid(), || UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
    let ((_cgroup, container), started) = (contain(pid), now());
    let mut command = serve(pid, &["--interval=1", "-F1999", "--alloc", "--otlp-attribute=zone=b", "--dir"]);
    command
        .arg(directory.path())
        .args(collector.flags())
        .env("OTEL_RESOURCE_ATTRIBUTES", "zone=a, team=x%2Cy");
    let server = Server::start(&mut command);
    let before = cpu_time(pid);
    std::thread::sleep(std::time::Duration::from_millis(700));
    workload.step("done");
    let spent = cpu_time(pid) - before;
    let said = server.stop();
    workload.finish_unharmed();

    let (profiles, samples) = collector.received();
    assert!(
        said.said(&format!("profiles sent: {profiles}; dropped: none")),
        "{profiles}: {:#?}",
        said.output
    );
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    for Sample { attributes, time, .. } in &samples {
        let keys =
            ["service.name", "process.pid", "host.name", "container.id", "k8s.pod.uid", "zone", "team"];
        assert_eq!(
            keys.map(|key| &*attributes[key]),
            ["Exported", &pid.to_string(), &host, &container, POD, "b", "x,y"]
        );
        assert!(started < time.start && time.start < time.end && time.end < now(), "{time:?}");
    }
    assert!(samples.iter().any(|it| it.time != samples[0].time));
    let of_kind = |kind: &'static str| samples.iter().filter(move |sample| sample.kind == kind);
    assert_near(of_kind("samples/count").map(|it| it.value * it.period).sum(), spent, 10.0, "CPU time");

    let recording = Recording::at(directory);
    let mut stacks = BTreeMap::<_, u64>::new();
    for sample in of_kind("samples/count") {
        *stacks.entry(sample.stack.clone()).or_default() += sample.value;
    }
    assert!(stacks == recording.stacks(&[]).into_iter().collect(), "{stacks:#?}");
    let labelled = |kind, key: &str, value: &str| -> u64 {
        of_kind(kind)
            .filter(|it| it.attributes.get(key).is_some_and(|it| it == value))
            .map(|it| it.value)
            .sum()
    };
    let whole = recording.report();
    let worker = &whole["pools"][0]["workers"][0];
    let (tid, name) = (worker["tid"].to_string(), crate::exports::escaped(&worker["name"]));
    for (key, value, flags) in [
        ("fjbpf.task.type", "Exported$Split", ["--task", "Exported$Split"]),
        ("fjbpf.task.type", CLASS, ["--task", "=1+1**"]),
        ("fjbpf.pool.name", POOL, ["--thread", "=1+1**"]),
        ("thread.name", &name, ["--thread", &tid]),
        ("thread.id", &tid, ["--thread", &tid]),
    ] {
        let expected = number(&report(&recording.path, &flags)["samples"]["total"]);
        assert!(
            expected > 0 && labelled("samples/count", key, value) == expected,
            "{key} {value}: {expected}"
        );
    }
    let [napping, split] =
        ["Exported$Napping", "Exported$Split"].map(|task| row(&whole["tasks"], "type", task));
    let blocked = labelled("off_cpu/nanoseconds", "fjbpf.task.type", "Exported$Napping");
    assert_near(blocked, number(&napping["blocked_ns"]), 1.0, "blocked time");
    assert_eq!(labelled("alloc_space/bytes", "fjbpf.task.type", "Exported$Split"), split["alloc_bytes"]);
}
