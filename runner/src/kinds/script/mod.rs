//! Scripts: each file is one test.
//!
//! A script runs by its `#!` line unless its family has a `command`. It is judged by its exit status and its TAP
//! lines, or by the file of results that the family's `results` key asks for. Nothing is built or listed.

mod by_hand;
mod init;
mod interpreter;
mod keys;
mod output;
mod sourcing;

use std::ffi::OsString;
use std::path::PathBuf;

pub use self::by_hand::ScriptLanguage;
pub use self::interpreter::first_words;
use self::keys::{SYNTAX, ScriptSettings};
use self::output::ScriptReader;
use super::file_tests::file_test;
use super::init::{DraftRequest, FamilyDraft};
use super::invocation::{SharedVariables, invocation};
use super::node::starts_runner_of_many;
use super::own_command::ShellPlan;
use super::reader::LineReader;
use super::results::ResultsReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::working_folder::WorkingFolder;
use super::{EntryPlan, Kind, SharingSetting, TypedRun};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::{Action, FamilyId, Invocation, OutputFormat, TestCase};

pub struct ScriptKind;

impl Kind for ScriptKind {
    fn syntax(&self) -> &'static KindSyntax {
        &SYNTAX
    }

    fn configured_command<'a>(&self, family: &'a Family) -> &'a [String] {
        &family.settings.get::<ScriptSettings>().command
    }

    fn cwd<'a>(&self, family: &'a Family) -> Option<&'a str> {
        family.settings.get::<ScriptSettings>().cwd.as_deref()
    }

    fn draft_from_plan(
        &self,
        request: &DraftRequest,
        plan: &ShellPlan,
        earlier: &[FamilyDraft],
    ) -> Result<Vec<FamilyDraft>> {
        init::drafts(request, plan, earlier)
    }

    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>> {
        let mut tests = Vec::new();
        for (id, _) in request.wanted_of(&SYNTAX) {
            let folder = WorkingFolder::of(request, id)?;
            tests.extend(cases(request.registry, id, folder, &request.files[id]));
        }
        Ok(Box::new(tests))
    }

    fn needs_tools_to_list(&self) -> bool {
        false
    }

    fn setting_that_shares_starts(&self, family: &Family) -> Option<SharingSetting> {
        let is_for_node = starts_runner_of_many(self.configured_command(family));
        is_for_node.then_some(SharingSetting { line: r#"kind = "node""#, spans_family: true })
    }

    /// The dialect is the format of the family's `results`, or `tap` for a family without that key.
    fn reader(&self, dialect: &str) -> Option<Box<dyn LineReader>> {
        Some(match dialect.parse() {
            Ok(format) => Box::new(ResultsReader::new(format, true)),
            Err(_) => Box::new(ScriptReader::default()),
        })
    }

    /// Scripts have no runner. They are known by their paths.
    fn read_typed(&self, _: &Registry, _: &Host, _: &[OsString]) -> Result<Option<TypedRun>> {
        Ok(None)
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

    fn has_parts_of_tests(&self, family: &Family) -> bool {
        family.settings.get::<ScriptSettings>().results.is_none()
    }
}

/// The tests of the script families alone, which need no build and no listing.
#[cfg(feature = "harness")]
pub fn scripts(registry: &Registry) -> Result<Vec<TestCase>> {
    let files = super::files::find(registry)?.by_family;
    let mut tests = Vec::new();
    for (id, family) in registry.families_of(&SYNTAX) {
        tests.extend(cases(registry, id, WorkingFolder::unchecked(&registry.root, family), &files[id]));
    }
    Ok(tests)
}

fn cases(
    registry: &Registry,
    id: FamilyId,
    folder: WorkingFolder,
    files: &[PathBuf],
) -> impl Iterator<Item = TestCase> {
    let family = &registry.families[id];
    let variables = SharedVariables::default();
    let command = ScriptKind.configured_command(family);
    let by_shebang = command.is_empty();
    let format = match family.settings.get::<ScriptSettings>().results {
        Some(results) => results.for_kind(&SYNTAX),
        None => OutputFormat::of_kind(SYNTAX.name, "tap"),
    };
    files.iter().map(move |file| {
        let path = folder.operand(file);
        let words = if by_shebang { vec![path] } else { interpreter::command_around(command, &path) };
        let words = words.into_iter().chain(family.args.iter().map(OsString::from));
        let invocation = Invocation { by_shebang, ..invocation(words, &folder.path, &variables) };
        file_test(id, file, None, Action::Run(invocation, format.clone()))
    })
}
