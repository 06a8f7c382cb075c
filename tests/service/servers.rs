//! Real servers from Maven Central. An idle one shows no real wait, and a loaded one has its slow line first.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::rows;
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, figure, list, number};
use crate::support::{jdk, scratch, wait_until};

fn jars(directory: &str) -> String {
    format!("{}/tools/{directory}/*", jdk::target_dir().display())
}

/// Returns the server's own sum of the time in its slow line.
fn request(port: u16) -> u64 {
    let (mut connection, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    connection.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    connection.read_to_string(&mut answer).unwrap();
    let time = answer.to_lowercase().lines().find_map(|line| line.strip_prefix("x-slow: ")?.parse().ok());
    time.unwrap_or_else(|| panic!("{answer}"))
}

/// Four clients make so many requests each.
fn load(port: u16, requests: usize) -> u64 {
    std::thread::scope(|scope| {
        let clients = [(); 4].map(|()| scope.spawn(move || (0..requests).map(|_| request(port)).max()));
        clients.into_iter().filter_map(|client| client.join().unwrap()).max().unwrap()
    })
}

fn real_waits(report: &Value) -> impl Iterator<Item = &Value> {
    list(&report["blocking"]).iter().filter(|row| row["idle"] == false)
}

/// A thread that does its housekeeping may meet a lock or a page fault, so a trace of waiting is allowed.
fn assert_idle(pid: u32) {
    let report = Recording::of_pid(pid, "1500ms", &["--no-attach"]).report();
    let lasting: Vec<_> = real_waits(&report)
        .filter(|row| number(&row["time_ns"]) > number(&report["duration_ns"]) / 20)
        .collect();
    let stacks: Vec<_> = lasting.iter().map(|row| format!("{} {}", row["kind"], row["stack"])).collect();
    assert!(stacks.is_empty() && !list(&report["blocking"]).is_empty(), "{}", stacks.join("\n"));
}

fn check(server: &str) {
    let (directory, source) = (scratch(), jdk::tests_dir().join("servers/Servers.java"));
    let flags =
        ["--release", "17", "-Xlint:all,-classfile,-path", "-Werror", "-cp", &jars("libraries"), "-d"];
    jdk::succeed(jdk::tool(21, "javac").args(flags).arg(directory.path()).arg(source));
    let home = directory.path().to_str().unwrap();
    let class_path = format!("{home}:{}", jars("libraries"));
    let mut workload = Program::start(&mut jdk::java(21, &["-cp", &class_path, "Servers", server, home]));
    let port = figure(&workload.until("ready"), "port") as u16;
    let before = load(port, 3);
    assert_idle(workload.pid());

    let recording = Recording::new();
    let recorder = recording.start(workload.pid(), &["--no-attach"]);
    let waited = load(port, 25) - before;
    Recording::stop(recorder);
    let (report, text) = (recording.report(), recording.text(&[]));
    assert!(rows(&text, "Blocked")[0].contains(" Servers.slow:"), "{text}");
    assert_near(number(&real_waits(&report).next().unwrap()["time_ns"]), waited, 10.0, server);
}

#[test]
#[ignore = "needs root"]
fn tomcat_with_hikari() {
    check("tomcat");
}

#[test]
#[ignore = "needs root"]
fn reactor_netty() {
    check("reactor");
}

mod thorough {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn jetty() {
        check("jetty");
    }

    #[test]
    #[ignore = "needs root"]
    fn kotlin_coroutines() {
        check("coroutines");
    }

    fn kafka_properties(directory: &Path, [broker, controller]: [u16; 2]) -> String {
        format!(
            "process.roles=broker,controller
            node.id=1
            listeners=PLAINTEXT://127.0.0.1:{broker},CONTROLLER://127.0.0.1:{controller}
            controller.listener.names=CONTROLLER
            controller.quorum.voters=1@127.0.0.1:{controller}
            log.dirs={}/log",
            directory.display()
        )
    }

    #[test]
    #[ignore = "needs root"]
    fn an_idle_kafka_broker() {
        let ports = [(); 2]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|it| it.local_addr().unwrap().port());
        let directory = scratch();
        let file = directory.path().join("server.properties");
        std::fs::write(&file, kafka_properties(directory.path(), ports)).unwrap();
        let java = |words: &[&str]| {
            jdk::java(21, &[&["-cp", &jars("kafka")], words, &[file.to_str().unwrap()]].concat())
        };
        jdk::succeed(&mut java(&["kafka.tools.StorageTool", "format", "-t", "MkU3OEVBNTcwNTJENDM2Qk", "-c"]));
        let broker = Program::start(&mut java(&["kafka.Kafka"]));
        wait_until("the broker listens", || TcpStream::connect(("127.0.0.1", ports[0])).is_ok());
        std::thread::sleep(Duration::from_secs(3));
        assert_idle(broker.pid());
    }
}
