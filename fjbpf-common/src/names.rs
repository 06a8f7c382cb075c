//! Rules for Java names, which the agent and fjbpf must apply alike.

/// Stands for all the task types that the agent has no room to tell apart.
pub const OTHER_TYPES: &str = "(other task types)";
/// The name of the agent's own threads.
pub const AGENT_THREAD: &str = "fjbpf-agent";

const LAMBDA: &str = "$$Lambda";

/// Whether the class is one that the JVM made for a lambda or a method reference.
pub fn is_lambda_class(name: &str) -> bool {
    name.contains(LAMBDA)
}

/// A class name, with dots or slashes, less the counter and address that change between runs.
pub fn stable_class_name(name: &str) -> &str {
    if let Some(at) = name.rfind(LAMBDA) {
        let (stem, suffix) = name.split_at(at + LAMBDA.len());
        if suffix.chars().all(|c| c.is_ascii_hexdigit() || "$/.+x".contains(c)) {
            return stem;
        }
    }
    // No Java identifier starts with a digit, so such a last part is a hidden class's address.
    match name.rsplit_once(['/', '.', '+']) {
        Some((stem, last)) if last.starts_with(|c: char| c.is_ascii_digit()) => stem,
        _ => name,
    }
}

/// `*` stands for any characters but dots, and `**` for any at all.
pub fn matches_glob(glob: &str, name: &str) -> bool {
    let (glob, name) = (glob.as_bytes(), name.as_bytes());
    // Where to try again: after the last `*` and after the last `**`, each with how much of the name it has taken.
    let (mut at, mut taken, mut single, mut double) = (0, 0, None, None);
    while at < glob.len() || taken < name.len() {
        match (&glob[at..], name.get(taken)) {
            ([b'*', b'*', ..], _) => (at, single, double) = (at + 2, None, Some((at + 2, taken))),
            ([b'*', ..], _) => (at, single) = (at + 1, Some((at + 1, taken))),
            ([wanted, ..], Some(found)) if wanted == found => (at, taken) = (at + 1, taken + 1),
            _ => {
                single = single.filter(|(_, from)| name.get(*from).is_some_and(|byte| *byte != b'.'));
                let retry = if single.is_some() { &mut single } else { &mut double };
                let Some((after, from)) = retry.as_mut().filter(|(_, from)| *from < name.len()) else {
                    return false;
                };
                *from += 1;
                (at, taken) = (*after, *from);
            }
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_star_stops_at_a_dot_and_two_do_not() {
        let name = "com.acme.deep.Main.run";
        assert!(
            ["com.acme.**", "**.run", "com.*.*.Ma*.*", "**e*.Main.*n", name]
                .iter()
                .all(|glob| matches_glob(glob, name))
        );
        assert!(
            !["com.acme.*", "*.run", "**.ru", "com.**.x", ""].iter().any(|glob| matches_glob(glob, name))
        );
    }

    #[test]
    fn suffixes_that_change_between_runs_are_dropped() {
        for (name, stable) in [
            ("a/Main$$Lambda$14/0x0000000800c03000", "a/Main$$Lambda"),
            ("a/Main$$Lambda$1/1831932724", "a/Main$$Lambda"),
            ("a/Main$$Lambda+0x00007f3c5c0009f8", "a/Main$$Lambda"),
            ("java.lang.invoke.LambdaForm$MH.0x000000080010c400", "java.lang.invoke.LambdaForm$MH"),
            ("a.Main$1", "a.Main$1"),
            ("a.Main$$LambdaHelper", "a.Main$$LambdaHelper"),
        ] {
            assert_eq!(stable_class_name(name), stable);
        }
    }
}
