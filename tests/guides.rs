//! Runs each guide's commands, in a PID namespace of its own. They must print the findings, methods and metrics that the guide shows.

use std::fs;

use fjbpf_analysis::analysis::FindingKind;

use crate::support::back_ends::free_address;
use crate::support::sandbox::{path, shell};
use crate::support::{fjbpf, jdk};

fn blocks<'a>(guide: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    guide.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// The part of a word that is the same in every run, if any is. The hottest line of a method may differ.
fn constant(word: &str) -> Option<&str> {
    let word = word.trim_end_matches(['.', ';']);
    let place =
        word.rsplit_once(':').filter(|(method, line)| method.contains('.') && line.parse::<u32>().is_ok());
    let is_name =
        word.contains('$') || word.starts_with("fjbpf_") || FindingKind::keys().any(|kind| kind == word);
    place.map(|(method, _)| method).or(is_name.then_some(word))
}

fn follow(name: &str) {
    let guides = jdk::tests_dir().with_file_name("docs/guides");
    let guide = fs::read_to_string(guides.join(name)).unwrap();
    let (program, java) = (path(fjbpf(&[]).get_program()), path(jdk::home(21)));
    let mut script =
        format!("cd /tmp; mkdir -p docs/guides/examples; PATH=$(dirname '{program}'):'{java}/bin':$PATH\n");
    script += "sudo() { \"$@\"; }\n";
    // The checkout may be under /tmp, and so out of sight.
    for example in fs::read_dir(guides.join("examples")).unwrap().map(Result::unwrap) {
        let (name, source) = (example.file_name(), fs::read_to_string(example.path()).unwrap());
        script += &format!("cat > docs/guides/examples/{} <<'END'\n{source}END\n", name.display());
    }
    script += "javac -Xlint:all -Werror -d linted docs/guides/examples/*.java\n";
    script += &blocks(&guide, "sh").collect::<String>().replace("127.0.0.1:9464", &free_address());
    let printed = jdk::succeed(&mut shell(&script));
    let words = blocks(&guide, "text").flat_map(|block| block.split([' ', '\n', ',', '{', '"']));
    let constants: Vec<_> = words.filter_map(constant).collect();
    assert!(
        !constants.is_empty() && constants.iter().all(|word| printed.contains(word)),
        "{constants:?}\n{printed}"
    );
}

macro_rules! guides {
    ($($test:ident: $name:literal,)*) => {
        $(
            #[test]
            #[ignore = "needs root"]
            fn $test() {
                follow($name);
            }
        )*

        #[test]
        fn every_guide_is_followed() {
            let files = fs::read_dir(jdk::tests_dir().with_file_name("docs/guides")).unwrap().map(Result::unwrap);
            let left: Vec<_> = files.map(|it| it.file_name()).filter(|name| ![$($name),*].iter().any(|it| name == it)).collect();
            assert_eq!(left, ["examples"]);
        }
    };
}

guides! {
    my_jvm_hangs: "hang.md",
    my_requests_are_slow: "slow-requests.md",
    one_request_in_a_hundred_is_slow: "slow-calls.md",
    my_jvm_runs_out_of_memory: "memory.md",
    my_parallel_code_does_not_scale: "scaling.md",
    my_virtual_threads_wait: "virtual-threads.md",
    start_up_is_slow: "start-up.md",
    watch_a_fleet: "fleet.md",
}
