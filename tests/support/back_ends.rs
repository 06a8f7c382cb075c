//! A real Prometheus and a real OpenTelemetry collector, on loopback. `cargo xtask test` provides them.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::jdk::{succeed, target_dir};
use super::program::Program;
use super::recording::list;
use super::{scratch, wait_until};

/// An address at which nothing listens.
pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn listening(command: &mut Command, address: &str) -> Program {
    let program = Program::start(command);
    wait_until(&format!("{command:?} listens"), || TcpStream::connect(address).is_ok());
    program
}

pub fn prometheus_tool(name: &str) -> Command {
    Command::new(target_dir().join("tools/prometheus/usr/bin").join(name))
}

pub fn get(url: &str, query: &[(&str, &str)]) -> Option<String> {
    let request = ureq::get(url).config().proxy(None).build().query_pairs(query.iter().copied());
    request.call().ok()?.body_mut().read_to_string().ok()
}

pub fn assert_promtool_accepts(page: &str) {
    let mut check =
        prometheus_tool("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    check.stdin.take().unwrap().write_all(page.as_bytes()).unwrap();
    assert!(check.wait().unwrap().success(), "{page}");
}

pub struct Prometheus {
    _server: Program,
    address: String,
    _directory: TempDir,
}

impl Prometheus {
    pub fn scraping(target: &str) -> Self {
        Self::with_rules(target, &[])
    }

    pub fn with_rules(target: &str, rules: &[PathBuf]) -> Self {
        let (directory, address) = (scratch(), free_address());
        let job = json!({"job_name": "fjbpf", "scrape_interval": "500ms", "static_configs": [{"targets": [target]}]});
        let config =
            json!({"global": {"evaluation_interval": "1s"}, "scrape_configs": [job], "rule_files": rules});
        fs::write(directory.path().join("config"), config.to_string()).unwrap();
        let flags = ["--config.file=config", "--storage.tsdb.path=data", "--web.listen-address", &address];
        let server = listening(prometheus_tool("prometheus").current_dir(&directory).args(flags), &address);
        Self { _server: server, address, _directory: directory }
    }

    /// The values of an expression now, by one of their labels.
    pub fn query(&self, expression: &str, label: &str) -> BTreeMap<String, f64> {
        let answer = get(&format!("http://{}/api/v1/query", self.address), &[("query", expression)]);
        let answer: Value = answer.map(|it| serde_json::from_str(&it).unwrap()).unwrap_or_default();
        let series = answer["data"]["result"].as_array().into_iter().flatten();
        let value = |it: &Value| it["value"][1].as_str().unwrap().parse().unwrap();
        series.map(|it| (it["metric"][label].as_str().unwrap_or_default().into(), value(it))).collect()
    }
}

/// Makes `NAME.pem` and `NAME.key`, for 127.0.0.1. Each is signed by `ca.pem`, which must be made first.
pub fn certify(directory: &Path, name: &str) {
    let words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -out {name}.pem -keyout {name}.key"
    );
    let signed =
        "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
    let signed = signed.split(' ').filter(|_| name != "ca");
    succeed(Command::new("openssl").current_dir(directory).args(words.split(' ')).args(signed));
}

/// It wants TLS, and a client's certificate.
pub struct Collector {
    server: Program,
    pub url: String,
    directory: TempDir,
}

/// As the collector decoded it.
#[derive(Debug)]
pub struct Sample {
    /// As `samples/count`.
    pub kind: String,
    /// Root first.
    pub stack: Vec<String>,
    /// Its own, and its resource's.
    pub attributes: BTreeMap<String, String>,
    pub value: u64,
    pub period: u64,
    /// Of its profile, since the Unix epoch.
    pub time: std::ops::Range<u64>,
}

impl Collector {
    pub fn start() -> Self {
        let (directory, address) = (scratch(), free_address());
        ["ca", "collector", "client"].into_iter().for_each(|name| certify(directory.path(), name));
        let tls =
            json!({"cert_file": "collector.pem", "key_file": "collector.key", "client_ca_file": "ca.pem"});
        let config = json!({
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": address, "tls": tls}}}},
            "exporters": {"file": {"path": "received.json"}},
            "service": {"pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}}},
        });
        fs::write(directory.path().join("config"), config.to_string()).unwrap();
        let mut command = Command::new(target_dir().join("tools/bin/otelcol"));
        command
            .current_dir(&directory)
            .args(["--config=file:config", "--feature-gates=+service.profilesSupport"]);
        Self { server: listening(&mut command, &address), url: format!("https://{address}"), directory }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The flags that get through to it.
    pub fn flags(&self) -> Vec<String> {
        let files = [("ca", "ca.pem"), ("cert", "client.pem"), ("key", "client.key")];
        let files = files.map(|(flag, name)| format!("--otlp-{flag}={}", self.file(name).display()));
        [format!("--otlp={}", self.url)].into_iter().chain(files).collect()
    }

    /// Stops it, and gives the number of profiles that it took, and their samples.
    pub fn received(mut self) -> (usize, Vec<Sample>) {
        self.server.signal(Signal::TERM);
        assert_eq!(self.server.finish(), Some(0), "{:#?}", self.server.output);
        let (mut profiles, mut samples) = (0, Vec::new());
        for line in fs::read_to_string(self.file("received.json")).unwrap().lines() {
            let request: Value = serde_json::from_str(line).unwrap();
            for resource in list(&request["resourceProfiles"]) {
                for profile in list(&resource["scopeProfiles"][0]["profiles"]) {
                    let read =
                        |sample| Sample::read(&request["dictionary"], &resource["resource"], profile, sample);
                    samples.extend(list(&profile["samples"]).iter().map(read));
                    profiles += 1;
                }
            }
        }
        (profiles, samples)
    }
}

impl Sample {
    /// The JSON leaves out zeros, and has large numbers as text.
    fn read(tables: &Value, resource: &Value, profile: &Value, sample: &Value) -> Self {
        let at = |table: &str, index: &Value| &tables[table][index.as_u64().unwrap_or(0) as usize];
        let text = |index: &Value| at("stringTable", index).as_str().unwrap().to_owned();
        let number = |value: &Value| value.as_str().unwrap().parse::<u64>().unwrap();
        let attribute = |it: &Value| {
            let value = it["value"].as_object().unwrap().values().next().unwrap();
            (text(&it["keyStrindex"]), value.as_str().map_or_else(|| text(value), Into::into))
        };
        let name = |index| {
            text(
                &at("functionTable", &at("locationTable", index)["lines"][0]["functionIndex"])["nameStrindex"],
            )
        };
        let own = list(&sample["attributeIndices"]).iter().map(|index| at("attributeTable", index));
        let began = number(&profile["timeUnixNano"]);
        Self {
            kind: ["typeStrindex", "unitStrindex"].map(|key| text(&profile["sampleType"][key])).join("/"),
            stack: list(&at("stackTable", &sample["stackIndex"])["locationIndices"])
                .iter()
                .rev()
                .map(name)
                .collect(),
            attributes: own.chain(list(&resource["attributes"])).map(attribute).collect(),
            value: number(&sample["values"][0]),
            period: number(&profile["period"]),
            time: began..began + number(&profile["durationNano"]),
        }
    }
}
