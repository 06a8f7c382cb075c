//! Finds the main class or jar in a `java` command line.

const TAKES_A_VALUE: [&str; 15] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--add-opens",
    "--add-exports",
    "--add-reads",
    "--limit-modules",
    "--patch-module",
    "--enable-native-access",
    "--source",
    "--describe-module",
];

/// `None` if there is none, or it is inside an `@argfile`.
pub fn java_main<'a>(words: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut words = words.skip(1);
    while let Some(word) = words.next() {
        if TAKES_A_VALUE.contains(&word) {
            words.next();
        } else if word.starts_with("--module=") || !word.starts_with(['-', '@']) {
            // What follows `-jar` or `-m` is a path, or `module/class`.
            return word.rsplit(['/', '=']).next().filter(|main| !main.is_empty()).map(str::to_owned);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_main_class_or_jar_is_found_among_the_options() {
        let main = |line: &str| java_main(line.split(' '));
        assert_eq!(main("java -Xmx1g -cp lib/a.jar com.acme.Main arg").unwrap(), "com.acme.Main");
        assert_eq!(main("java --add-opens a/b=c -jar /srv/app.jar x").unwrap(), "app.jar");
        assert_eq!(main("java -p mods -m acme/com.acme.Main").unwrap(), "com.acme.Main");
        assert_eq!(main("java -version "), None);
    }
}
