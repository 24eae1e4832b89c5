//! For `--check-coverage`: compares the families' tests with those that pytest collects by itself.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;

use super::collection::{OwnCollection, PytestStart};
use super::discovery::{FileListings, PytestDiscovery, PytestFamily};
use super::overridden;
use super::plugin::CollectionOutcome;
use crate::base::error::Result;
use crate::kinds::file_tests::file_test_id;
use crate::kinds::listing::prepares_for_tests;
use crate::kinds::survey::Discovered;
use crate::kinds::{ownership, strays};
use crate::model::{Exit, Lister};

impl PytestDiscovery<'_> {
    /// Finds the tests that pytest collects by itself, and that the registry's globs or `args` drop.
    pub fn compare_with_pytest(
        &self,
        lister: &mut dyn Lister,
        taken: &HashSet<PathBuf>,
        answers: &FileListings,
        found: &mut Discovered,
    ) -> Result<()> {
        let Some(first) = self.members.first() else { return Ok(()) };
        let line = first.family.line;
        let collection = match self.own_collection(lister)? {
            Ok(collection) => collection,
            Err(Some(exit)) => {
                found.gaps.push(format!(
                    "{}: pytest cannot collect the project, so tests may be missing: it {exit}, and \
                     `tripline exec -- pytest --collect-only` shows why",
                    self.registry.at(line)
                ));
                return Ok(());
            }
            Err(None) => {
                found
                    .omissions
                    .push("the comparison with what pytest collects: it cannot collect here".to_owned());
                return Ok(());
            }
        };
        for (path, file) in &collection.files {
            let mut listed = Vec::new();
            for (at, member) in self.members.iter().enumerate() {
                let answer = answers.get(&(at, path.as_path())).and_then(|answer| answer.as_ref().ok());
                let answer = answer.filter(|file| file.outcome == CollectionOutcome::Passed);
                listed.extend(answer.map(|file| (member, file)));
            }
            let Some((holder, _)) = listed.first() else { continue };
            let tests =
                || listed.iter().flat_map(|(member, file)| file.tests.iter().map(move |test| (member, test)));
            // What `markers` leave out has been looked at.
            let kept = tests().filter(|(member, test)| test.selected || member.settings.markers.is_some());
            let kept: HashSet<&str> = kept.flat_map(|(_, test)| [&test.name, test.function()]).collect();
            let known: HashSet<&String> = tests().map(|(_, test)| &test.name).collect();
            // A case's name may differ between processes. Its function's does not.
            let dropped = file.selected().filter(|test| {
                !kept.contains(if known.contains(&test.name) { test.name.as_str() } else { test.function() })
            });
            found.gaps.extend(dropped.map(|test| {
                let id = file_test_id(path, Some(&test.name));
                ownership::in_no_family(self.registry, &id, holder.family.line)
            }));
        }
        found.omissions.extend(strays::omission(&collection.outside, "outside the project"));
        let others: Vec<PathBuf> =
            collection.files_with_results().filter(|file| !taken.contains(*file)).cloned().collect();
        strays::report(self.registry, "pytest", line, &others, found)
    }

    /// The first collection that works, with a family's `args` only if none does without. Otherwise how pytest ended
    /// for a family that has no excuse, such as an unmet gate.
    fn own_collection(&self, lister: &mut dyn Lister) -> Result<Result<OwnCollection, Option<Exit>>> {
        let mut members: Vec<_> = self.members.iter().filter(|member| member.installed).collect();
        let is_excused = |member: &PytestFamily| member.gated_out || prepares_for_tests(member.family);
        members.sort_by_key(|member| is_excused(member));
        let plain = members.iter().map(|member| (member, &[][..]));
        let mut tried = HashSet::new();
        let mut exit = None;
        // A file that an override matches as a whole must not be imported without that.
        let mut ignored: Vec<OsString> = Vec::new();
        for file in self.members.iter().flat_map(|member| &member.files) {
            if !overridden::overrides_of(self.registry, file, None).is_empty() {
                ignored.push(["--ignore=".as_ref(), file.as_os_str()].into_iter().collect());
            }
        }
        for (member, args) in plain.chain(members.iter().map(|member| (member, &member.family.args[..]))) {
            if !tried.insert((&member.command, &member.family.env.set, args)) {
                continue;
            }
            let PytestFamily { id, command, variables, .. } = member;
            let pytest = PytestStart { family: *id, root: &self.registry.root, command, variables };
            match pytest.collect(lister, ignored.iter().cloned().chain(args.iter().map(Into::into)))? {
                Ok(collection) => return Ok(Ok(collection)),
                Err(listing) if exit.is_none() && !is_excused(member) => exit = Some(listing.exit),
                Err(_) => {}
            }
        }
        Ok(Err(exit))
    }
}
