//! Our spelling of the flags that people know from pytest and nextest.

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Other runners' flags, and the tip for a user who types one of them.
const TIPS: &[(&[&str], &str)] = &[
    (&["-x", "--exitfirst", "--maxfail", "--max-fail"], "`--fail-fast` starts no more tests after a failure"),
    (&["--no-fail-fast"], "that is the default; `--fail-fast` is the opposite"),
    (&["-s", "--capture", "--show-output"], "`--no-capture` shows output as it comes"),
    (
        &["--lf", "--last-failed", "--ff", "--failed-first"],
        "`--rerun-failed` runs the tests that failed last",
    ),
    (
        &["-E", "--filterset", "--filter-expr"],
        "`-k EXPR` selects by parts of ids, as in -k 'pane and not slow'",
    ),
    (&["--skip", "--deselect", "--ignore"], "`-k 'not NAME'` leaves tests out"),
    (
        &["--profile", "-P"],
        "`--lane L` takes the place of nextest's profiles, and `--cargo-profile NAME` is Cargo's",
    ),
    (&["-n", "--numprocesses", "--test-threads"], "`-j N` says how many tests run at once"),
    (&["--count", "--stress-count"], "`--repeat N` runs each test N times"),
    (&["--reruns"], "`--retries N` runs a failed test again"),
    (&["--pdb", "--trace"], "`--debug TEST -- FLAG` gives pytest's debugger your terminal"),
    (&["--co", "--collect-only"], "`--list` prints the selected tests"),
    (&["--ignored", "--include-ignored"], "`--run-ignored [all|only]` runs #[ignore] tests"),
    (
        &["--tests", "--bins", "--examples", "--benches", "--all-targets"],
        "`--lib`, `--doc`, `--test NAME` and `--bin NAME` choose Cargo's targets, and NAME may be '*'",
    ),
    (&["--workspace", "--exclude"], "the whole workspace is the default; `-p NAME` chooses packages"),
    (
        &["--manifest-path"],
        "a family's `manifest` names its Cargo.toml, and `--family F` chooses that family",
    ),
    (&["--no-run"], "`--list` builds the tests, and runs none"),
    (&["--frozen"], "`--locked --offline` does the same"),
    (&["-F"], "`--features FEATURES` turns on Cargo's features"),
    (&["--message-format"], "`--json FILE` writes the results, and `--list --format json` the tests"),
    (&["--partition"], "a lane's `shards` split it, and `--lane NAME-1of2` runs one"),
    (&["--junitxml", "--junit-xml"], "`--junit FILE` writes that report"),
];

/// Adds a tip to the error for an unknown flag of `tripline test`. Other errors stay as they are.
pub fn add_to(error: &mut clap::Error) {
    if error.kind() != ErrorKind::UnknownArgument {
        return;
    }
    let Some(ContextValue::String(typed)) = error.get(ContextKind::InvalidArg).cloned() else { return };
    let flag = typed.split_once('=').map_or(&*typed, |(flag, _)| flag);
    let tip = match TIPS.iter().find(|(flags, _)| flags.contains(&flag)) {
        Some((_, tip)) => {
            error.remove(ContextKind::SuggestedArg);
            (*tip).to_owned()
        }
        None if flag.starts_with('-') => format!("to hand it to the tests' runner, use `-- {typed}`"),
        None => return,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
}
