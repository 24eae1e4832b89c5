//! Snapshots of what the terminal shows. After a change that is meant, update them and read the diff:
//!
//! ```sh
//! INSTA_UPDATE=always cargo test -p tripline --test it -- --include-ignored output::
//! ```

mod commands;
mod runs;

use std::fmt::Write;

use crate::support::World;

/// For a family, so that the host's layers make no difference.
const BARE: &str = "layers = { namespaces = false, landlock = false, observer = false, seatbelt = false }\n";

/// What differs between runs and hosts, and what stands for it.
const FILTERS: &[(&str, &str)] = &[
    (r"\[ *\d+\.\d{3}s\]", "[TIME]"),
    (r"\(run [\w-]+\)", "(run ID)"),
    (r"/tmp/it\w{6}", "/SCRATCH"),
    (r"backups/[\w-]+", "backups/TIME"),
    (r"of the \d+ paths", "of the N paths"),
    // These depend on the session tools that are installed.
    (r"; only calls of [a-z, ]+ by name are blocked, if the test keeps its PATH", ""),
    (r"(?m)^Shims .*\n(^ {12}.*\n)*", ""),
    // `init` says this where pytest is not installed.
    (r"(?m)^left out: any doctests, and whatever else only pytest can find: .*\n", ""),
    // The secrets in the home of the account that runs this test are hidden too.
    (r"(?m)^(Hidden .*\n)( {12}/.*\n)*", "$1"),
    (r"in \d+ runs", "in N runs"),
];

/// Each line, what it printed on each stream, and its exit code.
pub fn transcript(world: &World, lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines {
        let done = world.run(line);
        writeln!(text, "$ {line}").unwrap();
        for (stream, printed) in [("stdout", &done.stdout), ("stderr", &done.stderr)] {
            if !printed.is_empty() {
                write!(text, "--- {stream}\n{printed}").unwrap();
            }
        }
        writeln!(text, "--- exit {}\n", done.code).unwrap();
    }
    text
}

/// Compares with the file `snapshots/NAME.snap` of this folder.
#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_filters(FILTERS.iter().copied());
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}
