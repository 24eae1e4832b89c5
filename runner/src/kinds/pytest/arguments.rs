//! The words after `--` that pytest would take, but that could not do their job under tripline.

/// Tripline's flag for one of pytest's that is about the whole session. `runs_whole_files` says whether a session
/// has at least all the tests of a file.
pub fn replacement_for_flag(word: &str, runs_whole_files: bool) -> Option<&'static str> {
    let flag = word.split_once('=').map_or(word, |(flag, _)| flag);
    match flag {
        // These read pytest's cache, which is new in each sandbox. So they would silently run every test.
        "--lf" | "--last-failed" | "--ff" | "--failed-first" | "--sw" | "--stepwise" | "--sw-skip"
        | "--stepwise-skip" => Some("--rerun-failed"),
        "--co" | "--collect-only" | "--collectonly" => Some("--list"),
        "--numprocesses" | "--maxprocesses" | "--dist" => Some("-j N"),
        _ if flag.starts_with("-n") && !flag.contains(' ') => Some("-j N"),
        _ if runs_whole_files => None,
        "--exitfirst" | "--maxfail" => Some("--fail-fast"),
        _ if short_switches(flag).contains('x') => Some("--fail-fast"),
        _ => None,
    }
}

/// The letters of a word such as `-xvs`. It is empty for any other word.
pub fn short_switches(word: &str) -> &str {
    word.strip_prefix('-').filter(|letters| letters.chars().all(|c| "lqsvx".contains(c))).unwrap_or_default()
}

/// Whether pytest would take the word for tests to run, and not for the value of a flag.
pub fn names_tests(previous: &str, word: &str) -> bool {
    if previous.starts_with('-') {
        previous.contains('=') || !short_switches(previous).is_empty() || previous == "--verbose"
    } else {
        word.ends_with(".py") || word.contains(".py::")
    }
}
