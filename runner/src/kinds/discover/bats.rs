//! bats families.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Variables, files, invocation, is_prepared, list_all, require_program, what_it_said};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Granularity, Registry};
use crate::kinds::adapter::{bats, script};
use crate::model::{Action, FamilyId, Invocation, Lister, Listing, OutputFormat, TestCase};

pub struct Bats<'a> {
    registry: &'a Registry,
    id: FamilyId,
    files: Vec<PathBuf>,
    command: Vec<OsString>,
    variables: Variables,
    gated_out: bool,
}

impl<'a> Bats<'a> {
    pub fn new(
        registry: &'a Registry,
        host: &Host,
        id: FamilyId,
        files: Vec<PathBuf>,
        gated_out: bool,
    ) -> Result<Self> {
        let mut command: Vec<OsString> = registry.families[id].command.iter().map(Into::into).collect();
        if command.is_empty() {
            command.push("bats".into());
        }
        if !gated_out && !files.is_empty() {
            require_program(registry, host, id, &command[0])?;
        }
        Ok(Self { registry, id, files, command, variables: Variables::default(), gated_out })
    }

    pub fn list(&self, lister: &mut dyn Lister) -> Result<Vec<TestCase>> {
        if self.registry.families[self.id].per == Granularity::File {
            return Ok(self.files.iter().map(|file| self.case(file, None, self.run(file, None))).collect());
        }
        // bats cannot list names, but its count shows whether reading the file found them all.
        let counted = self.files.iter().filter(|_| !self.gated_out);
        let commands = counted.map(|file| (self.id, self.invocation(["--count".into()], file)));
        let mut counts = list_all(lister, commands.collect())?.into_iter();
        Ok(self.files.iter().flat_map(|file| self.cases(file, counts.next())).collect())
    }

    fn cases(&self, file: &Path, count: Option<Listing>) -> Vec<TestCase> {
        if let Some(refusal) = count.as_ref().filter(|count| !count.exit.is_success()) {
            let action = if is_prepared(&self.registry.families[self.id]) {
                self.run(file, None)
            } else {
                Action::Broken(format!("bats {}", what_it_said(refusal)))
            };
            return vec![self.case(file, None, action)];
        }
        let source = std::fs::read(self.registry.root.join(file)).unwrap_or_default();
        let source = String::from_utf8_lossy(&source);
        let mut names = bats::names(&source);
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(*name));
        let found_all = count.is_none_or(|count| {
            String::from_utf8_lossy(&count.stdout).lines().next_back() == Some(&names.len().to_string())
        });
        let one = |name: &&str| {
            let filter =
                bats::filter(name, &names).filter(|_| !name.contains(['\0', char::REPLACEMENT_CHARACTER]))?;
            Some(self.case(file, Some(name), self.run(file, Some(filter))))
        };
        let apart = names.iter().map(one).collect::<Option<Vec<_>>>().filter(|_| found_all);
        apart.unwrap_or_else(|| vec![self.case(file, None, self.run(file, None))])
    }

    fn run(&self, file: &Path, filter: Option<String>) -> Action {
        let filter = filter.into_iter().flat_map(|filter| ["--filter".to_owned(), filter]);
        let args = ["--tap".to_owned()]
            .into_iter()
            .chain(self.registry.families[self.id].args.clone())
            .chain(filter);
        Action::Run(self.invocation(args.map(Into::into), file), OutputFormat::Bats)
    }

    fn invocation(&self, args: impl IntoIterator<Item = OsString>, file: &Path) -> Invocation {
        let words = self.command.iter().cloned().chain(args).chain([script::as_operand(file.as_os_str())]);
        invocation(words, &self.registry.root, &self.variables)
    }

    fn case(&self, file: &Path, name: Option<&str>, action: Action) -> TestCase {
        files::case(self.id, file, name, action)
    }
}
