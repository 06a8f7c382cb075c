//! Real servers from Maven Central. An idle one shows no real wait, and a loaded one has its slow line, its small pool and its lock first.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::rows;
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, figure, list, number, row};
use crate::support::{jdk, scratch, wait_until};

fn jars(directory: &str) -> String {
    format!("{}/tools/{directory}/*", jdk::target_dir().display())
}

/// Returns the class path.
fn compile(class: &str, libraries: &str, into: &Path) -> String {
    let source = jdk::tests_dir().join(format!("servers/{class}.java"));
    let flags = ["--release", "17", "-Xlint:all,-classfile,-path", "-Werror", "-cp", &jars(libraries), "-d"];
    jdk::succeed(jdk::tool(21, "javac").args(flags).arg(into).arg(source));
    format!("{}:{}", into.display(), jars(libraries))
}

/// Returns the server's own sums: of the time in its slow line, and in its queue or else 0.
fn request(port: u16) -> (u64, u64) {
    let (mut connection, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    connection.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    connection.read_to_string(&mut answer).unwrap();
    let answer = answer.to_lowercase();
    let sums = answer.lines().find_map(|line| line.strip_prefix("x-slow: ")?.split_once(' '));
    sums.map(|(slow, queued)| (slow.parse().unwrap(), queued.parse().unwrap()))
        .unwrap_or_else(|| panic!("{answer}"))
}

/// Eight clients make so many requests each. Returns the last sums, and the time of all the requests together.
fn load(port: u16, requests: usize) -> ((u64, u64), u64) {
    let client = move || {
        let start = Instant::now();
        ((0..requests).map(|_| request(port)).max().unwrap(), start.elapsed().as_nanos() as u64)
    };
    std::thread::scope(|scope| {
        let results = [(); 8].map(|()| scope.spawn(client)).map(|client| client.join().unwrap());
        (results.iter().map(|it| it.0).max().unwrap(), results.iter().map(|it| it.1).sum())
    })
}

fn real_waits(report: &Value) -> impl Iterator<Item = &Value> {
    list(&report["blocking"]).iter().filter(|row| row["idle"] == false)
}

/// A thread that does its housekeeping may meet a lock or a page fault, so a trace of waiting is allowed.
fn assert_idle(pid: u32, flag: &str) {
    // That is long enough for a hang to be found, and an idle server must not be taken for one.
    let report = Recording::of_pid(pid, "2600ms", &[flag]).report();
    assert_eq!(list(&report["findings"]), &[] as &[Value]);
    let lasting: Vec<_> = real_waits(&report)
        .filter(|row| number(&row["time_ns"]) > number(&report["duration_ns"]) / 20)
        .collect();
    let stacks: Vec<_> = lasting.iter().map(|row| format!("{} {}", row["kind"], row["stack"])).collect();
    assert!(stacks.is_empty() && !list(&report["blocking"]).is_empty(), "{}", stacks.join("\n"));
}

/// Returns the recording, the time in the slow line, and that in the queue.
fn record_load(workload: &Program, port: u16, flag: &str, requests: usize) -> (Recording, u64, u64) {
    let ((before, _), recording) = (load(port, 1), Recording::new());
    let recorder = recording.start(workload.pid(), &[flag]);
    let (after, in_all) = load(port, requests);
    Recording::stop(recorder);
    let waited = after.0 - before.0;
    // Unless the server tells, it is what the clients waited beyond the slow line.
    (recording, waited, if after.1 > 0 { after.1 - before.1 } else { in_all - waited })
}

/// `small_pool` is the class of the executor that requests queue for. Returns the reports without the agent and with it.
fn check(server: &str, small_pool: Option<&str>) -> [Value; 2] {
    let directory = scratch();
    let (home, class_path) =
        (directory.path().to_str().unwrap(), compile("Servers", "libraries", directory.path()));
    let mut workload = Program::start(&mut jdk::java(21, &["-cp", &class_path, "Servers", server, home]));
    let port = figure(&workload.until("ready"), "port") as u16;
    load(port, 2);
    assert_idle(workload.pid(), "--no-attach");

    let reports = ["--no-attach", "--attach"].map(|flag| {
        let (recording, waited, queued) = record_load(&workload, port, flag, 20);
        let (report, text) = (recording.report(), recording.text(&[]));
        assert!(rows(&text, "Blocked")[0].contains(" Servers.slow:"), "{text}");
        let slow =
            real_waits(&report).filter(|it| is_at(it, "Servers.slow:")).map(|it| number(&it["time_ns"]));
        assert_near(slow.sum(), waited, 10.0, server);
        if let Some(class) = small_pool {
            let is_first = |it: &&Value| {
                rows(&text, "Executors")[0].ends_with(&format!(" {}", it["name"].as_str().unwrap()))
            };
            let first = list(&report["executors"]).iter().find(is_first).unwrap();
            assert_eq!(first["class"], class, "{text}");
            assert_near(number(&first["queue_wait"]["total_ns"]), queued, 15.0, "the time in the queue");
            if flag == "--attach" {
                assert!(first["queue_wait"]["estimated"] == false && first["rejected"] == 0, "{first}");
                let timed = number(&first["queue_wait"]["mean_ns"]) * number(&first["executed"]);
                assert_near(timed, queued, 15.0, "the time in the queue, by the agent");
                assert!(real_waits(&report).next().unwrap()["task"].is_string(), "{text}");
            }
        }
        report
    });
    assert_idle(workload.pid(), "--attach");

    std::fs::write(directory.path().join("locked"), "").unwrap();
    let (recording, ..) = record_load(&workload, port, "--no-attach", 4);
    assert_locked(&recording, "Servers$Cache", "Servers.slow:");
    reports
}

fn is_at(row: &Value, place: &str) -> bool {
    row["place"].as_str().is_some_and(|it| it.starts_with(place))
}

fn assert_locked(recording: &Recording, class: &str, holder: &str) {
    let (first, text) = (recording.report()["locks"][0].take(), recording.text(&[]));
    assert!(first["class"] == class && is_at(&first["holders"][0], holder), "{first}");
    assert!(rows(&text, "Locks")[0].contains(class) && rows(&text, "Locks")[1].contains(holder), "{text}");
}

#[test]
#[ignore = "needs root"]
fn tomcat_with_hikari() {
    check("tomcat", Some("org.apache.tomcat.util.threads.ThreadPoolExecutor"));
}

#[test]
#[ignore = "needs root"]
fn reactor_netty() {
    let [report, with_agent] = check("reactor", Some("java.util.concurrent.ThreadPoolExecutor"));
    // Each answer is handed to an event loop.
    let loops = row(&report["executors"], "class", "io.netty.channel.epoll.EpollEventLoop");
    assert!(
        number(&loops["executed"]) >= 160
            && loops["busy"].as_f64() < Some(0.5)
            && loops["most_queued"].is_u64(),
        "{loops}"
    );
    let loops = row(&with_agent["executors"], "class", "io.netty.channel.epoll.EpollEventLoop");
    assert!(loops["queue_wait"]["estimated"] == false && loops["queue_wait"]["p99_ns"].is_u64(), "{loops}");
}

mod thorough {
    use super::*;

    /// Its requests either wait, or fill the CPUs. The pool of connections has enough for the eight clients.
    #[test]
    #[ignore = "needs root"]
    fn a_loaded_server_with_enough_threads_has_no_finding() {
        let directory = scratch();
        let (home, class_path) =
            (directory.path().to_str().unwrap(), compile("Servers", "libraries", directory.path()));
        for server in ["tomcat", "reactor"] {
            for (slow, requests) in [("-Dslow=10", 250), ("-Dslow=0", 1000)] {
                let words = ["-cp", &class_path, "-Dthreads=50", slow, "Servers", server, home];
                let mut workload = Program::start(&mut jdk::java(21, &words));
                let port = figure(&workload.until("ready"), "port") as u16;
                for flag in ["--no-attach", "--attach"] {
                    let recording = Recording::new();
                    load(port, 100);
                    let recorder = recording.start(workload.pid(), &[flag]);
                    load(port, requests);
                    Recording::stop(recorder);
                    assert_eq!(
                        list(&recording.report()["findings"]),
                        &[] as &[Value],
                        "{server} {slow} {flag}"
                    );
                }
            }
        }
    }

    /// The first recording has it warming up, and the others have it warm.
    #[test]
    #[ignore = "needs root"]
    fn a_loaded_tomcat_has_no_leak() {
        let directory = scratch();
        let (home, class_path) =
            (directory.path().to_str().unwrap(), compile("Servers", "libraries", directory.path()));
        let words = ["-cp", &class_path, "-Xmn24m", "-Dthreads=50", "-Dslow=0", "Servers", "tomcat", home];
        let mut workload = Program::start(&mut jdk::java(21, &words));
        let port = figure(&workload.until("ready"), "port") as u16;
        for flags in [&[][..], &["--native-memory"], &["--live"], &[]] {
            let (recording, start) = (Recording::new(), Instant::now());
            let recorder = recording.start(workload.pid(), flags);
            while start.elapsed().as_secs() < 15 {
                load(port, 200);
            }
            Recording::stop(recorder);
            let report = recording.report();
            assert!(number(&report["jvms"][0]["gc_count"]) > 5, "{}", recording.text(&[]));
            assert!(
                list(&report["findings"]).iter().all(|it| it["kind"] != "leak"),
                "{}",
                recording.text(&[])
            );
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn jetty() {
        let [report, _] = check("jetty", Some("Servers$TimedPool"));
        assert!(
            number(&row(&report["executors"], "name", "jetty")["executed"]) >= 160,
            "{}",
            report["executors"]
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn kotlin_coroutines() {
        check("coroutines", None);
    }

    fn kafka_properties(directory: &Path, [broker, controller]: [u16; 2]) -> String {
        format!(
            "process.roles=broker,controller
            node.id=1
            num.io.threads=2
            authorizer.class.name=SlowAuthorizer
            listeners=PLAINTEXT://127.0.0.1:{broker},CONTROLLER://127.0.0.1:{controller}
            controller.listener.names=CONTROLLER
            controller.quorum.voters=1@127.0.0.1:{controller}
            log.dirs={}/log",
            directory.display()
        )
    }

    /// Eight clients each ask so many times for a topic's metadata. Returns the time of all the requests together.
    fn describe_topic(port: u16, topic: &str, requests: usize) -> u64 {
        // Version 4 of the request, with no client's name, one topic, and no wish to create that.
        let head = [0, 3, 0, 4, 0, 0, 0, 1, 255, 255, 0, 0, 0, 1, 0, topic.len() as u8];
        let body = [&head, topic.as_bytes(), &[0]].concat();
        let request = [&(body.len() as u32).to_be_bytes()[..], &body].concat();
        let client = || {
            let (mut connection, start) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), Instant::now());
            for _ in 0..requests {
                let mut len = [0; 4];
                connection.write_all(&request).and_then(|()| connection.read_exact(&mut len)).unwrap();
                connection.read_exact(&mut vec![0; u32::from_be_bytes(len) as usize]).unwrap();
            }
            start.elapsed().as_nanos() as u64
        };
        std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(client)).map(|it| it.join().unwrap()).iter().sum()
        })
    }

    #[test]
    #[ignore = "needs root"]
    fn a_kafka_broker() {
        let ports = [(); 2]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|it| it.local_addr().unwrap().port());
        let directory = scratch();
        let file = directory.path().join("server.properties");
        std::fs::write(&file, kafka_properties(directory.path(), ports)).unwrap();
        let class_path = compile("SlowAuthorizer", "kafka", directory.path());
        let java = |words: &[&str]| {
            jdk::java(21, &[&["-cp", &class_path], words, &[file.to_str().unwrap()]].concat())
        };
        jdk::succeed(&mut java(&["kafka.tools.StorageTool", "format", "-t", "MkU3OEVBNTcwNTJENDM2Qk", "-c"]));
        let broker = Program::start(&mut java(&["kafka.Kafka"]));
        wait_until("the broker listens", || TcpStream::connect(("127.0.0.1", ports[0])).is_ok());
        std::thread::sleep(Duration::from_secs(3));
        assert_idle(broker.pid(), "--no-attach");

        let record = |topic: &str, requests| {
            describe_topic(ports[0], topic, 1);
            let recording = Recording::new();
            let recorder = recording.start(broker.pid(), &["--no-attach"]);
            let in_all = describe_topic(ports[0], topic, requests);
            Recording::stop(recorder);
            (recording, in_all)
        };
        let (recording, in_all) = record("slow", 20);
        let (report, text, slow) = (recording.report(), recording.text(&[]), 160 * 40_000_000);
        assert!(rows(&text, "Blocked")[0].contains(" SlowAuthorizer.slow:"), "{text}");
        assert_near(number(&real_waits(&report).next().unwrap()["time_ns"]), slow, 10.0, "Kafka");
        let handlers = row(&report["executors"], "class", "kafka.network.RequestChannel");
        assert!(
            rows(&text, "Executors")[0].ends_with("request-handler") && number(&handlers["executed"]) >= 160,
            "{text}"
        );
        assert_near(
            number(&handlers["queue_wait"]["total_ns"]),
            in_all - slow,
            15.0,
            "the time in Kafka's queue",
        );
        assert_locked(&record("locked", 4).0, "SlowAuthorizer", "SlowAuthorizer.slow:");
    }
}
