//! What the command line says about building and listing.

use std::path::{Path, PathBuf};

use crate::model::FamilyId;

/// Cargo's users know these flags, so the help only names them, and still fits a screen.
const HELP: &str = "As in Cargo: -p (also for Go), --lib, --test, --bin, --example, --bench, --doc, --features, \
                    --all-features, --no-default-features, --release, --target, --target-dir, --locked, \
                    --offline. Also --cargo-profile <NAME> and --run-ignored [all|only].";

#[derive(Debug, Clone, Default, clap::Args)]
#[command(after_help = HELP)]
pub struct BuildOptions {
    /// Build and test only this package
    #[arg(short, long = "package", value_name = "NAME", hide = true)]
    pub packages: Vec<String>,
    #[command(flatten)]
    pub targets: TargetFlags,
    /// Features to turn on, beyond the family's
    #[arg(long, value_name = "FEATURES", hide = true)]
    pub features: Vec<String>,
    /// Turn on every feature
    #[arg(long, hide = true)]
    pub all_features: bool,
    /// Leave the default features off
    #[arg(long, hide = true)]
    pub no_default_features: bool,
    /// Build with the release profile
    #[arg(long, conflicts_with = "cargo_profile", hide = true)]
    pub release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME", hide = true)]
    pub cargo_profile: Option<String>,
    /// Build for this target
    #[arg(long, value_name = "TRIPLE", hide = true)]
    pub target: Option<String>,
    /// Build in this directory
    #[arg(long, value_name = "DIR", hide = true)]
    pub target_dir: Option<PathBuf>,
    /// Run #[ignore] tests too, or only them
    #[arg(long, value_name = "WHICH", num_args = 0..=1, default_missing_value = "all", hide = true)]
    pub run_ignored: Option<RunIgnored>,
    /// Leave Cargo.lock as it is
    #[arg(long, hide = true)]
    pub locked: bool,
    /// Build without the network
    #[arg(long, hide = true)]
    pub offline: bool,

    /// The families with an unmet gate, whose tools may be missing.
    #[arg(skip)]
    pub gated_out: Vec<FamilyId>,
    #[arg(skip)]
    pub ownership_check: OwnershipCheck,
    /// The only files and folders whose tests are wanted, relative to the registry.
    #[arg(skip)]
    pub focus: Option<Vec<PathBuf>>,
    /// Whether the user watches the tests' output as it comes.
    #[arg(skip)]
    pub shows_output: bool,
    /// Whether every file that is listed will also be run, so that the process that lists it may stay.
    #[arg(skip)]
    pub runs_every_file: bool,
    /// Whether each test gets a process of its own, as under `reuse-process = false`.
    #[arg(skip)]
    pub isolates_tests: bool,
    /// Whether each test needs a sandbox and an output that are its own, so that none shares a start.
    #[arg(skip)]
    pub starts_files_singly: bool,
    /// Whether the flags after `--` may leave out some cases, so that no floor for coverage can be met.
    #[arg(skip)]
    pub may_leave_cases_out: bool,
    /// Whether a runner that lists tests must also tell their lines, which takes time.
    #[arg(skip)]
    pub needs_lines: bool,
}

#[derive(Debug, Clone, Default, clap::Args)]
pub struct TargetFlags {
    /// Build and test only the library
    #[arg(long, hide = true)]
    lib: bool,
    /// Build and test only this integration test
    #[arg(long = "test", value_name = "NAME", hide = true)]
    test_targets: Vec<String>,
    /// Build and test only this program
    #[arg(long = "bin", value_name = "NAME", hide = true)]
    bins: Vec<String>,
    /// Build and test only this example
    #[arg(long = "example", value_name = "NAME", hide = true)]
    examples: Vec<String>,
    /// Build and test only this benchmark
    #[arg(long = "bench", value_name = "NAME", hide = true)]
    benches: Vec<String>,
    /// Test only the library's documentation
    #[arg(long, hide = true)]
    pub doc: bool,
}

impl TargetFlags {
    /// The targets as the `targets` key spells them.
    pub fn named(&self) -> Vec<String> {
        let mut targets = Vec::new();
        if self.lib {
            targets.push("lib".to_owned());
        }
        if self.doc {
            targets.push("doc".to_owned());
        }
        for (kind, names) in [
            ("test", &self.test_targets),
            ("bin", &self.bins),
            ("example", &self.examples),
            ("bench", &self.benches),
        ] {
            targets.extend(names.iter().map(|name| format!("{kind}:{name}")));
        }
        targets
    }

    pub fn is_empty(&self) -> bool {
        self.named().is_empty()
    }
}

impl BuildOptions {
    /// The long names of the flags that were given, and that only some kinds read. `--target-dir` is not among them,
    /// since any test may write there.
    pub fn given(&self) -> Vec<&'static str> {
        let flags = [
            ("--package", !self.packages.is_empty()),
            ("--lib", self.targets.lib),
            ("--test", !self.targets.test_targets.is_empty()),
            ("--bin", !self.targets.bins.is_empty()),
            ("--example", !self.targets.examples.is_empty()),
            ("--bench", !self.targets.benches.is_empty()),
            ("--doc", self.targets.doc),
            ("--features", !self.features.is_empty()),
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
            ("--release", self.release),
            ("--cargo-profile", self.cargo_profile.is_some()),
            ("--target", self.target.is_some()),
            ("--run-ignored", self.run_ignored.is_some()),
            ("--locked", self.locked),
            ("--offline", self.offline),
        ];
        flags.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag).collect()
    }

    pub fn is_in_focus(&self, file: &Path) -> bool {
        self.focus.as_ref().is_none_or(|paths| paths.iter().any(|path| file.starts_with(path)))
    }

    /// Whether discovery finds only a part of the tests.
    pub fn leaves_tests_out(&self) -> bool {
        !self.packages.is_empty() || !self.targets.is_empty() || self.run_ignored == Some(RunIgnored::Only)
    }

    /// Whether `#[cfg]` may give other tests than the registry's own settings do.
    pub fn changes_what_is_built(&self) -> bool {
        self.all_features
            || self.no_default_features
            || !self.features.is_empty()
            || self.release
            || self.cargo_profile.is_some()
            || self.target.is_some()
    }

    /// The flags with which another tripline command builds the same tests.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if self.all_features {
            flags.push("--all-features".to_owned());
        }
        if self.no_default_features {
            flags.push("--no-default-features".to_owned());
        }
        if self.release {
            flags.push("--release".to_owned());
        }
        if self.run_ignored.is_some() {
            flags.push("--run-ignored=all".to_owned());
        }
        flags.extend(self.packages.iter().map(|name| format!("--package={name}")));
        for target in self.targets.named() {
            match target.split_once(':') {
                Some((kind, name)) => flags.extend([format!("--{kind}"), name.to_owned()]),
                None => flags.push(format!("--{target}")),
            }
        }
        flags.extend(self.features.iter().map(|names| format!("--features={names}")));
        flags.extend(self.cargo_profile.iter().map(|name| format!("--cargo-profile={name}")));
        flags.extend(self.target.iter().map(|triple| format!("--target={triple}")));
        flags.extend(self.target_dir.iter().map(|folder| format!("--target-dir={}", folder.display())));
        flags
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum RunIgnored {
    All,
    Only,
}

/// How hard discovery looks for tests that no family takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OwnershipCheck {
    #[default]
    Off,
    /// For a whole run. It also builds and lists the packages and targets that no family asks for.
    OfRun,
    /// For `--check-coverage`. It also has pytest collect the project by itself.
    Thorough,
}
