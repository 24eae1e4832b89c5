//! vitest, jest, mocha and `node --test`: each file is a test, and its tests are cases.
//!
//! A family's `script` is the runner's own command line. `shell_line` splits it, and `runner_line` finds the runner in
//! it. `commands` adds a few words, which make the runner load the JavaScript of `hooks`. That lists the files for
//! `discovery`, keeps a start to the chosen files, and writes the events that `results` reads.
//!
//! Starting a runner costs more than most files take, so the files of a family share one start. The engine's
//! `shared_starts` decides when they must run singly after all.
//!
//! A floor for coverage is a test of its own, which runs every file. It costs nothing where it shares their start.

mod commands;
mod coverage_tool;
mod discovery;
mod hooks;
mod init;
mod keys;
mod package;
mod results;
mod runner_line;
mod script_steps;
mod shell_line;

use std::ffi::OsString;
use std::path::Path;

use self::discovery::{NodeDiscovery, can_share_a_start};
use self::keys::{NodeSettings, SYNTAX};
pub use self::package::{package_script, test_script};
use self::results::NodeReader;
use self::runner_line::NodeRunner;
use super::init::{DraftRequest, FamilyDraft};
use super::reader::LineReader;
use super::survey::{Discovery, DiscoveryRequest};
use super::{Kind, SharingSetting, TypedRun};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::Lister;

const EXTENSIONS: [&str; 8] = ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];

pub struct NodeKind;

impl Kind for NodeKind {
    fn syntax(&self) -> &'static KindSyntax {
        &SYNTAX
    }

    fn configured_command<'a>(&self, family: &'a Family) -> &'a [String] {
        &family.settings.get::<NodeSettings>().words
    }

    fn draft_families(&self, request: &DraftRequest, lister: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
        init::drafts(request, lister)
    }

    fn discover<'a>(&self, request: &DiscoveryRequest<'a, '_>) -> Result<Box<dyn Discovery + 'a>> {
        Ok(Box::new(NodeDiscovery::new(request)?))
    }

    fn needs_tools_to_list(&self) -> bool {
        true
    }

    fn setting_that_parts_tests(&self, _: &Family) -> &'static str {
        "reuse-process = false"
    }

    fn setting_that_shares_starts(&self, family: &Family) -> Option<SharingSetting> {
        let would_share = !family.settings.get::<NodeSettings>().reuses_process && can_share_a_start(family);
        would_share.then_some(SharingSetting { line: "reuse-process = true", spans_family: true })
    }

    fn reader(&self, dialect: &str) -> Option<Box<dyn LineReader>> {
        Some(Box::new(NodeReader::new(serde_json::from_str(dialect).expect("`commands` wrote the dialect"))))
    }

    fn read_typed(&self, registry: &Registry, _: &Host, words: &[OsString]) -> Result<Option<TypedRun>> {
        let texts = Vec::from_iter(words.iter().map(|word| word.to_str().unwrap_or_default()));
        let Some((runner, at)) = NodeRunner::among(&texts) else { return Ok(None) };
        let mut run = TypedRun::new(&SYNTAX, registry, &words[at + 1..]);
        run.families.retain(|id| registry.families[*id].settings.get::<NodeSettings>().line.runner == runner);
        // A script family may run its files with this runner too.
        Ok(Some(run).filter(|run| !run.families.is_empty()))
    }

    fn takes_unlisted(&self, file: &Path) -> bool {
        is_script(file)
    }

    fn has_helper_files(&self) -> bool {
        true
    }

    fn is_only_for_tests(&self, file: &Path, _: &[u8], is_taken: bool) -> bool {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let has_test_name = matches!(stem.rsplit(['.', '_', '-']).next(), Some("test" | "spec"));
        is_taken || (is_script(file) && has_test_name)
    }
}

/// Whether these words start a runner that could run many files in one start.
pub fn starts_runner_of_many(words: &[String]) -> bool {
    let runner = NodeRunner::among(&Vec::from_iter(words.iter().map(String::as_str)));
    runner.is_some_and(|(runner, _)| runner != NodeRunner::Node)
}

fn is_script(file: &Path) -> bool {
    EXTENSIONS.iter().any(|extension| file.extension() == Some(extension.as_ref()))
}
