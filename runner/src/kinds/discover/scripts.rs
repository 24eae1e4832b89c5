//! Script and command families.

use std::ffi::OsString;
use std::path::PathBuf;

use super::{Variables, files, invocation};
use crate::config::Registry;
use crate::kinds::adapter::script;
use crate::model::{Action, FamilyId, Invocation, OutputFormat, TestCase};

pub fn cases(registry: &Registry, id: FamilyId, files: Vec<PathBuf>) -> impl Iterator<Item = TestCase> {
    let (family, env) = (&registry.families[id], Variables::default());
    files.into_iter().map(move |file| {
        let by_shebang = family.command.is_empty();
        let words = if by_shebang {
            vec![file.clone().into()]
        } else {
            script::command_around(&family.command, file.as_os_str())
        };
        let words = words.into_iter().chain(family.args.iter().map(OsString::from));
        let action = Action::Run(
            Invocation { by_shebang, ..invocation(words, &registry.root, &env) },
            OutputFormat::Script,
        );
        files::case(id, &file, None, action)
    })
}

pub fn command_case(registry: &Registry, id: FamilyId) -> TestCase {
    let family = &registry.families[id];
    let words = family.command.iter().chain(&family.args).map(OsString::from);
    let action =
        Action::Run(invocation(words, &registry.root, &Variables::default()), OutputFormat::ExitStatus);
    TestCase { id: crate::model::TestId::whole(&family.name), family: id, file: None, package: None, action }
}
