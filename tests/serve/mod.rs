//! `fjbpf serve`, against real back ends and against ones that misbehave.

mod at_night;
mod delivery;
mod directory;
mod failing;
mod following;
mod memory;
mod pyroscope;

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::back_ends::get;
use crate::support::program::Program;
use crate::support::{fjbpf, jdk};

const LISTEN: &str = "--listen=127.0.0.1:0";

pub struct Server {
    pub program: Program,
}

fn serve(pid: u32, flags: &[&str]) -> Command {
    let mut command = fjbpf(&["serve", "--pid", &pid.to_string()]);
    command.args(flags);
    command
}

fn report(path: &Path, flags: &[&str]) -> Value {
    serde_json::from_str(&jdk::succeed(fjbpf(&["report", "--json"]).args(flags).arg(path))).unwrap()
}

impl Server {
    /// Returns once any hooks are in.
    pub fn start(command: &mut Command) -> Self {
        let mut program = Program::start(command);
        program.until("fjbpf: serving");
        Self { program }
    }

    fn address(&self) -> &str {
        let said = self.program.output.iter().find_map(|line| line.split_once("metrics at http://"));
        said.unwrap().1.split('/').next().unwrap()
    }

    fn page(&self) -> String {
        get(&format!("http://{}/metrics", self.address()), &[]).unwrap()
    }

    /// The sum of the series that start so, if there is any.
    pub fn metric(&self, start: &str) -> Option<f64> {
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        self.page().lines().filter(|line| line.starts_with(start)).map(value).reduce(|a, b| a + b)
    }

    fn stop(mut self) -> Program {
        self.program.signal(Signal::TERM);
        assert_eq!(self.program.finish(), Some(0), "{:#?}", self.program.output);
        self.program
    }
}
