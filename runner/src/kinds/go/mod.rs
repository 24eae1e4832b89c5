//! Go: test programs are built with the caller's environment, and each test or package runs in a sandbox.
//!
//! `discovery` takes the families through these steps:
//!
//! 1. `selection` and `flags` say which module, packages and flags each family has.
//! 2. `shared_build` has `packages` run `go list`, and read the names of the tests from the `main` that Go generates.
//! 3. `assignment` gives each test to its family.
//! 4. `programs` links the test program of each package that has such a test.
//!
//! Each test, or each package, then runs in a process of its own, without `go`. `command` says how, and `progress` and
//! `output` read what it prints. `outline` finds the lines of a test.

mod assignment;
mod changes;
mod command;
mod discovery;
mod flags;
mod headers;
mod init;
mod keys;
mod outline;
mod output;
mod packages;
mod programs;
mod progress;
mod selection;
mod shared_build;

use std::path::Path;

use self::changes::GoImports;
use self::discovery::GoDiscovery;
use self::keys::SYNTAX;
use self::output::GoReader;
use super::affected::DependencyGraph;
use super::file_tests::{Granularity, parse_file_test_id};
use super::init::{DraftRequest, FamilyDraft};
use super::places::{SourceOutlines, TestPlace};
use super::reader::LineReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::{AffectedTests, Kind, SharingSetting};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::{Lister, TestCase};

pub struct GoKind;

impl Kind for GoKind {
    fn syntax(&self) -> &'static KindSyntax {
        &SYNTAX
    }

    fn manifest<'a>(&self, family: &'a Family) -> Option<&'a str> {
        family.settings.get::<keys::GoSettings>().manifest.as_deref()
    }

    fn draft_families(&self, request: &DraftRequest, _: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
        init::drafts(request)
    }

    fn build_folder_name(&self, registry: &Registry) -> Option<&'static str> {
        registry.families_of(&SYNTAX).next().map(|_| "Go's build cache")
    }

    fn may_have_package(&self, name: &str) -> bool {
        name.contains(['/', '.'])
    }

    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>> {
        Ok(Box::new(GoDiscovery::new(request)?))
    }

    fn needs_tools_to_list(&self) -> bool {
        true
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

    fn reads_build_flag(&self, flag: &str) -> bool {
        flag == "--package"
    }

    fn replacement_for_flag(&self, family: &Family, flag: &str) -> Option<&'static str> {
        let is_per_test = family.settings.get::<keys::GoSettings>().per == Granularity::Test;
        if is_per_test && flags::is_named(flag, "failfast") { Some("--fail-fast") } else { None }
    }

    fn setting_that_joins_tests(&self) -> &'static str {
        r#"per = "package""#
    }

    fn setting_that_shares_starts(&self, family: &Family) -> Option<SharingSetting> {
        let is_per_test = family.settings.get::<keys::GoSettings>().per == Granularity::Test;
        is_per_test.then_some(SharingSetting { line: self.setting_that_joins_tests(), spans_family: false })
    }

    fn reader(&self, dialect: &str) -> Option<Box<dyn LineReader>> {
        Some(Box::new(GoReader::new(dialect)))
    }

    /// A package may have become its tests, or a test a case of its package.
    fn add_successors(&self, stored_id: &str, affected: &mut AffectedTests) {
        let id = parse_file_test_id(stored_id);
        match id.container().split_once(' ') {
            Some((package, _)) => affected.ids.insert(package.to_owned()),
            None => affected.packages.insert(id.container().to_owned()),
        };
    }

    fn is_only_for_tests(&self, file: &Path, _: &[u8], _: bool) -> bool {
        file.as_os_str().as_encoded_bytes().ends_with(b"_test.go")
    }

    fn may_tell_of_failure(&self, line: &str) -> bool {
        // The last line goes to whichever subtest ended last, and a panic's stack has the addresses of one build.
        let is_stack_frame =
            line.contains("+0x") || (line.contains("0x") && line.ends_with(')') && !line.starts_with(' '));
        line != "FAIL" && !is_stack_frame
    }

    fn builds_packages_apart(&self) -> bool {
        true
    }

    fn source_extensions(&self) -> &'static [&'static str] {
        &["go"]
    }

    fn dependency_graph(&self, registry: &Registry, host: &Host) -> Result<Option<Box<dyn DependencyGraph>>> {
        Ok(Some(Box::new(GoImports::read(registry, host)?)))
    }
}
