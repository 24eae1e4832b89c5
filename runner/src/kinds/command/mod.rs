//! Commands: the family is one test, judged by its exit status.

mod init;
mod keys;
mod output;

use std::ffi::OsString;

use self::keys::{CommandSettings, SYNTAX};
use self::output::CommandReader;
use super::init::{DraftRequest, FamilyDraft};
use super::invocation::{SharedVariables, invocation};
use super::own_command::ShellPlan;
use super::reader::LineReader;
use super::results::ResultsReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::working_folder::{WorkingFolder, working_folder};
use super::{Kind, TypedRun, configured_words};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::config::{Family, KindSettings, KindSyntax, Registry};
use crate::model::{Action, OutputFormat, TestCase, TestId};

pub struct CommandKind;

impl Kind for CommandKind {
    fn syntax(&self) -> &'static KindSyntax {
        &SYNTAX
    }

    fn configured_command<'a>(&self, family: &'a Family) -> &'a [String] {
        &family.settings.get::<CommandSettings>().command
    }

    fn cwd<'a>(&self, family: &'a Family) -> Option<&'a str> {
        family.settings.get::<CommandSettings>().cwd.as_deref()
    }

    fn draft_from_plan(
        &self,
        request: &DraftRequest,
        plan: &ShellPlan,
        earlier: &[FamilyDraft],
    ) -> Result<Vec<FamilyDraft>> {
        Ok(init::drafts(request, plan, earlier))
    }

    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>> {
        let mut cases = Vec::new();
        for (id, family) in request.wanted_of(&SYNTAX) {
            let words = configured_words(family).into_iter().map(OsString::from);
            let command =
                invocation(words, &WorkingFolder::of(request, id)?.path, &SharedVariables::default());
            let format = match family.settings.get::<CommandSettings>().results {
                Some(results) => results.for_kind(&SYNTAX),
                None => OutputFormat::of_kind(SYNTAX.name, "tap"),
            };
            cases.push(TestCase::new(TestId::whole(&family.name), id, Action::Run(command, format)));
        }
        Ok(Box::new(cases))
    }

    fn needs_tools_to_list(&self) -> bool {
        false
    }

    fn reader(&self, dialect: &str) -> Option<Box<dyn LineReader>> {
        Some(match dialect.parse() {
            Ok(format) => Box::new(ResultsReader::new(format, false)),
            Err(_) => Box::new(CommandReader::default()),
        })
    }

    fn read_typed(&self, registry: &Registry, host: &Host, words: &[OsString]) -> Result<Option<TypedRun>> {
        let mut run = TypedRun::new(&SYNTAX, registry, &words[1..]);
        run.families.retain(|id| {
            let family = &registry.families[*id];
            let command = self.configured_command(family);
            // The same words mean another command in another folder.
            let is_in_its_folder =
                self.cwd(family).is_none() || working_folder(&registry.root, family) == resolve(&host.cwd);
            is_in_its_folder
                && command.len() <= words.len()
                && command.iter().zip(words).all(|(own, typed)| typed == own.as_str())
        });
        Ok(Some(run).filter(|run| !run.families.is_empty()))
    }

    fn membership_without_a_glob(&self) -> String {
        "it is the family's command".to_owned()
    }
}

/// A family with every default, for a command that belongs to none.
pub fn command_family(name: &str) -> Family {
    Family::new(name, &SYNTAX, KindSettings::new(CommandSettings::default()))
}
