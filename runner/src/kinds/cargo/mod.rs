//! Cargo: tests are built with the caller's environment, then listed and run in sandboxes.
//!
//! A *suite* is one test binary, or the doctests of one library. `discovery` takes the suites through these steps:
//!
//! 1. `selection` says which packages, targets and tests each family takes.
//! 2. `plan` groups the families that can share a build, and works out Cargo's flags.
//! 3. `compile` runs Cargo, and makes a `CargoSuite` of each result, with its `variables`.
//! 4. `listing` asks each suite for its tests, and gives each test to its family.
//!
//! Each test then runs in a process of its own, without Cargo. `libtest` and `rustdoc` read its output.
//!
//! `targets` serves `--lib` and the like, `outline` finds the lines of a test, and `one_process` serves `diagnose`.

mod by_hand;
mod changes;
mod compile;
mod config;
mod directories;
mod discovery;
mod doctests;
mod harness;
mod init;
mod keys;
mod libraries;
mod libtest;
mod listing;
mod one_process;
mod outline;
mod plan;
mod rustdoc;
mod selection;
mod sources;
mod suite;
mod targets;
mod toolchain;
mod turns;
mod variables;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use self::changes::CARGO_SETTINGS;
use self::changes::CargoWorkspaces;
pub use self::config::ENTRY_TABLE;
use self::discovery::CargoDiscovery;
use self::harness::RustHarness;
use self::keys::SYNTAX;
use super::affected::DependencyGraph;
use super::init::{DraftRequest, FamilyDraft};
use super::places::{SourceOutlines, TestPlace};
use super::reader::LineReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::{BuildOptions, EntryPlan, Kind, TypedRun};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::kinds::TestSource;
use crate::model::{Action, Invocation, Lister, TestCase};

pub struct CargoKind;

impl Kind for CargoKind {
    fn syntax(&self) -> &'static KindSyntax {
        &SYNTAX
    }

    fn manifest<'a>(&self, family: &'a Family) -> Option<&'a str> {
        family.settings.get::<keys::CargoSettings>().manifest.as_deref()
    }

    fn draft_families(&self, request: &DraftRequest, _: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
        init::drafts(request)
    }

    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>> {
        Ok(Box::new(CargoDiscovery::new(request)?))
    }

    fn run_id_variable(&self) -> Option<&'static str> {
        Some(variables::RUN_ID_VARIABLE)
    }

    fn needs_tools_to_list(&self) -> bool {
        true
    }

    fn presumed_build_directories(&self, root: &Path, host: &Host, options: &BuildOptions) -> Vec<PathBuf> {
        directories::presumed(root, host, options)
    }

    fn build_folder_name(&self, _: &Registry) -> Option<&'static str> {
        Some("Cargo's target directory")
    }

    fn reads_build_flag(&self, _: &str) -> bool {
        true
    }

    fn replacement_for_flag(&self, _: &Family, flag: &str) -> Option<&'static str> {
        libtest::replacement_for_flag(flag)
    }

    fn in_one_process(&self, test: &TestCase, others: &[&TestCase]) -> Option<Action> {
        one_process::action(test, others)
    }

    fn takes_for_tests(&self, previous: &str, _: &str) -> bool {
        libtest::is_whole_flag(previous)
    }

    fn asks_for_exact_names(&self, family: &Family) -> bool {
        family.args.iter().any(|word| word == "--exact")
    }

    fn place_of(
        &self,
        _: &TestCase,
        file: &Path,
        name: &str,
        sources: &mut SourceOutlines,
    ) -> Option<TestPlace> {
        outline::place_of(file, name, sources)
    }

    fn reader(&self, dialect: &str) -> Option<Box<dyn LineReader>> {
        Some(RustHarness::reader(dialect))
    }

    fn attempt_variables(
        &self,
        invocation: &Invocation,
        dialect: &str,
        slot: usize,
        attempt: u32,
    ) -> Vec<(OsString, OsString)> {
        match RustHarness::of_dialect(dialect).0 {
            RustHarness::Rustdoc => Vec::new(),
            _ => libtest::attempt_variables(&invocation.args, slot, attempt).into(),
        }
    }

    fn read_typed(&self, registry: &Registry, host: &Host, words: &[OsString]) -> Result<Option<TypedRun>> {
        by_hand::read(registry, host, words)
    }

    fn add_entry_points(
        &self,
        registry: &Registry,
        host: &Host,
        _: &[Vec<PathBuf>],
        plan: &mut EntryPlan,
    ) -> Result<()> {
        by_hand::add_entry_points(registry, host, plan)
    }

    fn is_only_for_tests(&self, file: &Path, _: &[u8], _: bool) -> bool {
        file.ends_with("tests.rs")
    }

    fn may_tell_of_failure(&self, line: &str) -> bool {
        // This line counts the binary's other tests.
        !line.starts_with("test result: ")
    }

    fn source_of(&self, test: &TestCase, root: &Path) -> Option<TestSource> {
        sources::of_test(root, test.file.as_ref()?, test.id.name().unwrap_or_default())
    }

    fn source_extensions(&self) -> &'static [&'static str] {
        &["rs"]
    }

    fn dependency_graph(&self, registry: &Registry, host: &Host) -> Result<Option<Box<dyn DependencyGraph>>> {
        Ok(Some(Box::new(CargoWorkspaces::read(registry, host)?)))
    }
}
