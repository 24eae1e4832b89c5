//! bats: a sandbox for each test of a file, or for each file.
//!
//! bats cannot list the names of its tests. So `names.rs` reads them from the file, and makes a `--filter` that picks
//! each. `discovery.rs` checks that against bats's own count, and runs a file whole where the two differ. `file.rs`
//! builds the commands, and `output.rs` and `cases.rs` read what bats prints. `outline.rs` finds the lines of a test.

mod arguments;
mod cases;
mod discovery;
mod file;
mod init;
mod keys;
mod names;
mod outline;
mod output;
mod tags;

use std::path::Path;

use self::discovery::BatsDiscovery;
use self::keys::{BatsSettings, SYNTAX};
use self::output::BatsReader;
use super::file_tests::{Granularity, add_successors_in_file};
use super::init::{DraftRequest, FamilyDraft};
use super::own_command::ShellPlan;
use super::places::{SourceOutlines, TestPlace};
use super::reader::LineReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::{AffectedTests, Kind, SharingSetting};
use crate::base::error::Result;
use crate::config::{Family, KindSyntax};
use crate::model::TestCase;

pub struct BatsKind;

impl Kind for BatsKind {
    fn syntax(&self) -> &'static KindSyntax {
        &SYNTAX
    }

    fn configured_command<'a>(&self, family: &'a Family) -> &'a [String] {
        &family.settings.get::<BatsSettings>().command
    }

    fn cwd<'a>(&self, family: &'a Family) -> Option<&'a str> {
        family.settings.get::<BatsSettings>().cwd.as_deref()
    }

    fn draft_from_plan(
        &self,
        request: &DraftRequest,
        plan: &ShellPlan,
        _: &[FamilyDraft],
    ) -> Result<Vec<FamilyDraft>> {
        init::drafts(request, plan)
    }

    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>> {
        Ok(Box::new(BatsDiscovery::new(request)?))
    }

    fn is_failure_to_load(&self, failing_line: &str) -> bool {
        ["setup_file failed", "setup_suite", "bats-gather-tests"]
            .iter()
            .any(|step| failing_line.ends_with(step))
    }

    fn needs_tools_to_list(&self) -> bool {
        true
    }

    fn takes_part_of_a_file(&self, family: &Family) -> bool {
        family.settings.get::<BatsSettings>().tags.is_some()
    }

    fn setting_that_shares_starts(&self, family: &Family) -> Option<SharingSetting> {
        let is_per_test = family.settings.get::<BatsSettings>().per == Granularity::Test;
        is_per_test.then_some(SharingSetting { line: self.setting_that_joins_tests(), spans_family: false })
    }

    fn reader(&self, dialect: &str) -> Option<Box<dyn LineReader>> {
        Some(Box::new(BatsReader::new(dialect)))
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

    fn replacement_for_flag(&self, family: &Family, flag: &str) -> Option<&'static str> {
        arguments::replacement_for_flag(family, flag)
    }

    fn has_helper_files(&self) -> bool {
        true
    }

    fn add_successors(&self, stored_id: &str, affected: &mut AffectedTests) {
        add_successors_in_file(stored_id, affected);
    }
}
