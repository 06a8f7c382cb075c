//! Looks, before a command is launched, for the options that have a JVM write an archive of its classes.
//!
//! Such a JVM refuses to start with a native agent, and does so before the agent could stand aside. Options reach it
//! through arguments, variables, scripts and files of options, so all of those are searched as plain text. A false
//! alarm costs little: a JVM that turns out to write no archive is attached to once it runs.

use std::collections::VecDeque;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustc_hash::FxHashSet;

use crate::process::{Root, find_program};

/// Without `-XX:`, which a file of flags leaves out.
const OPTIONS: [&str; 8] = [
    "ArchiveClassesAtExit",
    "+AutoCreateSharedArchive",
    "+RecordDynamicDumpInfo",
    "+DumpSharedSpaces",
    "-Xshare:dump",
    "AOTCacheOutput",
    "AOTMode=create",
    "AOTMode=record",
];
/// Files that Maven and Gradle take a JVM's options from, unasked.
const BUILD_FILES: [&str; 2] = [".mvn/jvm.config", "gradle.properties"];
const MAX_FILES: usize = 64;
const MAX_TEXT: u64 = 256 << 10;

/// The first such option that the command may use.
pub fn find(command: &Command) -> Option<&'static str> {
    let program = find_program(command.get_program()).map(PathBuf::into_os_string);
    let words =
        program.into_iter().chain(command.get_args().map(Into::into)).chain(BUILD_FILES.map(Into::into));
    let texts = words.chain(std::env::vars_os().map(|(_, value)| value));
    // Each text, with the directory of the file that it is from.
    let mut texts: VecDeque<_> =
        texts.map(|text| (text.to_string_lossy().into_owned(), PathBuf::new())).collect();
    let (root, mut read) = (Root::own().ok(), FxHashSet::default());
    while let Some((text, directory)) = texts.pop_front() {
        for line in text.split(['\n', '\r']).filter(|line| !line.trim_start().starts_with('#')) {
            if let Some(option) = OPTIONS.into_iter().find(|option| line.contains(option)) {
                return Some(option);
            }
            for path in files_named_in(line, &directory) {
                if read.len() < MAX_FILES
                    && !read.contains(&path)
                    && let Some(content) = root.as_ref().and_then(|root| text_of(root, &path))
                {
                    texts.push_back((content, path.parent().unwrap_or(&path).to_owned()));
                    read.insert(path);
                }
            }
        }
    }
    None
}

/// A script mostly names a file by a variable that stands for its own directory, or for the one above.
fn files_named_in(line: &str, directory: &Path) -> impl Iterator<Item = PathBuf> {
    let words = line.split(|c: char| c.is_whitespace() || "@=\"';&|()<>`".contains(c));
    let places = move |word: &str| {
        let rest = if word.starts_with('$') { word.split_once('/').map_or(word, |it| it.1) } else { word };
        let rest = rest.trim_start_matches('/');
        [word.into(), directory.join(rest), directory.join("..").join(rest)]
    };
    let named = words.chain([line.trim_start_matches('@')]).filter(|word| !word.is_empty()).flat_map(places);
    named.filter(|path| path.is_file()).filter_map(|path| path.canonicalize().ok())
}

fn text_of(root: &Root, path: &Path) -> Option<String> {
    // Files in /proc have no length, and reading some of them has effects.
    let file = root.open(path.to_str()?).ok()?;
    let mut bytes = Vec::new();
    let len = file.metadata().ok().map(|it| it.len()).filter(|len| *len <= MAX_TEXT)?;
    file.take(len).read_to_end(&mut bytes).ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_option_is_found_behind_scripts_and_files_but_not_in_a_comment() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir_all(home.path().join("bin")).unwrap();
        let [outer, inner, options] =
            ["bin/start", "bin/run.sh", "jvm.options"].map(|it| home.path().join(it));
        fs::write(&outer, "#!/bin/sh\nexec \"$(dirname \"$0\")/run.sh\" \"$@\"\n").unwrap();
        fs::write(inner, "#!/bin/sh\nexec java @$APP_HOME/jvm.options Main\n").unwrap();
        fs::write(&options, "-Xmx1g\r\n# -XX:ArchiveClassesAtExit=app.jsa\r\n").unwrap();
        assert_eq!(find(&Command::new(&outer)), None);
        fs::write(&options, "# With old Mac line ends\r-XX:ArchiveClassesAtExit=app.jsa\r\n").unwrap();
        assert_eq!(find(&Command::new(&outer)), Some("ArchiveClassesAtExit"));
    }
}
