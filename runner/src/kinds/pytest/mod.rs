//! pytest: a clean sandbox for each test of a file, or for each file.
//!
//! Tripline loads a plugin of its own into pytest (`plugin.rs`, and the sources in `python/`), which lists the tests
//! and writes their results. `discovery.rs` hands the listed tests to their families, `family_command.rs` builds the
//! commands, and `output.rs` and `results.rs` read what a run leaves. `servers.rs` plans the fork servers,
//! and `order.rs` which tests follow each other. `overridden.rs` says under which overrides a file is listed,
//! `exclusions.rs` which tests `exclude` names, and `comparison.rs` which tests the registry misses.
//!
//! `init.rs` drafts a family, from the project's own call of pytest (`own_call.rs`) and its `virtualenv.rs`.

mod arguments;
mod by_hand;
mod collection;
mod command;
mod comparison;
mod coverage;
mod discovery;
mod exclusions;
mod family_command;
mod guess;
mod init;
mod installed_copy;
mod keys;
mod order;
mod output;
mod overridden;
mod own_call;
mod plugin;
mod results;
mod script_flags;
mod servers;
mod virtualenv;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use self::arguments::short_switches;
use self::discovery::PytestDiscovery;
use self::keys::{PytestSettings, SYNTAX};
use self::output::PytestReader;
use super::file_tests::{Granularity, add_successors_in_file};
use super::init::{DraftRequest, FamilyDraft};
use super::reader::LineReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::{AffectedTests, CoverageParts, CoverageReportCommand, EntryPlan, Kind, SharingSetting, TypedRun};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::{CoverageFigures, FamilyId, Invocation, Lister, Listing, ListingDetails};

pub struct PytestKind;

impl Kind for PytestKind {
    fn syntax(&self) -> &'static KindSyntax {
        &SYNTAX
    }

    fn configured_command<'a>(&self, family: &'a Family) -> &'a [String] {
        &family.settings.get::<PytestSettings>().command
    }

    fn draft_families(&self, request: &DraftRequest, lister: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
        init::drafts(request, lister)
    }

    fn prefers_virtualenv(&self) -> bool {
        true
    }

    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>> {
        Ok(Box::new(PytestDiscovery::new(request)?))
    }

    fn run_id_variable(&self) -> Option<&'static str> {
        Some(plugin::PREFIX_VARIABLE)
    }

    fn needs_tools_to_list(&self) -> bool {
        true
    }

    fn listing_details(&self, listing: &Listing) -> ListingDetails {
        plugin::listing_details(listing)
    }

    fn takes_part_of_a_file(&self, family: &Family) -> bool {
        family.settings.get::<PytestSettings>().markers.is_some()
    }

    fn excludes_by_id(&self) -> bool {
        true
    }

    fn replacement_for_flag(&self, family: &Family, flag: &str) -> Option<&'static str> {
        arguments::replacement_for_flag(
            flag,
            family.settings.get::<PytestSettings>().per == Granularity::File,
        )
    }

    fn takes_for_tests(&self, previous: &str, word: &str) -> bool {
        arguments::names_tests(previous, word)
    }

    fn setting_that_parts_tests(&self, family: &Family) -> &'static str {
        match family.settings.get::<PytestSettings>().per {
            Granularity::Test => "reuse-process = false",
            Granularity::File | Granularity::Package => r#"per = "test""#,
        }
    }

    fn setting_that_shares_starts(&self, family: &Family) -> Option<SharingSetting> {
        let line = match family.settings.get::<PytestSettings>() {
            PytestSettings { forks: false, .. } => "fork = true",
            PytestSettings { reuses_process: false, .. } => "reuse-process = true",
            _ => return None,
        };
        Some(SharingSetting { line, spans_family: true })
    }

    fn wrap_like_test(&self, invocation: &Invocation, command: Vec<OsString>) -> Vec<OsString> {
        let has_environment = invocation.env.iter().any(|(name, _)| name == plugin::ENVIRONMENT_VARIABLE);
        if has_environment { plugin::in_environment(command) } else { command }
    }

    fn reader(&self, _: &str) -> Option<Box<dyn LineReader>> {
        Some(Box::new(PytestReader::default()))
    }

    fn coverage_report_commands(
        &self,
        registry: &Registry,
        parts: &[&CoverageParts],
        whole: &[FamilyId],
    ) -> Vec<CoverageReportCommand> {
        coverage::coverage_report_commands(registry, parts, whole)
    }

    fn read_typed(&self, registry: &Registry, host: &Host, words: &[OsString]) -> Result<Option<TypedRun>> {
        Ok(by_hand::read(registry, host, words))
    }

    fn add_entry_points(
        &self,
        registry: &Registry,
        _: &Host,
        files: &[Vec<PathBuf>],
        plan: &mut EntryPlan,
    ) -> Result<()> {
        by_hand::add_entry_points(registry, files, plan);
        Ok(())
    }

    fn takes_unlisted(&self, file: &Path) -> bool {
        file.ends_with("conftest.py")
    }

    fn read_coverage_figures(&self, output: &mut Vec<u8>) -> Option<CoverageFigures> {
        plugin::take_coverage_figures(output)
    }

    fn is_only_for_tests(&self, file: &Path, content: &[u8], is_taken: bool) -> bool {
        // Under `--doctest-modules`, a family takes the code under test too.
        let may_be_code = file.extension().is_some_and(|extension| extension == "py")
            && !file.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"test_")
            && memchr::memmem::find(content, b"def test").is_none();
        file.ends_with("conftest.py") || (is_taken && !may_be_code)
    }

    fn may_tell_of_failure(&self, line: &str) -> bool {
        // A place in a traceback looks like `tests/test_a.py:7: in test_a`.
        let is_place =
            !line.starts_with(' ') && line.split(' ').next().is_some_and(|word| word.contains(".py:"));
        line.starts_with("E ") || line.starts_with("> ") || is_place
    }

    fn has_helper_files(&self) -> bool {
        true
    }

    fn add_successors(&self, stored_id: &str, affected: &mut AffectedTests) {
        add_successors_in_file(stored_id, affected);
    }
}
