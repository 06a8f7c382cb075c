//! A JDK that is newer than any that fjbpf knows. Where it is as the known ones are, the tests of every JDK cover it.

mod thorough {
    mod other_jdks {
        use std::fs;

        use serde_json::Value;

        use crate::support::recording::{Recording, Way, list, number, row};
        use crate::support::{jdk, scratch};

        const NEWER: u32 = 28;

        #[test]
        #[ignore = "needs root"]
        fn a_pool_that_steals_elsewhere_has_its_steals_shown_as_missing() {
            let classes = scratch();
            let mut extract = jdk::tool(NEWER, "jimage");
            extract
                .args(["extract", "--include", "regex:.*/ForkJoin(Pool|Task).class", "--dir"])
                .arg(classes.path());
            jdk::succeed(extract.arg(jdk::home(NEWER).join("lib/modules")));
            let base = classes.path().join("java.base");
            // The method that steals while it joins gets another name.
            for class in fs::read_dir(base.join("java/util/concurrent")).unwrap().map(|it| it.unwrap().path())
            {
                let mut bytes = fs::read(&class).unwrap();
                let name = bytes.windows(9).position(|it| it == b"\x08helpJoin").unwrap();
                bytes[name + 1..][..8].copy_from_slice(b"lendHand");
                fs::write(class, bytes).unwrap();
            }
            let option = format!("--patch-module=java.base={}", base.display());
            for way in [Way::Launched, Way::Late] {
                let report = Recording::of_workload(way, jdk::java(NEWER, &[&option, "Counting"])).0.report();
                let (warnings, task) =
                    (report["warnings"].to_string(), row(&report["tasks"], "type", "Counting$Fib"));
                assert!(warnings.contains("in lendHand, so steals could be missed"), "{warnings}");
                assert!(list(&report["pools"]).iter().all(|pool| pool["steals"].is_null()));
                assert!(task["stolen"] == Value::Null && number(&task["cpu_ns"]) > 0, "{task}");
            }
        }
    }
}
