//! The ways in which a JVM can lay its heap out and move what is in it.

/// A name for messages, the first and the last JDK here that has it, and its options.
type Way = (&'static str, [u32; 2], &'static [&'static str]);

/// Each collector comes before its variants.
const WAYS: [Way; 11] = [
    ("serial", [8, 27], &["-XX:+UseSerialGC"]),
    ("parallel", [8, 27], &["-XX:+UseParallelGC"]),
    ("g1", [8, 27], &["-XX:+UseG1GC"]),
    ("shenandoah", [17, 27], &["-XX:+UseShenandoahGC", "-XX:ShenandoahGCHeuristics=aggressive"]),
    ("zgc", [11, 27], &["-XX:+UseZGC", "-XX:ZFragmentationLimit=1"]),
    ("generational_zgc", [21, 22], &["-XX:+UseZGC", "-XX:+ZGenerational", "-XX:ZFragmentationLimit=1"]),
    ("generational_shenandoah", [24, 27], &["-XX:+UseShenandoahGC", "-XX:ShenandoahGCMode=generational"]),
    ("wide_references", [8, 27], &["-XX:+UseG1GC", "-XX:-UseCompressedOops"]),
    (
        "wide_classes",
        [8, 24],
        &["-XX:+UseParallelGC", "-XX:-UseCompressedOops", "-XX:-UseCompressedClassPointers"],
    ),
    ("compact_headers", [24, 27], &["-XX:+UseG1GC", "-XX:+UseCompactObjectHeaders"]),
    ("compact_zgc", [24, 27], &["-XX:+UseZGC", "-XX:+UseCompactObjectHeaders", "-XX:ZFragmentationLimit=1"]),
];

/// The names of the ways that a JDK has.
pub fn of_jdk(version: u32) -> impl Iterator<Item = &'static str> {
    let has = move |(name, [first, last], _): &Way| {
        // JDK 11 has ZGC only on x86-64.
        (*first..=*last).contains(&version)
            && !(cfg!(target_arch = "aarch64") && (version, *name) == (11, "zgc"))
    };
    WAYS.into_iter().filter(has).map(|way| way.0)
}

/// Those of `usual` for this JDK or, under `--thorough`, all that it has.
pub fn to_test(version: u32, usual: &[(u32, &'static str)]) -> Vec<&'static str> {
    let is_thorough = std::env::var_os("FJBPF_THOROUGH").is_some();
    of_jdk(version).filter(|name| is_thorough || usual.contains(&(version, name))).collect()
}

/// The way's options, followed by `words`.
pub fn with<'a>(name: &str, words: &[&'a str]) -> Vec<&'a str> {
    let (.., options) = WAYS.iter().find(|way| way.0 == name).unwrap();
    [options, words].concat()
}
