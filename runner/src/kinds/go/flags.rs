//! Sorts a family's `args`, which are spelled as for `go test`, into those of the build and those of each test.

use super::keys::GoSettings;
use crate::base::error::{Error, Result};
use crate::config::Family;

const BUILD_SWITCHES: &[&str] = &["race", "msan", "asan", "trimpath", "buildvcs", "modcacherw", "a", "x"];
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
const TEST_SWITCHES: &[&str] = &["short", "failfast", "fullpath"];
const TEST_VALUES: &[&str] = &["count", "cpu", "parallel", "shuffle", "timeout"];
/// With what to do instead.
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
    pub of_tests: Vec<String>,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BuildFlags {
    /// Sorted.
    pub tags: Vec<String>,
    others: Vec<String>,
}

impl BuildFlags {
    pub fn for_test(&self) -> Vec<String> {
        let tags = (!self.tags.is_empty()).then(|| format!("-tags={}", self.tags.join(",")));
        tags.into_iter().chain(self.others.iter().cloned()).collect()
    }

    pub fn for_list(&self) -> Vec<String> {
        self.for_test().into_iter().filter(|flag| !flag.starts_with("-vet=")).collect()
    }
}

/// Those in `GOFLAGS` that `go test` would hand to each test.
pub fn test_flags_among(goflags: &str) -> impl Iterator<Item = String> {
    let words = goflags.split_whitespace().map(|word| word.trim_start_matches('-'));
    let is_known =
        |word: &&str| [TEST_SWITCHES, TEST_VALUES].concat().contains(&word.split('=').next().unwrap_or(word));
    words.filter(is_known).map(|word| format!("-test.{word}"))
}

impl GoFlags {
    pub fn of(family: &Family) -> Result<Self> {
        let settings = family.settings.get::<GoSettings>();
        let of_keys = settings.tags.iter().map(|tag| format!("-tags={tag}"));
        let words =
            of_keys.chain(settings.race.then(|| "-race".to_owned())).chain(family.args.iter().cloned());
        Self::parse(words).map_err(|(flag, help)| {
            Error::usage(format!("the Go family `{}` cannot take `{flag}`", family.name)).help(help)
        })
    }

    fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, (String, &'static str)> {
        let mut flags = Self::default();
        while let Some(word) = words.next() {
            let spelled = word.strip_prefix("--").or(word.strip_prefix('-')).unwrap_or_default();
            let spelled = spelled.strip_prefix("test.").unwrap_or(spelled);
            let (name, value) =
                spelled.split_once('=').map_or((spelled, None), |(name, it)| (name, Some(it)));
            if let Some((_, help)) = REFUSED.iter().find(|(names, _)| names.contains(&name)) {
                return Err((word, help));
            }
            let mut value =
                || value.map(Into::into).or_else(|| words.next()).ok_or((word.clone(), "give it a value"));
            match name {
                "args" => flags.of_tests.extend(&mut words),
                // Every test is verbose already.
                "v" => {}
                "tags" => {
                    let tags: String = value()?;
                    flags
                        .build
                        .tags
                        .extend(tags.split([',', ' ']).filter(|it| !it.is_empty()).map(Into::into));
                }
                _ if BUILD_SWITCHES.contains(&name) => flags.build.others.push(format!("-{spelled}")),
                _ if BUILD_VALUES.contains(&name) => flags.build.others.push(format!("-{name}={}", value()?)),
                _ if TEST_SWITCHES.contains(&name) => flags.of_tests.push(format!("-test.{spelled}")),
                _ if TEST_VALUES.contains(&name) => flags.of_tests.push(format!("-test.{name}={}", value()?)),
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
