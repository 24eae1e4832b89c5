//! Sorts a family's `args`, which are spelled as for `go test`, into those of the build and those of each test.
//!
//! Each of Go's own flags is handed on or refused, also in `GOFLAGS`. Any other word is the test program's. A later Go
//! has flags that the lists here lack, so `go help` has the last word on which are its own.

use super::keys::GoSettings;
use crate::base::error::{Error, Result};
use crate::config::Family;

/// Flags of the build that take no value.
const BUILD_SWITCHES: &[&str] = &["race", "msan", "asan", "trimpath", "buildvcs", "modcacherw", "a", "x"];
/// Flags of the build that take a value.
const BUILD_VALUES: &[&str] = &[
    "tags",
    "ldflags",
    "gcflags",
    "asmflags",
    "mod",
    "modfile",
    "overlay",
    "pgo",
    "vet",
    "toolexec",
    "buildmode",
];
/// Flags of the test program that take no value. The program knows them as `-test.NAME`.
const TEST_SWITCHES: &[&str] = &["short", "failfast", "fullpath", "benchmem"];
/// Flags of the test program that take a value.
const TEST_VALUES: &[&str] = &[
    "count",
    "cpu",
    "parallel",
    "shuffle",
    "timeout",
    "benchtime",
    "fuzztime",
    "fuzzminimizetime",
    "blockprofilerate",
    "memprofilerate",
    "mutexprofilefraction",
];
const USE_EXEC: &str = "run that in a sandbox with `tripline exec -- go test ...`";
/// Flags that cannot work when tripline starts the test programs, with what to do instead.
const REFUSED: &[(&[&str], &str)] = &[
    (&["run", "skip", "list"], "choose tests with `-k`, `--list`, or the family's `tests` and `exclude`"),
    (&["json"], "use `--json FILE`, before any `--`"),
    (&["p"], "use `-j N`, before any `--`"),
    (&["h", "help"], "see `go help testflag`"),
    (&["bench", "fuzz", "cover", "covermode", "coverpkg", "c", "o", "exec"], USE_EXEC),
    // Every process would write the same files.
    (&["coverprofile", "cpuprofile", "memprofile", "blockprofile", "mutexprofile", "trace"], USE_EXEC),
    (&["artifacts", "outputdir"], USE_EXEC),
];
/// In `GOFLAGS`, these matter only to a build or to what `go` prints.
const LEFT_TO_GO: &[&str] = &["v", "json", "p", "c", "o", "vet", "cover", "covermode", "coverpkg"];

/// Gives the text of `go help TOPIC`.
pub type GoHelp<'a> = &'a dyn Fn(&str) -> Result<String>;

#[derive(Debug, Default, PartialEq)]
pub struct GoFlags {
    pub build: BuildFlags,
    /// The flags for each run of a test program.
    pub of_tests: Vec<String>,
    /// The names of those `of_tests` that were taken for Go's.
    known: Vec<String>,
    /// The names of those that were taken for the test program's own, though no `-args` says so.
    unknown: Vec<String>,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BuildFlags {
    /// The build tags, sorted so that equal sets compare equal.
    pub tags: Vec<String>,
    others: Vec<String>,
}

impl BuildFlags {
    /// The flags for `go test -c`.
    pub fn for_test(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if !self.tags.is_empty() {
            flags.push(format!("-tags={}", self.tags.join(",")));
        }
        flags.extend_from_slice(&self.others);
        flags
    }

    /// The flags for `go list`, which does not know `-vet`.
    pub fn for_list(&self) -> Vec<String> {
        self.for_test().into_iter().filter(|flag| !flag.starts_with("-vet=")).collect()
    }
}

/// One word, read as a flag.
struct GoFlag<'a> {
    /// The word without its dashes and without `test.`. It is empty if the word is no flag.
    spelled: &'a str,
    name: &'a str,
    attached_value: Option<&'a str>,
    has_test_prefix: bool,
}

impl<'a> GoFlag<'a> {
    fn new(word: &'a str) -> Self {
        let undashed = word.strip_prefix("--").or(word.strip_prefix('-')).unwrap_or_default();
        let spelled = undashed.strip_prefix("test.").unwrap_or(undashed);
        let (name, attached_value) = match spelled.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (spelled, None),
        };
        Self { spelled, name, attached_value, has_test_prefix: spelled != undashed }
    }

    /// What to do instead, if the flag is refused.
    fn refusal(&self) -> Option<&'static str> {
        REFUSED.iter().find(|(names, _)| names.contains(&self.name)).map(|(_, help)| *help)
    }
}

/// Whether the word is this flag, in any of its spellings.
pub fn is_named(word: &str, name: &str) -> bool {
    GoFlag::new(word).name == name
}

/// Whether a page of `go help` describes the flag.
fn describes(page: &str, name: &str) -> bool {
    let mut entries = page.lines().filter_map(|line| line.strip_prefix("\t-"));
    entries.any(|entry| entry.split(' ').next() == Some(name))
}

/// Splits `GOFLAGS` as Go does: a word may be in quotes as a whole.
fn words_of(goflags: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = goflags.trim_start();
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '"' | '\'' => rest[1..].split_once(first),
            _ => rest.split_once(char::is_whitespace),
        }
        .unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

/// The flags in `GOFLAGS` that `go test` would hand to each test program. Fails for one that would go unheeded.
pub fn test_flags_among(goflags: &str, go_help: GoHelp) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    for flag in words_of(goflags).into_iter().map(GoFlag::new) {
        let is_in = |lists: &[&[&str]]| lists.iter().any(|names| names.contains(&flag.name));
        if is_in(&[TEST_SWITCHES, TEST_VALUES]) {
            flags.push(format!("-test.{}", flag.spelled));
        } else if is_in(&[BUILD_SWITCHES, BUILD_VALUES, LEFT_TO_GO]) || flag.attached_value == Some("") {
            continue;
        } else if flag.refusal().is_some() || describes(&go_help("testflag")?, flag.name) {
            let instead = flag.refusal().unwrap_or(USE_EXEC);
            return Err(Error::usage(format!(
                "Go families cannot take `-{}`, which is in GOFLAGS",
                flag.name
            ))
            .help(format!("take it out of what `go env GOFLAGS` shows, and {instead}")));
        }
    }
    Ok(flags)
}

/// The build tags that `GOFLAGS` sets.
pub fn tags_among(goflags: &str) -> Vec<String> {
    let last = words_of(goflags).into_iter().map(GoFlag::new).rfind(|flag| flag.name == "tags");
    let tags = last.and_then(|flag| flag.attached_value).unwrap_or_default();
    tags.split([',', ' ']).map(str::to_owned).collect()
}

fn cannot_take(family: &str, flag: &str, help: &str) -> Error {
    Error::usage(format!("the Go family `{family}` cannot take `{flag}`")).help(help)
}

impl GoFlags {
    pub fn of(family: &Family) -> Result<Self> {
        let settings = family.settings.get::<GoSettings>();
        let mut words: Vec<String> = settings.tags.iter().map(|tag| format!("-tags={tag}")).collect();
        if settings.race {
            words.push("-race".to_owned());
        }
        words.extend_from_slice(&family.args);
        Self::parse(words.into_iter()).map_err(|(flag, help)| cannot_take(&family.name, &flag, help))
    }

    /// Fails if this version of Go lacks a flag that was taken for Go's, or has one that was not. Either would fail
    /// every test.
    pub fn check_with_go(&self, family: &str, go_help: GoHelp) -> Result<()> {
        if self.known.is_empty() && self.unknown.is_empty() {
            return Ok(());
        }
        let mut pages = go_help("testflag")?;
        if let Some(name) = self.known.iter().find(|name| !describes(&pages, name)) {
            return Err(cannot_take(family, &format!("-{name}"), "it needs a later version of Go"));
        }
        if !self.unknown.is_empty() {
            pages.extend([go_help("build")?, go_help("test")?]);
        }
        match self.unknown.iter().find(|name| describes(&pages, name)) {
            Some(name) => Err(cannot_take(family, &format!("-{name}"), USE_EXEC)),
            None => Ok(()),
        }
    }

    /// Sorts the words. An error is the word that cannot be taken, with what to do instead.
    fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, (String, &'static str)> {
        let mut flags = Self::default();
        let mut follows_args = false;
        while let Some(word) = words.next() {
            let flag = GoFlag::new(&word);
            let GoFlag { spelled, name, .. } = flag;
            // Even after `-args`, a `-test.run` would replace tripline's, and so run the tests of other families.
            if follows_args && !flag.has_test_prefix {
                flags.of_tests.push(word);
                continue;
            }
            if let Some(help) = flag.refusal() {
                return Err((word, help));
            }
            // A value follows a `=`, or else is the next word.
            let mut take_value = || match flag.attached_value {
                Some(value) => Ok(value.to_owned()),
                None => words.next().ok_or((word.clone(), "give it a value")),
            };
            match name {
                "args" => follows_args = true,
                // Every test is verbose already.
                "v" => {}
                "tags" => {
                    for tag in take_value()?.split([',', ' ']).filter(|tag| !tag.is_empty()) {
                        flags.build.tags.push(tag.to_owned());
                    }
                }
                _ if BUILD_SWITCHES.contains(&name) => flags.build.others.push(format!("-{spelled}")),
                _ if BUILD_VALUES.contains(&name) => {
                    flags.build.others.push(format!("-{name}={}", take_value()?))
                }
                _ if TEST_SWITCHES.contains(&name) => {
                    flags.of_tests.push(format!("-test.{spelled}"));
                    flags.known.push(name.to_owned());
                }
                _ if TEST_VALUES.contains(&name) => {
                    flags.of_tests.push(format!("-test.{name}={}", take_value()?));
                    flags.known.push(name.to_owned());
                }
                "" => flags.of_tests.push(word),
                _ => {
                    flags.unknown.push(name.to_owned());
                    flags.of_tests.push(word);
                }
            }
        }
        flags.build.tags.sort_unstable();
        flags.build.tags.dedup();
        Ok(flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<(String, String), String> {
        let flags = GoFlags::parse(line.split(' ').map(Into::into)).map_err(|(flag, _)| flag)?;
        Ok((flags.build.for_test().join(" "), flags.of_tests.join(" ")))
    }

    fn go_help(topic: &str) -> Result<String> {
        Ok(if topic == "testflag" { "\t-short\n\t-novel n\n\t    -update\n" } else { "\t-work\n" }.into())
    }

    #[test]
    fn flags_go_where_go_test_sends_them() {
        let (build, of_tests) =
            parsed("-tags b,a --race -v -short -count 2 -update -vet off -tags=a -args -run").unwrap();
        assert_eq!(
            (&*build, &*of_tests),
            ("-tags=a,b -race -vet=off", "-test.short -test.count=2 -update -run")
        );
        assert_eq!(parsed("-benchmem -benchtime 1x").unwrap().1, "-test.benchmem -test.benchtime=1x");
        for refused in ["-run=A", "-test.run", "--skip", "-coverprofile=c", "-tags", "-trace=t", "-artifacts"]
        {
            assert_eq!(parsed(refused), Err(refused.to_owned()));
        }
        assert_eq!(parsed("-args -own -test.run=."), Err("-test.run=.".to_owned()));
    }

    #[test]
    fn go_says_which_flags_are_its_own() {
        for (line, is_taken) in [
            ("-short -update", true),
            ("-args -novel", true),
            ("-novel=1", false),
            ("-work", false),
            ("-fullpath", false),
        ] {
            let flags = GoFlags::parse(line.split(' ').map(Into::into)).unwrap();
            assert_eq!(flags.check_with_go("go", &go_help).is_ok(), is_taken, "{line}");
        }
    }

    #[test]
    fn no_test_flag_in_goflags_goes_unheeded() {
        let goflags = "-mod=mod -p=2 -work -short '-ldflags=-s -run' --test.count=2 -run=";
        assert_eq!(test_flags_among(goflags, &go_help).unwrap(), ["-test.short", "-test.count=2"]);
        for refused in ["-run=A", "-v \"-skip=A B\"", "--test.skip=A", "-cpuprofile=c", "-exec=x", "-novel=1"]
        {
            assert!(test_flags_among(refused, &go_help).is_err(), "{refused}");
        }
    }
}
