//! Answers `GET /metrics`, one request to a connection. No client can hold up the run, or other clients for long.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

/// How many clients are served at once. More wait in the kernel's backlog.
const THREADS: usize = 8;
const REQUEST_BYTES: usize = 16 << 10;
const ASKING: Duration = Duration::from_secs(2);
const READING: Duration = Duration::from_secs(10);
const AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    /// Any host may be in brackets, so that one template serves for IPv4 and IPv6.
    pub fn bind(host: &str, port: u16) -> Result<Self> {
        let bound = TcpListener::bind((host.trim_matches(['[', ']']), port))
            .and_then(|socket| Ok(Self { address: socket.local_addr()?, socket }));
        bound.map_err(|error| anyhow!("cannot listen on {host}:{port}: {error}; give --listen an address of this machine and a free port"))
    }

    /// The threads run until fjbpf exits.
    pub fn serve(self, metrics: impl Fn() -> Arc<str> + Send + Sync + 'static) {
        let shared = Arc::new((self.socket, metrics));
        for shared in std::iter::repeat_n(shared, THREADS) {
            std::thread::spawn(move || {
                for connection in shared.0.incoming() {
                    match connection {
                        Ok(stream) => drop(answer(stream, &shared.1)),
                        Err(_) => std::thread::sleep(AFTER_FAILURE),
                    }
                }
            });
        }
    }
}

fn answer(stream: TcpStream, metrics: impl Fn() -> Arc<str>) -> io::Result<()> {
    let mut client = DeadlineStream { stream, deadline: Instant::now() + ASKING };
    let request = read_request(&mut client)?;
    let request = request.as_ref().map(|(method, path)| (&**method, &**path));
    let (status, body) = match request {
        Some(("GET" | "HEAD", "/metrics")) => ("200 OK", metrics()),
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "fjbpf serves /metrics\n".into()),
        Some(_) => ("405 Method Not Allowed", "fjbpf takes GET and HEAD\n".into()),
        None => ("400 Bad Request", "fjbpf takes plain HTTP\n".into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n\
         X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client.deadline = Instant::now() + READING;
    client.write_all(head.as_bytes())?;
    if matches!(request, Some(("HEAD", _))) { Ok(()) } else { client.write_all(body.as_bytes()) }
}

/// The method and the path, without its query.
fn read_request(client: &mut impl Read) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut len) = (vec![0; REQUEST_BYTES], 0);
    while let more @ 1.. = client.read(&mut bytes[len..])? {
        len += more;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..len]) {
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|path| path.split('?').next());
                return Ok(request.method.map(Into::into).zip(path.map(Into::into)));
            }
            Ok(httparse::Status::Partial) if len < REQUEST_BYTES => {}
            _ => break,
        }
    }
    Ok(None)
}

/// A time-out for each call alone would let a client trickle for ever.
struct DeadlineStream {
    stream: TcpStream,
    deadline: Instant,
}

impl DeadlineStream {
    /// The socket refuses a time of zero, which ends the exchange.
    fn time_left(&self) -> Option<Duration> {
        Some(self.deadline.saturating_duration_since(Instant::now()))
    }
}

impl Read for DeadlineStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.time_left())?;
        self.stream.read(buffer)
    }
}

impl Write for DeadlineStream {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.time_left())?;
        self.stream.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silent_clients_and_bad_requests_do_not_keep_a_scraper_out() {
        let listener = Listener::bind("[127.0.0.1]", 0).unwrap();
        let connect = {
            let address = listener.address;
            move || TcpStream::connect(address).unwrap()
        };
        listener.serve(|| "up 1\n".into());
        let _silent: Vec<_> = (0..THREADS).map(|_| connect()).collect();
        for (request, status, body) in [
            ("GET /metrics?x=1 HTTP/1.1\r\nHost: a\r\n\r\n", "200", "up 1\n"),
            ("HEAD /metrics HTTP/1.0\r\n\r\n", "200", ""),
            ("GET /../etc HTTP/1.1\r\n\r\n", "404", "fjbpf serves /metrics\n"),
            ("DELETE /metrics HTTP/1.1\r\n\r\n", "405", "fjbpf takes GET and HEAD\n"),
            ("\x16\x03\x01", "400", "fjbpf takes plain HTTP\n"),
            (&format!("GET /{}", "a".repeat(REQUEST_BYTES - 5)), "400", "fjbpf takes plain HTTP\n"),
        ] {
            let (mut stream, mut answer) = (connect(), String::new());
            stream.write_all(request.as_bytes()).unwrap();
            stream.read_to_string(&mut answer).unwrap();
            assert_eq!((&answer[9..12], answer.split_once("\r\n\r\n").unwrap().1), (status, body));
        }
    }
}
