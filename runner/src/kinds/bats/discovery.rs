//! Finds the tests of bats families.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::keys::{BatsSettings, SYNTAX};
use super::{names, output};
use crate::base::error::Result;
use crate::config::Family;
use crate::kinds::file_tests::{Granularity, file_test};
use crate::kinds::invocation::{SharedVariables, as_operand, invocation};
use crate::kinds::listing::{is_prepared, list_all, require_program, what_it_said};
use crate::kinds::source_file;
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::model::{Action, FamilyId, Invocation, Lister, Listing, TestCase};

/// A larger file runs as one test.
const MOST_SOURCE_BYTES: usize = 16 << 20;

pub struct BatsDiscovery<'a>(Vec<BatsFamily<'a>>);

impl<'a> BatsDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let families = request.wanted_of(&SYNTAX).map(|(id, family)| BatsFamily::new(request, id, family));
        families.collect::<Result<_>>().map(Self)
    }
}

impl Discovery for BatsDiscovery<'_> {
    fn list(self: Box<Self>, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        for family in self.0 {
            found.cases.extend(family.list(lister)?);
        }
        Ok(())
    }
}

struct BatsFamily<'a> {
    id: FamilyId,
    family: &'a Family,
    root: &'a Path,
    files: Vec<PathBuf>,
    command: Vec<OsString>,
    variables: SharedVariables,
    is_gated_out: bool,
}

impl<'a> BatsFamily<'a> {
    fn new(request: &DiscoveryRequest<'a, '_>, id: FamilyId, family: &'a Family) -> Result<Self> {
        let mut command: Vec<OsString> =
            family.settings.get::<BatsSettings>().command.iter().map(Into::into).collect();
        if command.is_empty() {
            command.push("bats".into());
        }
        let (files, is_gated_out) = (request.files[id].clone(), request.is_gated_out(id));
        if !is_gated_out && !files.is_empty() {
            require_program(request.registry, request.host, id, &command[0])?;
        }
        let (root, variables) = (&request.registry.root, SharedVariables::default());
        Ok(Self { id, family, root, files, command, variables, is_gated_out })
    }

    fn list(&self, lister: &mut dyn Lister) -> Result<Vec<TestCase>> {
        if self.family.settings.get::<BatsSettings>().per == Granularity::File {
            return Ok(self.files.iter().map(|file| self.whole(file)).collect());
        }
        // bats is asked for a count, which shows whether reading the file found every test. It cannot list names.
        let counted = if self.is_gated_out { &[][..] } else { &self.files };
        let commands = counted.iter().map(|file| (self.id, self.invocation(["--count".into()], file)));
        let mut counts = list_all(lister, commands.collect())?.into_iter();
        Ok(self.files.iter().flat_map(|file| self.cases(file, counts.next())).collect())
    }

    fn cases(&self, file: &Path, count: Option<Listing>) -> Vec<TestCase> {
        match count {
            Some(count) if count.exit.is_success() => self.apart(file, Some(&count)),
            Some(_) if is_prepared(self.family) => None,
            Some(refusal) => {
                let action = Action::Broken(format!("bats {}", what_it_said(&refusal)));
                Some(vec![file_test(self.id, file, None, action)])
            }
            None => self.apart(file, None),
        }
        .unwrap_or_else(|| vec![self.whole(file)])
    }

    /// The file's tests, if all were found and a filter can pick each.
    fn apart(&self, file: &Path, count: Option<&Listing>) -> Option<Vec<TestCase>> {
        let source = source_file::start_of(&self.root.join(file), MOST_SOURCE_BYTES + 1);
        if source.len() > MOST_SOURCE_BYTES {
            return None;
        }
        let mut names = names::names(&source)?;
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(*name));
        let agrees = |count: &Listing| {
            String::from_utf8_lossy(&count.stdout).lines().next_back() == Some(&names.len().to_string())
        };
        if !count.is_none_or(agrees) {
            return None;
        }
        let one = |name: &&str| {
            Some(file_test(self.id, file, Some(name), self.run(file, Some(names::filter(name, &names)?))))
        };
        names.iter().map(one).collect()
    }

    fn whole(&self, file: &Path) -> TestCase {
        file_test(self.id, file, None, self.run(file, None))
    }

    fn run(&self, file: &Path, filter: Option<String>) -> Action {
        let filter = filter.into_iter().flat_map(|filter| ["--filter".to_owned(), filter]);
        let args = ["--tap".to_owned()].into_iter().chain(self.family.args.clone()).chain(filter);
        Action::Run(self.invocation(args.map(Into::into), file), output::format())
    }

    fn invocation(&self, args: impl IntoIterator<Item = OsString>, file: &Path) -> Invocation {
        let words = self.command.iter().cloned().chain(args).chain([as_operand(file.as_os_str())]);
        invocation(words, self.root, &self.variables)
    }
}
