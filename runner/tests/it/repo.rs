//! A git repository with two families of scripts, driven by shell lines as a developer would drive it.

use crate::support::{Done, World};

pub const REGISTRY: &str = r#"discover = ["tests/*-*.sh"]
changed-ignore = ["docs", "*.md"]
[family.unit]
tests = ["tests/unit-*.sh"]
parallel = true
changed-by = ["src/**"]
[family.slow]
tests = ["tests/slow-*.sh"]
changed-by = ["bin/"]
"#;
pub const UNIT: &str = "tests/unit-a.sh tests/unit-b.sh";
pub const EVERYTHING: &str = "tests/slow-a.sh tests/unit-a.sh tests/unit-b.sh";

pub struct Repo(World);

impl Repo {
    pub fn new(registry: &str) -> Self {
        let repo = Self(World::new(registry, &[]));
        let files = format!("{EVERYTHING} src/code bin/tool");
        repo.sh(&format!("mkdir tests src bin; for file in {files}; do echo true > $file; done; commit"));
        repo
    }

    /// Stops at the first line that fails. `commit` commits everything.
    fn run(&self, lines: &str) -> Done {
        self.0.run(&format!("set -e; commit() {{ git add -A; git commit -qm change; }}\n{lines}"))
    }

    /// The standard output of lines that must succeed.
    #[track_caller]
    pub fn sh(&self, lines: &str) -> String {
        self.run(lines).exits(0).stdout.trim_end().to_owned()
    }

    /// The lines exit with `code`, and say each of `words`.
    #[track_caller]
    pub fn says(&self, lines: &str, code: i32, words: &[&str]) {
        self.run(lines).exits(code).says(words);
    }

    /// The lines that are printed, joined by spaces.
    #[track_caller]
    pub fn listed(&self, lines: &str) -> String {
        self.sh(lines).replace('\n', " ")
    }
}
