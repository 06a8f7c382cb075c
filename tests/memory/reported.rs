//! Programs that were rebuilt from public reports of leaks. The parts and the places to blame are model-labelled.

use super::leaks;
use crate::support::program::Program;
use crate::support::recording::Recording;
use crate::support::{compiled, jdk};

/// Some collect only every five seconds, and it takes three collections to tell.
const TIME: &str = "20s";

/// As a user would: first with no flag, and then with the one that the finding names.
fn follow(program: &str, more_options: &[&str]) {
    let row = include_str!("../leaks/expected.tsv").lines().find(|row| row.starts_with(program)).unwrap();
    let [_, version, options, subject, blame, _] = row.split('\t').collect::<Vec<_>>()[..] else {
        panic!("{row}")
    };
    let classes =
        compiled(version.parse().unwrap(), &["leaks/Service.java", &format!("leaks/{program}.java")]);
    let start = |health| {
        let words: Vec<_> = options
            .split(' ')
            .chain(more_options.iter().copied())
            .chain(["-cp", classes.path().to_str().unwrap(), program, health])
            .collect();
        Program::ready(&mut jdk::java(version.parse().unwrap(), &words))
    };
    let leak_in = |workload: &Program, flags: &[&str]| {
        let recording = Recording::of_pid(workload.pid(), TIME, flags);
        let report = recording.report();
        let [leak] = leaks(&report)[..] else { panic!("{flags:?}: {}", recording.text(&[])) };
        println!("{program} {flags:?}: {leak}");
        assert_eq!(leak["subject"], subject, "{}", recording.text(&[]));
        leak.clone()
    };
    let (sick, healthy) = (start("sick"), start("healthy"));
    std::thread::scope(|scope| {
        let pid = healthy.pid();
        scope.spawn(move || {
            for flags in [&[][..], &["--live", "--native-memory"]] {
                let recording = Recording::of_pid(pid, TIME, flags);
                assert!(leaks(&recording.report()).is_empty(), "healthy: {}", recording.text(&[]));
            }
        });
        let first = leak_in(&sick, &[]);
        let advice = first["advice"].to_string();
        let flag = ["--live", "--native-memory"].into_iter().find(|flag| advice.contains(flag));
        let leak = flag.map_or(first, |flag| leak_in(&sick, &[flag]));
        let place = leak["place"].as_str().unwrap_or_else(|| panic!("{leak}"));
        assert!(blame.split(',').any(|method| place.starts_with(method)), "{leak}");
    });
}

mod thorough {
    /// Its level is noisier, so this takes the longer recordings.
    #[test]
    #[ignore = "needs root"]
    fn a_leak_is_found_under_zgc() {
        super::follow("ScholarSearch", &["-XX:+UseZGC", "-Xmx640m", "-XX:ZCollectionInterval=2"]);
    }

    macro_rules! reports {
        ($($name:ident: $program:literal,)*) => {$(
            #[test]
            #[ignore = "needs root"]
            fn $name() {
                super::follow($program, &[]);
            }
        )*};
    }

    reports! {
        cancelled_timers_stay_queued: "QuoteClient",
        listeners_are_never_removed: "ScholarSearch",
        gzip_streams_are_never_closed: "SegmentAnnouncer",
        each_request_generates_classes: "LedgerSync",
        removed_listeners_leave_their_clean_up_behind: "GridMember",
    }
}
