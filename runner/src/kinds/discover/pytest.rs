//! pytest families.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::membership::{
    Claim, {self},
};
use super::{Variables, files, invocation, is_prepared, list_all, require_program, what_it_said};
use crate::base::error::Result;
use crate::base::host::{
    Host, {self},
};
use crate::base::walk::IgnoreRules;
use crate::config::{Family, Granularity, Kind, Registry};
use crate::kinds::Discovered;
use crate::kinds::adapter::pytest::{
    ListedFile, ListedTest, Outcome, {self},
};
use crate::kinds::adapter::script;
use crate::model::{Action, FamilyId, Invocation, Lister, OutputFormat};

/// Keeps a command line well under the system's limit.
const MOST_FILES_AT_ONCE: usize = 1000;

pub struct Pytest<'a> {
    registry: &'a Registry,
    /// The wanted families, and those that may take tests out of their files.
    members: Vec<Member<'a>>,
}

struct Member<'a> {
    id: FamilyId,
    family: &'a Family,
    wanted: bool,
    gated_out: bool,
    /// Whether the program that starts pytest is there.
    installed: bool,
    files: Vec<PathBuf>,
    command: Vec<OsString>,
    variables: Variables,
}

/// By a member's place and a file: its tests, or what pytest said instead.
type Answers<'a> = HashMap<(usize, &'a Path), Result<ListedFile, String>>;

impl<'a> Pytest<'a> {
    pub fn new(
        registry: &'a Registry,
        host: &Host,
        wanted: &[FamilyId],
        gated_out: &[FamilyId],
        by_family: &[Vec<PathBuf>],
    ) -> Result<Self> {
        let ids = || (0..by_family.len()).filter(|id| registry.families[*id].kind == Kind::Pytest);
        let files: HashSet<&PathBuf> =
            ids().filter(|id| wanted.contains(id)).flat_map(|id| &by_family[id]).collect();
        let mut members = Vec::new();
        for id in ids() {
            let files: Vec<PathBuf> =
                by_family[id].iter().filter(|file| files.contains(file)).cloned().collect();
            if files.is_empty() {
                continue;
            }
            let (family, gated_out) = (&registry.families[id], gated_out.contains(&id));
            let (command, variables) = launcher(&registry.root, host, family);
            let wanted = wanted.contains(&id);
            let installed = match require_program(registry, host, id, &command[0]) {
                Err(error) if wanted && !gated_out => return Err(error),
                found => found.is_ok(),
            };
            members.push(Member { id, family, wanted, gated_out, installed, files, command, variables });
        }
        // A family that will not run still keeps its marked tests from the others, so one of those lists for it.
        let lender = members.iter().find(|member| member.installed);
        if let Some((command, variables)) =
            lender.map(|member| (member.command.clone(), member.variables.clone()))
        {
            for member in members.iter_mut().filter(|member| !member.installed) {
                (member.command, member.variables, member.installed) =
                    (command.clone(), variables.clone(), true);
            }
        }
        Ok(Self { registry, members })
    }

    pub fn list(&self, lister: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        let mut answers = Answers::new();
        let installed = self.members.iter().enumerate().filter(|(_, member)| member.installed);
        let together: Vec<_> = installed
            .flat_map(|(at, member)| member.files.chunks(MOST_FILES_AT_ONCE).map(move |files| (at, files)))
            .collect();
        self.ask(lister, &together, &mut answers)?;
        // One file can spoil the listing of others, and alone, its error is the only one in the output.
        let shared = together.iter().filter(|(at, files)| files.len() > 1 && !self.members[*at].gated_out);
        let each = shared.flat_map(|(at, files)| files.chunks(1).map(|file| (*at, file)));
        let alone: Vec<_> = each.filter(|(at, file)| answers[&(*at, file[0].as_path())].is_err()).collect();
        self.ask(lister, &alone, &mut answers)?;

        let mut holders: BTreeMap<&Path, Vec<usize>> = BTreeMap::new();
        for (at, member) in self.members.iter().enumerate() {
            member.files.iter().for_each(|file| holders.entry(file).or_default().push(at));
        }
        holders.into_iter().try_for_each(|(file, holders)| self.hand_out(file, &holders, &answers, found))
    }

    fn ask<'s>(
        &self,
        lister: &mut dyn Lister,
        batches: &[(usize, &'s [PathBuf])],
        answers: &mut Answers<'s>,
    ) -> Result<()> {
        let commands = batches.iter().map(|(at, files)| {
            let member = &self.members[*at];
            let files = files.iter().map(PathBuf::as_path);
            (member.id, member.invocation(&self.registry.root, pytest::LIST_ARGS.map(Into::into), files))
        });
        for ((at, files), listing) in batches.iter().zip(list_all(lister, commands.collect())?) {
            let listed = pytest::listed(&listing.stdout).filter(|file| file.outcome != Outcome::Failed);
            let listed: HashMap<_, _> =
                listed.map(|file| (crate::base::paths::resolve(&file.path), file)).collect();
            let said = format!(
                "pytest could not collect this file, and {}",
                pytest::without_own_lines(&what_it_said(&listing))
            );
            for file in *files {
                let answer =
                    listed.get(&crate::base::paths::resolve(&self.registry.root.join(file))).cloned();
                let is_asked_again = files.len() > 1;
                answers.insert(
                    (*at, file),
                    answer.ok_or_else(|| if is_asked_again { String::new() } else { said.clone() }),
                );
            }
        }
        Ok(())
    }

    fn hand_out(
        &self,
        file: &Path,
        holders: &[usize],
        answers: &Answers,
        found: &mut Discovered,
    ) -> Result<()> {
        let root = &self.registry.root;
        let mut claims: BTreeMap<&str, Vec<Claim>> = BTreeMap::new();
        let mut listed = Vec::new();
        for (member, answer) in holders.iter().map(|at| (&self.members[*at], answers.get(&(*at, file)))) {
            // Families that share a file each have a test for the whole of it, and ids must differ.
            let whole = (holders.len() > 1).then(|| format!("({})", member.family.name));
            let action = match answer {
                Some(Ok(ListedFile { outcome: Outcome::Passed, tests, .. })) => {
                    for test in tests.iter().filter(|test| test.selected || member.family.markers.is_some()) {
                        let claims = claims.entry(&test.name).or_default();
                        if test.selected && claims.iter().all(|claim| claim.family != member.id) {
                            claims.push(Claim { family: member.id, line: member.family.line });
                        }
                    }
                    listed.push((member, tests, whole));
                    continue;
                }
                Some(Ok(ListedFile { outcome: Outcome::Ignored, .. })) => {
                    Action::Ignore("pytest's configuration ignores this file".to_owned())
                }
                Some(Err(said)) if !member.gated_out && !is_prepared(member.family) => {
                    Action::Broken(said.clone())
                }
                // A module that skips itself gives its reason when it is run.
                _ => member.run(root, file, &[]),
            };
            found.cases.extend(member.wanted.then(|| files::case(member.id, file, whole.as_deref(), action)));
        }

        let mut owners = HashMap::new();
        for (name, claims) in &claims {
            let id = format!("{}::{name}", files::id(file));
            match membership::owner(self.registry, &id, claims)? {
                Some(owner) => _ = owners.insert(*name, owner),
                None if listed.len() < holders.len() => {}
                None => {
                    found.gaps.push(membership::in_no_family(self.registry, &id, listed[0].0.family.line))
                }
            }
        }
        for (member, tests, whole) in listed.into_iter().filter(|(member, ..)| member.wanted) {
            let mut seen = HashSet::new();
            let is_own = |test: &&ListedTest| owners.get(test.name.as_str()) == Some(&member.id);
            let own: Vec<&ListedTest> =
                tests.iter().filter(is_own).filter(|test| seen.insert(&test.name)).collect();
            let case = |name, tests| files::case(member.id, file, name, member.run(root, file, tests));
            match member.family.per {
                Granularity::Test => {
                    found.cases.extend(own.chunks(1).map(|one| case(Some(&one[0].name), one)))
                }
                Granularity::File if own.is_empty() => {}
                Granularity::File => {
                    found.cases.push(case(whole.as_deref(), if holders.len() > 1 { &own } else { &[] }))
                }
            }
        }
        Ok(())
    }
}

impl Member<'_> {
    /// Runs these tests of a file, or with none, all of them.
    fn run(&self, root: &Path, file: &Path, tests: &[&ListedTest]) -> Action {
        Action::Run(
            self.invocation(root, tests.iter().map(|test| test.selector()), [file]),
            OutputFormat::Pytest,
        )
    }

    fn invocation<'f>(
        &self,
        root: &Path,
        args: impl IntoIterator<Item = OsString>,
        files: impl IntoIterator<Item = &'f Path>,
    ) -> Invocation {
        let mut words = pytest::with_plugin(&self.command);
        words.extend(self.family.markers.iter().flat_map(|markers| ["-m".into(), markers.into()]));
        words.extend(args);
        words.extend(files.into_iter().map(|file| script::as_operand(file.as_os_str())));
        words.extend(self.family.args.iter().map(Into::into));
        invocation(words, root, &self.variables)
    }
}

/// The words that start the project's pytest, and their variables.
fn launcher(root: &Path, host: &Host, family: &Family) -> (Vec<OsString>, Variables) {
    let mut variables = vec![pytest::plugin_variable()];
    if !IgnoreRules::above(root).with_those_of(root).ignores(&root.join("__pycache__")) {
        variables.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
    }
    let active = host.var("VIRTUAL_ENV").map(|folder| host.cwd.join(folder));
    let mut environments = active.into_iter().chain([".venv", "venv"].map(|name| root.join(name)));
    let as_module = |python: OsString| vec![python, "-m".into(), "pytest".into()];
    let command = if !family.command.is_empty() {
        family.command.iter().map(Into::into).collect()
    } else if let Some(folder) = environments.find(|folder| host::is_executable(&folder.join("bin/python"))) {
        let (pytest, python) = (folder.join("bin/pytest"), folder.join("bin/python"));
        variables.push((pytest::ENVIRONMENT_VARIABLE.into(), folder.into()));
        if pytest.exists() { vec![pytest.into()] } else { as_module(python.into()) }
    } else if host.which("pytest").is_some() {
        vec!["pytest".into()]
    } else {
        as_module("python3".into())
    };
    (command, Arc::new(variables))
}
