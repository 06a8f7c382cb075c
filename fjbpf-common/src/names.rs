//! Rules for Java names, which the agent and fjbpf must apply alike.

/// Whether a dotted class name belongs to the JDK rather than to the user's program.
pub fn is_jdk_class(name: &str) -> bool {
    ["java.", "javax.", "jdk.", "sun.", "fjbpf.agent."].iter().any(|prefix| name.starts_with(prefix))
}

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

#[cfg(test)]
mod tests {
    use super::*;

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
