//! Doctests, which rustdoc compiles and runs.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use super::libtest;
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{Exit, Verdict};

/// rustdoc's words for the arguments of the test harness inside it.
///
/// With `--show-output` rustdoc merges no doctests. It would otherwise compile all of them to list them or to run one.
pub fn harness_args(args: impl IntoIterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    args.into_iter()
        .chain(["--show-output".into()])
        .map(|arg| [OsStr::new("--test-args"), &arg].join(OsStr::new("=")))
}

/// The harness arguments that pick one of a library's doctests.
///
/// Their names hold spaces, at which rustdoc splits arguments, so `--exact` is of no use. This filters by one
/// word of the name, and skips each other match by a word that the name lacks.
pub fn filter<'a>(name: &'a str, all: impl Iterator<Item = &'a str> + Clone) -> Vec<OsString> {
    let words = |name: &'a str| name.split_whitespace().rev().filter(|word| !word.starts_with('-'));
    let by_word = |word: &'a str| {
        let others = all.clone().filter(|other| *other != name && other.contains(word));
        let skips: Vec<_> = others.map(|other| words(other).find(|word| !name.contains(word))).collect();
        (word, skips)
    };
    let inseparable = |skips: &[Option<&str>]| skips.iter().filter(|skip| skip.is_none()).count();
    let mut best = None;
    for (word, skips) in words(name).map(by_word) {
        let left = inseparable(&skips);
        if best.as_ref().is_none_or(|(fewest, _, _)| left < *fewest) {
            best = Some((left, word, skips));
        }
        if left == 0 {
            break;
        }
    }
    let Some((_, word, skips)) = best else { return Vec::new() };
    let skips: BTreeSet<&str> = skips.into_iter().flatten().collect();
    [word.into()].into_iter().chain(skips.into_iter().map(|skip| format!("--skip={skip}").into())).collect()
}

/// False if this Rust source plainly holds no doctest, and brings in no file that might.
pub fn may_be_in(source: &str) -> bool {
    const SIGNS: &[&str] = &[
        "```",
        "~~~",
        "/**",
        "/*!",
        "doc =",
        "doc=",
        "doctest",
        "doc_comment",
        "include!",
        "path =",
        "path=",
    ];
    let has_indented_block = |comment: &str| comment.contains("    ") || comment.contains('\t');
    let mut comments =
        source.lines().filter_map(|line| line.split_once("///").or_else(|| line.split_once("//!")));
    SIGNS.iter().any(|sign| source.contains(sign)) || comments.any(|(_, comment)| has_indented_block(comment))
}

/// Adds the summaries up, since a rustdoc that merges doctests runs them in groups, each with its own.
#[derive(Default)]
pub struct RustdocReader {
    passed: u64,
    ignored: u64,
}

impl LineReader for RustdocReader {
    fn read(&mut self, line: &[u8]) {
        if let Some(summary) = libtest::summary(line) {
            self.passed = self.passed.saturating_add(summary.passed);
            self.ignored = self.ignored.saturating_add(summary.ignored);
        }
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        match *self {
            _ if !exit.is_success() => Ok(Verdict::failure(exit)),
            Self { passed: 1.., .. } => Ok(Verdict::PASS),
            Self { ignored: 1.., .. } => Ok(Verdict::Skip { reason: "ignored by rustdoc".to_owned() }),
            _ => Err(UnfinishedTest::NotRun {
                why: "rustdoc listed this name, and then found no doctest by it",
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::cargo::harness::RustHarness::Rustdoc;
    use crate::kinds::reader::judged;

    #[test]
    fn a_filter_picks_one_doctest_among_similar_names() {
        let mut names = Vec::new();
        for file in ["src/a.rs", "src/a/b.rs", "my src/c.rs"] {
            let items = [("", 1), ("a ", 11), ("a ", 21), ("ab ", 111), ("S<T, U>::a ", 2)];
            // A macro gives several items one line.
            let generated = [("u8::get ", 30), ("u8::get_mut ", 30)];
            names.extend(
                items.iter().chain(&generated).map(|(item, line)| format!("{file} - {item}(line {line})")),
            );
        }
        for name in &names {
            let args = filter(name, names.iter().map(String::as_str));
            let args: Vec<&str> = args.iter().map(|arg| arg.to_str().unwrap()).collect();
            let skipped = |other: &str| args[1..].iter().any(|arg| other.contains(&arg["--skip=".len()..]));
            let picked: Vec<_> =
                names.iter().filter(|other| other.contains(args[0]) && !skipped(other)).collect();
            assert_eq!(picked, [name], "{args:?}");
        }
    }

    #[test]
    fn only_plain_sources_are_passed_over() {
        assert!(!may_be_in("//! A crate.\n/// Adds `a`.\nfn add() {\n    // a    b\n}\n"));
        for source in [
            "/// ```\n",
            "///     indented();\n",
            "#![doc = include_str!(\"../README.md\")]",
            "#[path = \"../x.rs\"]",
        ] {
            assert!(may_be_in(source), "{source}");
        }
    }

    #[test]
    fn a_doctest_passes_only_if_one_of_the_groups_ran_it() {
        let [none, one] =
            [0, 1].map(|n| format!("test result: ok. {n} passed; 0 failed; 0 ignored; 0 measured\n"));
        assert_eq!(judged(&Rustdoc.format(), &format!("{one}{none}"), 0), "pass");
        assert!(judged(&Rustdoc.format(), &format!("{none}{none}"), 0).starts_with("fail: did not run"));
        assert_eq!(judged(&Rustdoc.format(), &one, 101), "fail: exited with 101");
    }
}
