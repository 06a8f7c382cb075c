//! Reads the value of `--pid` as people type it, and as `pgrep` and `pidof` print it.

use fjbpf_model::units::Pid;

/// Commas part the words. So does white space between numbers, but not within a name, as a jar's may have some.
pub fn words(values: &[String]) -> Vec<String> {
    let items = values.iter().flat_map(|value| value.split(','));
    let split = |item: &str| -> Vec<String> {
        let is_numbers = item.chars().all(|it| it.is_ascii_digit() || it.is_whitespace());
        if is_numbers {
            item.split_whitespace().map(String::from).collect()
        } else {
            vec![item.trim().into()]
        }
    };
    let words: Vec<_> = items.flat_map(split).collect();
    if words.is_empty() && !values.is_empty() {
        super::wrong_usage("--pid is empty; give it a pid, or leave it out");
    }
    words
}

pub fn numbers(values: &[String]) -> Vec<Pid> {
    let number = |word: &String| {
        word.parse().unwrap_or_else(|_| {
            super::wrong_usage(&format!(
                "--pid takes numbers here, not '{word}'; `fjbpf report` lists the processes"
            ))
        })
    };
    words(values).iter().map(number).map(Pid).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pids_may_have_spaces_and_line_breaks_among_them() {
        for value in ["12,13", "12, 13", " 12 13\n", "12\r\n13", "12,13,"] {
            assert_eq!(numbers(&[value.into()]), [Pid(12), Pid(13)], "{value:?}");
        }
        assert_eq!(words(&["my app.jar, 7".into()]), ["my app.jar", "7"]);
    }
}
