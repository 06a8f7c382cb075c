//! A collector that is down, slow, untrusted or unwilling costs bounded memory, and all that is dropped is counted.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use super::{LISTEN, Server, serve};
use crate::attaching::spin;
use crate::errors::assert_fails;
use crate::support::back_ends::{Collector, certify, free_address};
use crate::support::program::Program;
use crate::support::{fjbpf, scratch, wait_until};

/// A request that the test answers in a collector's place.
pub struct Request {
    stream: TcpStream,
    /// In lower case.
    head: String,
    pub body: Vec<u8>,
}

impl Request {
    pub fn next(listener: &TcpListener) -> Self {
        Self::next_unless(listener, || false).unwrap()
    }

    pub fn next_unless(listener: &TcpListener, is_over: impl Fn() -> bool) -> Option<Self> {
        let mut accepted = None;
        listener.set_nonblocking(true).unwrap();
        wait_until("a request comes", || {
            accepted = listener.accept().ok();
            accepted.is_some() || is_over()
        });
        let (mut stream, mut head) = (BufReader::new(accepted?.0), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut head).unwrap() > 0, "{head}");
        }
        let head = head.to_lowercase();
        let mut body =
            vec![
                0;
                head.lines().find_map(|it| it.strip_prefix("content-length: ")).unwrap().parse().unwrap()
            ];
        stream.read_exact(&mut body).unwrap();
        Some(Self { stream: stream.into_inner(), head, body })
    }

    /// Returns the request's body.
    pub fn answer(mut self, status: &str, body: &[u8]) -> Vec<u8> {
        let head = format!("HTTP/1.1 {status}\r\nContent-Type: application/x-protobuf\r\nConnection: close");
        write!(self.stream, "{head}\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        self.stream.write_all(body).unwrap();
        self.body
    }
}

#[test]
#[ignore = "needs root"]
fn only_what_otlp_allows_is_retried_and_no_sooner_than_asked() {
    let (workload, listener) =
        (Program::ready(&mut spin(17, &[])), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://me:secret@{}", listener.local_addr().unwrap());
    let flags = [LISTEN, "--no-attach", "--interval=1", "--otlp", &url, "--otlp-header", "X-Scope-OrgID=a=b"];
    let server = Server::start(
        serve(workload.pid(), &flags).env("OTEL_EXPORTER_OTLP_HEADERS", "api-key=top%20secret"),
    );

    let first = Request::next(&listener);
    let expected = [
        "post /v1development/profiles ",
        "x-scope-orgid: a=b",
        "api-key: top secret",
        "authorization: basic ",
    ];
    assert!(expected.iter().all(|line| first.head.contains(line)), "{}", first.head);
    let asked = Instant::now();
    let first = first.answer("429 Too Many Requests\r\nRetry-After: 2", b"");
    let again = Request::next(&listener);
    assert!(again.body == first && asked.elapsed() >= Duration::from_secs(2));
    drop(again);
    assert!(Request::next(&listener).answer("200 OK", b"") == first);

    let redirect = format!("307 Temporary Redirect\r\nLocation: {url}/elsewhere");
    // A `Status` with a message, and a partial success that rejects one profile.
    let refusals = [
        ("400 Bad Request", &b"\x12\x05no\x1b[m"[..]),
        ("200 OK", b"\x0a\x02\x08\x01"),
        ("500 Oops", b""),
        (&redirect, b""),
    ];
    let mut bodies = vec![first];
    for (status, body) in refusals.into_iter().chain([("200 OK", &b""[..])]) {
        let body = Request::next(&listener).answer(status, body);
        assert!(!bodies.contains(&body), "sent again before {status}");
        bodies.push(body);
    }
    let held = Request::next(&listener);
    std::thread::sleep(Duration::from_millis(1100));
    wait_until("the metrics have it", || server.metric("fjbpf_otlp_profiles_sent_total") >= Some(2.0));
    let rejected = server.metric(r#"fjbpf_otlp_profiles_dropped_total{reason="rejected"}"#).unwrap();
    assert!(rejected >= 4.0 && server.metric("fjbpf_otlp_retries_total") == Some(2.0), "{}", server.page());
    // Nor does a request that is never answered keep fjbpf from ending.
    let said = server.stop();
    let expected = [
        "with 429",
        r"(no\u{1b}[m)",
        "takes profiles again",
        &format!("dropped: {rejected} rejected, "),
        "unsent at the end",
    ];
    assert!(expected.iter().all(|words| said.said(words)) && !said.said("secret"), "{:#?}", said.output);
    drop(held);
}

#[test]
#[ignore = "needs root"]
fn while_it_is_down_the_queue_keeps_its_size_and_sigterm_flushes_the_rest() {
    let (workload, address) = (Program::ready(&mut spin(17, &[])), free_address());
    let flags =
        [LISTEN, "--no-attach", "--interval=1", "--otlp-queue=3K", "--otlp", &format!("http://{address}")];
    let server = Server::start(&mut serve(workload.pid(), &flags));
    wait_until("the queue overflows", || {
        assert!(server.metric("fjbpf_otlp_queue_bytes").is_none_or(|bytes| bytes <= 3000.0));
        server.metric(r#"fjbpf_otlp_profiles_dropped_total{reason="queue_full"}"#) > Some(0.0)
    });
    // Waits that double from a second allow no more than this in the minute that a test may take.
    assert!((1.0..=8.0).contains(&server.metric("fjbpf_otlp_retries_total").unwrap()));
    let listener = TcpListener::bind(address).unwrap();
    let said = std::thread::scope(|scope| {
        let stopping = scope.spawn(|| server.stop());
        let (mut peek, listener) =
            ([rustix::event::PollFd::new(&listener, rustix::event::PollFlags::IN)], &listener);
        while !stopping.is_finished() {
            if rustix::event::poll(&mut peek, Some(&Duration::from_millis(10).try_into().unwrap())).unwrap()
                > 0
            {
                Request::next(listener).answer("200 OK", b"");
            }
        }
        stopping.join().unwrap()
    });
    let last = said.output.last().unwrap();
    assert!(
        last.ends_with("for want of room in the queue") && !last.contains("sent: 0"),
        "{:#?}",
        said.output
    );
    for trouble in ["Connection refused", "the queue of profiles is full"] {
        assert_eq!(said.output.iter().filter(|line| line.contains(trouble)).count(), 1, "{trouble}");
    }
}

#[test]
#[ignore = "needs root"]
fn nothing_goes_to_a_collector_that_is_not_trusted() {
    let (collector, workload, other) = (Collector::start(), Program::ready(&mut spin(17, &[])), scratch());
    certify(other.path(), "ca");
    let [url, ca, cert, key] = &collector.flags()[..] else { unreachable!() };
    let wrong = format!("--otlp-ca={}", other.path().join("ca.pem").display());
    let servers = [(&[url, &wrong, cert, key][..], "give --otlp-ca"), (&[url, ca], "cannot send profiles")]
        .map(|(flags, remedy)| {
            (Server::start(serve(workload.pid(), &["--no-attach", "--interval=1"]).args(flags)), remedy)
        });
    for (mut server, remedy) in servers {
        server.program.until("fjbpf: cannot send profiles");
        assert!(server.program.said(remedy), "{:#?}", server.program.output);
    }
    let with = |flag: &str, file: &str| format!("--otlp-{flag}={}", collector.file(file).display());
    for (flags, cause) in [
        ([with("ca", "absent"), cert.clone(), key.clone()], "No such file"),
        ([with("ca", "ca.key"), cert.clone(), key.clone()], "holds no certificate"),
        ([ca.clone(), cert.clone(), with("key", "ca.pem")], "holds no private key"),
        ([ca.clone(), cert.clone(), with("key", "ca.key")], "is not the key of"),
    ] {
        assert_fails(serve(workload.pid(), &[url]).args(flags), 1, cause, "; ");
    }
    assert_eq!(collector.received().0, 0);
}

#[test]
fn flags_that_cannot_work_are_refused_with_the_remedy() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, url) = (taken.local_addr().unwrap().to_string(), "--otlp=http://127.0.0.1:1");
    for (flags, status, cause, remedy) in [
        (&[][..], 2, "nowhere to put", "--listen ADDR"),
        (&[LISTEN, "--exact"], 2, "only recordings keep", "--dir"),
        (&[url, "--otlp-header=secret"], 2, "--otlp-header has an entry", "NAME=VALUE"),
        (&[url, "--otlp-header=a b=c"], 2, "what HTTP forbids", "remove spaces"),
        (&[url, "--otlp-ca=ca.pem"], 2, "mean nothing", "https://"),
        (&["--listen", &address], 1, "already in use", "a free port"),
        (&["--dir=/dev/null"], 1, "cannot keep recordings", "give --dir"),
    ] {
        assert_fails(fjbpf(&["serve"]).args(flags).args(["--", "true"]), status, cause, remedy);
    }
    for flag in ["--listen=:9464", "--listen=9464", "--otlp=localhost:4318", "--max-size=1M", "--otlp-key=k"]
    {
        assert_eq!(fjbpf(&["serve", flag, "--", "true"]).output().unwrap().status.code(), Some(2), "{flag}");
    }
}
