//! What is there in the morning: the recording of a finding, the alert, and the dashboard.

use std::fs;
use std::path::PathBuf;

use fjbpf_model::recording::Part;
use serde_json::Value;

use super::{LISTEN, Server, report, serve};
use crate::errors::assert_fails;
use crate::reading::status_and_message;
use crate::support::back_ends::{Prometheus, prometheus_tool};
use crate::support::program::Program;
use crate::support::recording::{list, number};
use crate::support::{fjbpf, jdk, scratch, wait_until};
use crate::survival::steady;

fn shipped(name: &str) -> PathBuf {
    jdk::tests_dir().with_file_name("packaging/monitoring").join(name)
}

#[test]
#[ignore = "needs root"]
fn the_time_around_a_hang_is_kept_once_and_outlasts_the_rotation() {
    let (workload, directory) = (Program::ready(&mut jdk::java(21, &["Embrace"])), scratch());
    let flags =
        [LISTEN, "-F499", "--max-size=64K", "--interval=3s", "--keep-on=stuck,gc-bound", "--keep-size=9M"];
    let mut command = serve(workload.pid(), &flags);
    let server = Server::start(command.args(["--keep-around=5s", "--dir"]).arg(directory.path()));
    let (stuck, kept) = (r#"fjbpf_findings_kept_total{kind="stuck"}"#, directory.path().join("kept"));
    wait_until("an interval is over", || {
        Part::all_in(directory.path()).unwrap().last().is_some_and(|it| it.number > 2)
    });
    assert_eq!(server.metric(stuck), Some(0.0));

    workload.let_on();
    wait_until("the hang is kept", || server.metric(stuck) == Some(1.0));
    let newest = |directory: &std::path::Path| Part::all_in(directory).unwrap().pop().unwrap();
    let (file, then) = (kept.join(newest(&kept).name), newest(directory.path()).number);
    wait_until("its file has ended", || report(&file, &[])["truncated"] == false);
    wait_until("the rotation has gone past it", || Part::all_in(directory.path()).unwrap()[0].number > then);
    let bytes = Some(newest(&kept).len as f64);
    wait_until("the metric has its size", || server.metric("fjbpf_kept_recordings_bytes") == bytes);
    assert_eq!(server.metric(stuck), Some(1.0));
    assert!(server.stop().said(&format!("keeping {} for the finding stuck", file.display())));
    assert_eq!(Part::all_in(&kept).unwrap().len(), 1);

    let whole = report(&file, &[]);
    let note =
        list(&whole["warnings"]).iter().filter_map(Value::as_str).find(|it| it.contains("was kept")).unwrap();
    let range: Vec<_> = note.split(' ').skip_while(|word| *word != "--from").take(4).collect();
    let finding = &report(&file, &range)["findings"][0];
    assert!(
        finding["kind"] == "stuck" && finding["place"].as_str().unwrap().starts_with("Embrace."),
        "{finding}"
    );
    assert!(
        list(&whole["methods"]).iter().any(|it| it["name"] == "Embrace.healthy"),
        "the time before is missing"
    );
    assert!((11e9..17e9).contains(&(number(&whole["duration_ns"]) as f64)), "{}", whole["duration_ns"]);
    let said = fjbpf(&["report"]).arg(directory.path()).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&said).contains(file.to_str().unwrap()));
}

#[test]
#[ignore = "needs root"]
fn keep_on_needs_a_directory_a_real_kind_and_no_link() {
    for (flags, words) in
        [([LISTEN, "--keep-on=stuck"], "--dir"), (["--dir=x", "--keep-on=stuk"], "no finding 'stuk'")]
    {
        let (status, message) = status_and_message(fjbpf(&["serve"]).args(flags));
        assert!(status == Some(2) && message.contains(words), "{message}");
    }
    let (workload, directory, elsewhere) =
        (Program::ready(&mut jdk::java(21, &["Embrace"])), scratch(), scratch());
    std::os::unix::fs::symlink(elsewhere.path(), directory.path().join("kept")).unwrap();
    let mut command = serve(workload.pid(), &["--keep-on=any", "-d1", "--dir"]);
    assert_fails(command.arg(directory.path()), 1, "cannot keep recordings in", "kept");
}

#[test]
#[ignore = "needs root"]
fn every_query_of_the_dashboard_has_an_answer_and_a_hang_raises_its_alerts() {
    let sick = |name| Program::ready(&mut jdk::java(21, &["Incidents", name, "sick", "1"]));
    let (jvms, directory) =
        ([Program::ready(&mut steady(21, &[], &[])), sick("smallExecutor"), sick("lockOrder")], scratch());
    let others = format!("--pid={},{}", jvms[1].pid(), jvms[2].pid());
    let mut command = serve(jvms[0].pid(), &[&others, LISTEN, "--interval=4s", "--keep-on=stuck", "--dir"]);
    let server = Server::start(command.arg(directory.path()));
    let prometheus = Prometheus::with_rules(server.address(), &[shipped("alerts.yml")]);

    let dashboard: Value =
        serde_json::from_str(&fs::read_to_string(shipped("grafana.json")).unwrap()).unwrap();
    let targets = list(&dashboard["panels"]).iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let mut checked = 0;
    for target in targets {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        let query = query.replace("$instance", ".*").replace("$process", ".*");
        for label in target["legendFormat"].as_str().unwrap().split("{{").skip(1) {
            let label = label.split("}}").next().unwrap();
            let has_label = || prometheus.query(&query, label).keys().any(|it| !it.is_empty());
            wait_until(&format!("{query} has a series with the label {label}"), has_label);
            checked += 1;
        }
    }
    assert!(checked > 30, "{checked}");
    wait_until("the alert is raised", || prometheus.query("ALERTS", "alertname").contains_key("JvmStuck"));

    // The other alerts take minutes, and are given made-up series. Those must be metrics that there are.
    let (rules, page) = (fs::read_to_string(shipped("alerts.yml")).unwrap(), server.page());
    let names = rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| it.starts_with("fjbpf_"));
    // This JVM need have neither a collection nor a limit, so those two have a test of their own.
    let names =
        names.filter(|name| !["fjbpf_heap_after_gc_bytes", "fjbpf_memory_limit_bytes"].contains(name));
    let absent: Vec<_> = names.filter(|name| !page.contains(&format!("# TYPE {name} "))).collect();
    assert_eq!(absent, ["fjbpf_otlp_profiles_dropped_total"], "only --otlp is not in use");
    jdk::succeed(
        prometheus_tool("promtool").args(["test", "rules"]).arg(jdk::tests_dir().join("serve/alerts.yml")),
    );
}
