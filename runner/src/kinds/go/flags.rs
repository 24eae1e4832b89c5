//! Sorts a family's `args`, which are spelled as for `go test`, into those of the build and those of each test.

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
const TEST_SWITCHES: &[&str] = &["short", "failfast", "fullpath"];
/// Flags of the test program that take a value.
const TEST_VALUES: &[&str] = &["count", "cpu", "parallel", "shuffle", "timeout"];
/// Flags that cannot work when each test has a process of its own, with what to do instead.
const REFUSED: &[(&[&str], &str)] = &[
    (&["run", "skip", "list"], "choose tests with `-k`, `--list`, or the family's `tests` and `exclude`"),
    (&["json"], "use `--json FILE`, before any `--`"),
    (&["p"], "use `-j N`, before any `--`"),
    (
        &["bench", "fuzz", "cover", "covermode", "coverpkg", "coverprofile", "c", "o", "exec"],
        "run that in a sandbox with `tripline exec -- go test ...`",
    ),
];

#[derive(Debug, Default, PartialEq)]
pub struct GoFlags {
    pub build: BuildFlags,
    /// The flags for each run of a test program.
    pub of_tests: Vec<String>,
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

/// The flags in `GOFLAGS` that `go test` would hand to each test program.
pub fn test_flags_among(goflags: &str) -> impl Iterator<Item = String> {
    let words = goflags.split_whitespace().map(|word| word.trim_start_matches('-'));
    let is_known = |word: &&str| {
        let name = word.split('=').next().unwrap_or(word);
        TEST_SWITCHES.contains(&name) || TEST_VALUES.contains(&name)
    };
    words.filter(is_known).map(|word| format!("-test.{word}"))
}

impl GoFlags {
    pub fn of(family: &Family) -> Result<Self> {
        let settings = family.settings.get::<GoSettings>();
        let mut words: Vec<String> = settings.tags.iter().map(|tag| format!("-tags={tag}")).collect();
        if settings.race {
            words.push("-race".to_owned());
        }
        words.extend_from_slice(&family.args);
        Self::parse(words.into_iter()).map_err(|(flag, help)| {
            Error::usage(format!("the Go family `{}` cannot take `{flag}`", family.name)).help(help)
        })
    }

    /// Sorts the words. An error is the word that cannot be taken, with what to do instead.
    fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, (String, &'static str)> {
        let mut flags = Self::default();
        while let Some(word) = words.next() {
            let spelled = word.strip_prefix("--").or(word.strip_prefix('-')).unwrap_or_default();
            let spelled = spelled.strip_prefix("test.").unwrap_or(spelled);
            let (name, attached_value) = match spelled.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (spelled, None),
            };
            if let Some((_, help)) = REFUSED.iter().find(|(names, _)| names.contains(&name)) {
                return Err((word, help));
            }
            // A value follows a `=`, or else is the next word.
            let mut take_value = || match attached_value {
                Some(value) => Ok(value.to_owned()),
                None => words.next().ok_or((word.clone(), "give it a value")),
            };
            match name {
                "args" => flags.of_tests.extend(&mut words),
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
                _ if TEST_SWITCHES.contains(&name) => flags.of_tests.push(format!("-test.{spelled}")),
                _ if TEST_VALUES.contains(&name) => {
                    flags.of_tests.push(format!("-test.{name}={}", take_value()?))
                }
                _ => flags.of_tests.push(word),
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

    #[test]
    fn flags_go_where_go_test_sends_them() {
        let (build, of_tests) =
            parsed("-tags b,a --race -v -short -count 2 -update -vet off -tags=a -args -run").unwrap();
        assert_eq!(
            (&*build, &*of_tests),
            ("-tags=a,b -race -vet=off", "-test.short -test.count=2 -update -run")
        );
        assert_eq!(
            Vec::from_iter(test_flags_among("-mod=mod -short --count=2")),
            ["-test.short", "-test.count=2"]
        );
        for refused in ["-run=A", "-test.run", "--skip", "-coverprofile=c", "-tags"] {
            assert_eq!(parsed(refused), Err(refused.to_owned()));
        }
    }
}
