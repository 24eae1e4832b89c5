//! Scripts: each file is one test.

mod init;
mod interpreter;
mod keys;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use self::interpreter::first_words;
use self::keys::{SYNTAX, ScriptSettings};
use super::Kind;
use super::file_tests::file_test;
use super::init::FamilyDraft;
use super::invocation::{SharedVariables, invocation};
use super::reader::LineReader;
use super::results::ResultsReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::tap::TapReader;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::{Action, FamilyId, Invocation, Lister, OutputFormat, TestCase};

pub struct ScriptKind;

impl Kind for ScriptKind {
    fn syntax(&self) -> &'static KindSyntax {
        &SYNTAX
    }

    fn configured_command<'a>(&self, family: &'a Family) -> &'a [String] {
        &family.settings.get::<ScriptSettings>().command
    }

    fn draft_families(&self, root: &Path, _: &Host, _: &[FamilyDraft]) -> Result<Vec<FamilyDraft>> {
        init::drafts(root)
    }

    fn draft_by_listing(
        &self,
        trial: &Registry,
        host: &Host,
        lister: &mut dyn Lister,
    ) -> Result<Vec<FamilyDraft>> {
        super::node::drafts(trial, host, lister)
    }

    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>> {
        let wanted = request.wanted_of(&SYNTAX);
        Ok(Box::new(Vec::from_iter(
            wanted.flat_map(|(id, _)| cases(request.registry, id, &request.files[id])),
        )))
    }

    fn needs_tools_to_list(&self) -> bool {
        false
    }

    fn reader(&self, dialect: &str) -> Option<Box<dyn LineReader>> {
        Some(match dialect.parse() {
            Ok(format) => Box::new(ResultsReader::new(format, true)),
            Err(_) => Box::new(TapReader::default()),
        })
    }

    fn has_parts_of_tests(&self, family: &Family) -> bool {
        family.settings.get::<ScriptSettings>().results.is_none()
    }
}

/// The tests of the script families alone, which need no build and no listing.
#[cfg(feature = "harness")]
pub fn scripts(registry: &Registry) -> Result<Vec<TestCase>> {
    let files = super::files::find(registry)?.by_family;
    Ok(registry.families_of(&SYNTAX).flat_map(|(id, _)| cases(registry, id, &files[id])).collect())
}

fn cases(registry: &Registry, id: FamilyId, files: &[PathBuf]) -> impl Iterator<Item = TestCase> {
    let (family, variables) = (&registry.families[id], SharedVariables::default());
    let command = ScriptKind.configured_command(family);
    let by_shebang = command.is_empty();
    let results = family.settings.get::<ScriptSettings>().results;
    let format = results.map_or(OutputFormat::of_kind(SYNTAX.name, "tap"), |it| it.for_kind(&SYNTAX));
    files.iter().map(move |file| {
        let words = if by_shebang {
            vec![file.into()]
        } else {
            interpreter::command_around(command, file.as_os_str())
        };
        let words = words.into_iter().chain(family.args.iter().map(OsString::from));
        let invocation = Invocation { by_shebang, ..invocation(words, &registry.root, &variables) };
        file_test(id, file, None, Action::Run(invocation, format.clone()))
    })
}
