//! Doctests, which rustdoc compiles and runs.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use super::libtest;
use crate::kinds::reader::LineReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{Exit, Verdict};

/// Wraps arguments so that rustdoc passes them on to the test harness inside it.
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
    let mut best: Option<DoctestFilter> = None;
    for word in filter_words(name) {
        let candidate = DoctestFilter::new(word, name, all.clone());
        let is_exact = candidate.unwanted_matches == 0;
        if best.as_ref().is_none_or(|best| candidate.unwanted_matches < best.unwanted_matches) {
            best = Some(candidate);
        }
        if is_exact {
            break;
        }
    }
    let Some(best) = best else { return Vec::new() };
    let mut args = vec![best.word.into()];
    for skip in best.skips {
        args.push(format!("--skip={skip}").into());
    }
    args
}

/// The words of a doctest's name that can be arguments. The last comes first, since it holds the line number.
fn filter_words(name: &str) -> impl Iterator<Item = &str> {
    name.split_whitespace().rev().filter(|word| !word.starts_with('-'))
}

/// One way to pick a doctest: by a word of its name, less the names that hold any of `skips`.
struct DoctestFilter<'a> {
    word: &'a str,
    skips: BTreeSet<&'a str>,
    /// How many other doctests still match, because the wanted name holds all their words.
    unwanted_matches: usize,
}

impl<'a> DoctestFilter<'a> {
    fn new(word: &'a str, name: &str, all: impl Iterator<Item = &'a str>) -> Self {
        let mut filter = Self { word, skips: BTreeSet::new(), unwanted_matches: 0 };
        for other in all.filter(|other| *other != name && other.contains(word)) {
            if let Some(skip) = filter_words(other).find(|other_word| !name.contains(other_word)) {
                filter.skips.insert(skip);
            } else {
                filter.unwanted_matches += 1;
            }
        }
        filter
    }
}

/// False if this Rust source plainly holds no doctest, and brings in no file that might.
pub fn may_hold_doctests(source: &str) -> bool {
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
        if !exit.is_success() {
            Ok(Verdict::failure(exit))
        } else if self.passed > 0 {
            Ok(Verdict::PASS)
        } else if self.ignored > 0 {
            Ok(Verdict::Skip { reason: "ignored by rustdoc".to_owned() })
        } else {
            Err(UnfinishedTest::NotRun { why: "rustdoc listed this name, and then found no doctest by it" })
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
        assert!(!may_hold_doctests("//! A crate.\n/// Adds `a`.\nfn add() {\n    // a    b\n}\n"));
        for source in [
            "/// ```\n",
            "///     indented();\n",
            "#![doc = include_str!(\"../README.md\")]",
            "#[path = \"../x.rs\"]",
        ] {
            assert!(may_hold_doctests(source), "{source}");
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
