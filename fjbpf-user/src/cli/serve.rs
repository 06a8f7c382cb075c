//! Runs `fjbpf serve`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use fjbpf_capture::capture::Attach;
use fjbpf_common::agent::extra;
use fjbpf_common::names::matches_glob;
use fjbpf_model::event::{Event, Process};
use fjbpf_model::text::{bytes, parse_size};

use super::capture_args::{CaptureArgs, TargetArgs, duration};
use super::live::Live;
use super::messages::Messages;
use super::otlp_args::OtlpArgs;
use super::report::kinds;
use super::{say, wrong_usage};
use crate::serve::{Disk, Keeper, Listener, Rotation, Server};

/// Less would not hold a busy second.
const LEAST_SIZE: u64 = 64_000;

#[derive(clap::Args)]
#[command(mut_arg("frequency", |it| it.default_value("49")))]
pub struct Args {
    /// Serve Prometheus metrics at /metrics on this address alone: 127.0.0.1:9464
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<(String, u16)>,
    /// Keep rotating recordings here, which `view DIR` and `report DIR` read as one
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The most that those recordings may take together
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = size, requires = "dir")]
    max_size: u64,
    /// Keep the minutes around a finding of one of these kinds, or of `any`, in DIR/kept
    #[arg(long, value_name = "KIND[,KIND]", value_parser = kinds, requires = "dir")]
    keep_on: Vec<Vec<&'static str>>,
    /// How much to keep before such a finding, and after it
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration, requires = "keep_on")]
    keep_around: Duration,
    /// The most that the kept recordings may take together [default: as --max-size]
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "keep_on")]
    keep_size: Option<u64>,
    /// The time that each profile and each set of findings covers
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    interval: Duration,
    /// Load the agent only into JVMs whose main class or jar matches (* stops at a dot, ** does not)
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["attach", "no_attach"])]
    attach_to: Vec<String>,
    #[command(flatten)]
    otlp: OtlpArgs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    capture: CaptureArgs,
}

fn address(text: &str) -> Result<(String, u16), &'static str> {
    let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'));
    parts.and_then(|(host, port)| Some((host.into(), port.parse().ok()?))).ok_or(
        "give a host and a port: 127.0.0.1:9464 for this machine alone, or 0.0.0.0:9464 for every network",
    )
}

fn size(text: &str) -> Result<u64, &'static str> {
    Some(parse_size(text)?).filter(|size| *size >= LEAST_SIZE).ok_or("give at least 64K")
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.listen.is_none() && args.otlp.endpoint().is_none() && args.dir.is_none() {
        wrong_usage("there is nowhere to put the results; give --listen ADDR, --otlp URL or --dir DIR");
    }
    let mut plan = args.capture.plan(args.target.resolve()?);
    if plan.extras.flags & (extra::EXACT | extra::CALLS) != 0 && args.dir.is_none() {
        wrong_usage("only recordings keep what --exact and --count measure; add --dir DIR");
    }
    if !args.attach_to.is_empty() {
        plan.attach = Attach::None;
    }
    let exporter = args.otlp.exporter()?;
    plan.target.check_rights()?;
    let listener = args.listen.map(|(host, port)| Listener::bind(&host, port)).transpose()?;
    let rotation = args.dir.as_deref().map(|path| Rotation::new(path, args.max_size, say)).transpose()?;
    let keep_on: Vec<_> = BTreeSet::from_iter(args.keep_on.concat()).into_iter().collect();
    let keep_size = args.keep_size.unwrap_or(args.max_size);
    let kept =
        rotation.as_ref().filter(|_| !keep_on.is_empty()).map(|it| it.for_kept(keep_size)).transpose()?;
    let keeping = kept
        .as_ref()
        .map(|it| format!("up to {} for findings in {}", bytes(keep_size), it.shown().display()));
    let keeper = kept.map(|files| Keeper::new(files, &keep_on, args.keep_around.into(), say));
    let disk = rotation.map(|rotation| Disk::new(rotation, keeper, say)).transpose()?;
    let sinks = [
        listener.as_ref().map(|listener| format!("metrics at http://{}/metrics", listener.address)),
        args.otlp.endpoint().map(|endpoint| format!("profiles to {endpoint}")),
        args.dir.map(|path| format!("up to {} of recordings in {}", bytes(args.max_size), path.display())),
        keeping,
    ];
    let mut live = Live::start(plan)?;
    let mut server = Server::new(args.interval.into(), listener, exporter, disk, keep_on, say);
    let sinks: Vec<_> = sinks.into_iter().flatten().collect();
    let mut messages = Messages::opening_with(format!("serving {}", sinks.join(", ")));
    while let Some(events) = live.next(Duration::MAX) {
        messages.take(&live, &events);
        for event in events {
            if let Event::Process(Process { pid, name, jvm_version: Some(_), hooked: false, .. }) = &event
                && args.attach_to.iter().any(|glob| matches_glob(glob, name))
            {
                live.attach(*pid);
            }
            server.take(event);
        }
    }
    server.finish();
    Ok(live.finish())
}
