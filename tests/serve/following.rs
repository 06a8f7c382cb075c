//! JVMs come and go, and only those that were asked for get the agent.

use std::net::TcpStream;

use super::{LISTEN, Server};
use crate::attaching::spin;
use crate::support::sandbox::{shell, words};
use crate::support::{fjbpf, wait_until};
use crate::survival::steady;

/// `ask FD` has a workload say whether it is hooked.
const ASK: &str = r#"
start() { mkfifo /tmp/$1; "${@:2}" < /tmp/$1 | sed -u "s/^/$1 /" & eval "exec $1> /tmp/$1"; }
while read -r line; do eval "$line"; done
"#;

#[test]
#[ignore = "needs root"]
fn later_jvms_are_followed_and_attached_to_only_by_name() {
    let serve = words(&fjbpf(&["serve", LISTEN, "--attach-to", "Ste*"]));
    let mut server = Server::start(&mut shell(&format!("{serve} & serving=$!\n{ASK}")));
    let start = |server: &mut Server, fd: u32, java| {
        server.program.tell(&format!("start {fd} {}", words(&java)));
        server.program.until(&format!("{fd} ready"));
    };
    let is_hooked = |server: &mut Server, fd: u32| {
        server.program.tell(&format!("echo >&{fd}"));
        server.program.until(&format!("{fd} ready"))[&format!("{fd} hooked")] == "true"
    };
    let tasks = |server: &Server| server.metric(r#"fjbpf_tasks_total{process="Steady",task="Steady$Sum"}"#);
    let running = |server: &Server| server.metric(r#"fjbpf_jvms{process="Steady""#);

    start(&mut server, 7, spin(21, &[]));
    start(&mut server, 8, steady(17, &[], &[]));
    wait_until("both are seen", || {
        tasks(&server) > Some(0.0)
            && server.metric(r#"fjbpf_task_cpu_seconds_total{process="Spin",task="Spin$Task"}"#) > Some(0.0)
    });
    assert_eq!([7, 8].map(|fd| is_hooked(&mut server, fd)), [false, true]);
    assert_eq!(
        ["tasks", "steals"].map(|it| server.metric(&format!(r#"fjbpf_{it}_total{{process="Spin""#))),
        [None; 2]
    );
    assert!(TcpStream::connect(server.address().replace("127.0.0.1", "127.0.0.2")).is_err());

    server.program.tell("exec 8>&-");
    wait_until("it has gone", || running(&server).is_none());
    let before = tasks(&server);
    start(&mut server, 9, steady(25, &[], &[]));
    wait_until("the next one carries the series on", || tasks(&server) > before);
    assert_eq!(running(&server), Some(1.0));

    server.program.tell("kill $serving; wait $serving; echo status=$?; echo ended");
    assert_eq!(server.program.until("ended")["status"], "0");
    assert!(!is_hooked(&mut server, 9));
}
