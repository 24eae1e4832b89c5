//! pytest suites: the files that pytest itself collects.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::collection::{OwnCollection, PytestStart};
use super::command::pytest_command;
use super::guess;
use super::keys::SYNTAX;
use super::own_call::OwnPytestCall;
use super::plugin::{self, CollectionKeys, CollectionOutcome};
use super::virtualenv::{self, ProjectVirtualenv};
use crate::base::error::{ErrorClass, Result};
use crate::base::glob;
use crate::base::host::Host;
use crate::base::text::{one_line, shortened};
use crate::base::walk::{files_matching, in_ignored_folders};
use crate::kinds::init::{DraftRequest, FamilyDraft, list_line};
use crate::kinds::init_files::{FileSuite, any_name_of, glob_beside, glob_in_top_folder, literal_glob};
use crate::kinds::invocation::as_operand;
use crate::kinds::own_command::{TestRunner, values};
use crate::kinds::strays::is_in_other_repository;
use crate::model::{Lister, Listing};

const USES_XDIST: &str = "the project runs its tests side by side, with xdist";

/// What the family takes over from the project's own call of pytest, and from its virtualenv.
#[derive(Default)]
struct OwnSettings {
    call: OwnPytestCall,
    variables: Vec<(OsString, OsString)>,
    variables_line: Option<String>,
}

pub fn drafts(request: &DraftRequest, lister: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
    let DraftRequest { root, host, trial, own } = *request;
    let calls = own.calls_of(TestRunner::Pytest);
    // A pytest family always starts at the top. Without one, the project's command stays whole.
    if !calls.is_empty() && calls.iter().all(|call| call.folder != Path::new("")) {
        return Ok(Vec::new());
    }
    let guessed_keys = guess::keys(root);
    let guessed = guess::test_files(root, &guessed_keys)?;
    if guessed.is_empty() && !guess::is_configured(root) && calls.is_empty() {
        return PytestDraft::new(root, &guessed_keys, guessed)?.finish(&OwnSettings::default());
    }
    let mut remarks = Vec::new();
    let mut host = host.clone();
    let mut settings = own_settings(request, &mut host, &mut remarks);
    let (family, keys) =
        trial.families_of(&SYNTAX).next().expect("the trial has a family of each listed kind");
    let (command, mut variables) = pytest_command(root, &host, keys);
    Arc::make_mut(&mut variables).extend(settings.variables.iter().cloned());
    let pytest = PytestStart { family, root, command: &command, variables: &variables };

    let own_words = [&settings.call.args[..], &settings.call.choice].concat();
    let mut collected = pytest.collect(lister, own_words.iter().map(OsString::from));
    // An option may be that of a plugin which is not installed.
    if !settings.call.args.is_empty() && matches!(collected, Ok(Err(_))) {
        collected = pytest.collect(lister, settings.call.choice.iter().map(OsString::from));
        if matches!(collected, Ok(Ok(_))) {
            settings.call.lost.append(&mut settings.call.args);
        }
    }
    remarks.extend(own.not_carried_over(&settings.call.lost));
    let (why, uses_xdist) = match collected {
        Ok(Ok(collection)) => {
            remarks.extend(from_collection(&pytest, lister, &collection, &settings)?);
            return Ok(remarks);
        }
        Ok(Err(listing)) => (last_words(&listing), plugin::uses_xdist(&listing)),
        Err(error) if matches!(error.class, ErrorClass::Interrupted { .. }) => return Err(error),
        Err(error) => (one_line(&error.message()).into_owned(), false),
    };
    // A project that runs unittest need not have pytest at all.
    if calls.iter().any(|call| call.words.iter().any(|word| word == "unittest")) {
        return Ok(Vec::new());
    }
    let mut draft = PytestDraft::new(root, &guessed_keys, guessed)?;
    draft.suite.parallel_because = uses_xdist.then_some(USES_XDIST);
    draft.omissions.push(FamilyDraft::omission(format!(
        "any doctests, and whatever else only pytest can find: it could not collect here ({why}); \
         once it can, `tripline test --check-coverage` names them"
    )));
    remarks.extend(draft.finish(&settings)?);
    Ok(remarks)
}

/// Also activates the project's virtualenv in `host`, if a run would not find it.
fn own_settings(request: &DraftRequest, host: &mut Host, remarks: &mut Vec<FamilyDraft>) -> OwnSettings {
    let root = request.root;
    let mut settings = OwnSettings::default();
    let mut variables = BTreeMap::new();
    let mut python_path = BTreeSet::new();
    if let Some(step) = request.own.call_of(TestRunner::Pytest, remarks) {
        settings.call = OwnPytestCall::of(root, step);
        variables.clone_from(&step.variables);
        // The family takes over no measuring of coverage.
        variables.retain(|name, _| !name.starts_with("COVERAGE_"));
        if settings.call.needs_top_on_path {
            python_path.insert(PathBuf::new());
        }
    }
    let virtualenv = virtualenv::find(root, host);
    if let ProjectVirtualenv::Elsewhere { sources, .. } = &virtualenv {
        python_path.extend(sources.iter().cloned());
    }
    for folder in python_path {
        let of_caller = host.var("PYTHONPATH").map(|_| values::inherited("PYTHONPATH"));
        let mut folders = vec![values::absolute(&folder)];
        folders.extend(variables.remove("PYTHONPATH").or(of_caller));
        variables.insert("PYTHONPATH".to_owned(), folders.join(":"));
    }
    for (name, value) in &variables {
        if let Some(value) = values::on_this_machine(value, root, host) {
            settings.variables.push((name.into(), value.into()));
        }
    }
    match virtualenv {
        ProjectVirtualenv::Usual => {}
        ProjectVirtualenv::Missing(remark) => remarks.push(FamilyDraft::remark(remark)),
        ProjectVirtualenv::Elsewhere { folder, .. } => {
            let spelled =
                folder.strip_prefix(root).map_or_else(|_| folder.display().to_string(), values::absolute);
            let path = variables.remove("PATH").unwrap_or_else(|| values::inherited("PATH"));
            variables.insert("PATH".to_owned(), format!("{spelled}/bin:{path}"));
            variables.insert("VIRTUAL_ENV".to_owned(), spelled);
            let shown = one_line(&folder.to_string_lossy()).into_owned();
            remarks.push(FamilyDraft::remark(format!(
                "pytest runs in the virtualenv {shown}, which `env.set` names"
            )));
            host.env.insert("VIRTUAL_ENV".into(), folder.into());
        }
    }
    let (line, lost) = values::variables_line(&variables, Path::new(""), |_| true);
    settings.variables_line = line;
    settings.call.lost.extend(lost);
    settings
}

fn last_words(listing: &Listing) -> String {
    let said = plugin::complaint(listing);
    shortened(&one_line(said.lines().last().unwrap_or_default()), 200).into_owned()
}

fn from_collection(
    pytest: &PytestStart,
    lister: &mut dyn Lister,
    collection: &OwnCollection,
    settings: &OwnSettings,
) -> Result<Vec<FamilyDraft>> {
    let is_test_module = any_name_of(&collection.keys.python_files);
    // A test module that has no test yet is taken too, so that its first test runs.
    let mut files = Vec::new();
    for (path, file) in &collection.files {
        let is_named_as_test = path.file_name().is_some_and(|name| is_test_module.is_match(name));
        if file.has_results() || (file.outcome == CollectionOutcome::Passed && is_named_as_test) {
            files.push(path.clone());
        }
    }
    if collection.files_with_results().next().is_none() {
        files.clear();
    }
    let mut draft = PytestDraft::new(pytest.root, &collection.keys, files)?;
    draft.suite.parallel_because = collection.uses_xdist.then_some(USES_XDIST);
    draft.omissions.extend(FamilyDraft::omitted(&collection.outside, "outside the project"));

    // A file that has no doctest yet may stay in a glob. Not so a conftest.py: as modules, two would clash.
    let may_stay = collection.files.iter().filter(|(path, file)| {
        file.outcome == CollectionOutcome::Passed && !file.has_results() && !path.ends_with("conftest.py")
    });
    draft.suite.without_tests = may_stay.map(|(path, _)| path.clone()).collect();

    let is_source = |file: &&PathBuf| {
        let is_named = collection.keys.testpaths.iter().any(|path| Path::new(path) == *file);
        is_python(file) && !is_named && !file.file_name().is_some_and(|name| is_test_module.is_match(name))
    };
    draft.suite.doctests =
        collection.files.keys().filter(|file| !is_python(file) || is_source(file)).cloned().collect();
    let source_globs: BTreeSet<&String> =
        draft.suite.files.iter().filter(|(file, _)| is_source(&file)).map(|(_, glob)| glob).collect();
    if !source_globs.is_empty() {
        let mut sources = BTreeSet::new();
        for glob in &source_globs {
            sources.extend(files_matching(pytest.root, glob)?);
        }
        let sources = sources.iter().filter(is_source).filter(|file| collection.files.contains_key(*file));
        draft.no_tests = taken_only_when_named(pytest, lister, collection, sources, &settings.call.args)?;
        draft.shared_files = source_globs.into_iter().cloned().collect();
    }
    draft.finish(settings)
}

fn is_python(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "py")
}

/// pytest takes any file that it is given for a test module. These options leave out what it finds only so.
fn taken_only_when_named<'a>(
    pytest: &PytestStart,
    lister: &mut dyn Lister,
    collection: &OwnCollection,
    sources: impl Iterator<Item = &'a PathBuf>,
    args: &[String],
) -> Result<Vec<String>> {
    let operands: Vec<_> = sources.filter(|file| !file.ends_with("conftest.py")).collect();
    let mut options = BTreeSet::new();
    for some in operands.chunks(plugin::MOST_FILES_AT_ONCE) {
        let files = some.iter().map(|file| as_operand(file.as_os_str()));
        let named = pytest.collect(lister, args.iter().map(OsString::from).chain(files))?;
        for (path, file) in named.map(|named| named.files).unwrap_or_default() {
            let own = collection.files.get(&path).into_iter().flat_map(|file| &file.tests);
            let own: HashSet<&str> = own.map(|test| test.function()).collect();
            let others = file.selected().map(|test| test.function()).filter(|name| !own.contains(name));
            options.extend(others.map(|name| format!("--deselect={}::{name}", path.display())));
        }
    }
    Ok(options.into_iter().collect())
}

struct PytestDraft<'a> {
    root: &'a Path,
    keys: &'a CollectionKeys,
    suite: FileSuite,
    ignored: BTreeSet<PathBuf>,
    of_submodules: BTreeSet<PathBuf>,
    shared_files: Vec<String>,
    /// Options that leave out what pytest takes for tests only when it is given their file.
    no_tests: Vec<String>,
    omissions: Vec<FamilyDraft>,
}

impl<'a> PytestDraft<'a> {
    fn new(root: &'a Path, keys: &'a CollectionKeys, files: Vec<PathBuf>) -> Result<Self> {
        let comment =
            "Each test gets a clean sandbox. Tests share a process and its fixtures, as under pytest.";
        let mut suite = FileSuite::new("pytest", Some(&SYNTAX), comment, Vec::new());
        suite.folders_passed_over = keys.norecursedirs.clone();
        suite.seldom_runs_programs = true;
        let testpaths = keys.testpaths.iter().map(|path| path.trim_start_matches("./").trim_end_matches('/'));
        let testpaths: Vec<_> =
            testpaths.flat_map(glob::over_paths).map(|glob| glob.compile_matcher()).collect();
        let modules = keys.python_files.iter().flat_map(|names| glob::over_names(names));
        let modules: Vec<_> = modules.map(|names| names.compile_matcher()).collect();

        let module_names = match &keys.python_files[..] {
            [names] => names.clone(),
            several => format!("{{{}}}", several.join(",")),
        };
        suite.lookalikes.extend(guess::test_files(root, &guess::keys(root))?);
        // A run asks pytest whether it ignores such a file, but a conftest.py that the run does not load has no say
        // then.
        let has_unloaded_conftest = |folder: &Path| {
            root.join(folder).join("conftest.py").exists()
                && !files.iter().any(|file| file.starts_with(folder))
        };
        suite.lookalikes.retain(|file| {
            !is_in_other_repository(root, file) && file.ancestors().skip(1).any(has_unloaded_conftest)
        });
        let mut ignored = in_ignored_folders(root, &files);
        let mut of_submodules = BTreeSet::new();
        let mut reached: BTreeMap<String, HashSet<PathBuf>> = BTreeMap::new();
        for file in files {
            let names = names_like(&file, &modules);
            let testpath = file.ancestors().find(|path| testpaths.iter().any(|glob| glob.is_match(path)));
            if testpath.is_none() && is_in_other_repository(root, &file) {
                of_submodules.insert(file);
                continue;
            }
            let top = file.parent().and_then(|folder| folder.iter().next()).map(Path::new);
            let glob = match testpath.filter(|path| path.file_name().is_some()).or(top) {
                Some(path) if path == file => literal_glob(path),
                Some(folder) => format!("{}/**/{names}", literal_glob(folder)),
                None => names.clone(),
            };
            if !reached.contains_key(&glob) {
                reached.insert(glob.clone(), files_matching(root, &glob)?.into_iter().collect());
            }
            let is_reached = reached[&glob].contains(&file);
            if ignored.contains(&file) && !(is_reached && testpath.is_some()) {
                continue;
            }
            ignored.remove(&file);
            // `**` follows no link.
            let glob = if is_reached { glob } else { glob_beside(&file, &names) };
            suite.discover.insert(
                match testpath.filter(|path| path.file_name().is_some() && *path != file) {
                    Some(folder) => format!("{}/**/{module_names}", literal_glob(folder)),
                    None if testpath == Some(&file) => literal_glob(&file),
                    None => glob_in_top_folder(&file, &module_names),
                },
            );
            suite.files.push((file, glob));
        }
        Ok(Self {
            root,
            keys,
            suite,
            ignored,
            of_submodules,
            shared_files: Vec::new(),
            no_tests: Vec::new(),
            omissions: Vec::new(),
        })
    }

    fn finish(mut self, settings: &OwnSettings) -> Result<Vec<FamilyDraft>> {
        let args = list_line("args", &[&settings.call.args[..], &self.no_tests].concat());
        if !self.no_tests.is_empty() {
            self.suite
                .lines
                .push(format!("{args}  # pytest takes these for tests only when given their file"));
        } else if !settings.call.args.is_empty() {
            self.suite.lines.push(args);
        }
        self.suite.lines.extend(settings.variables_line.clone());
        if settings.call.is_parallel {
            self.suite.parallel_because = Some(USES_XDIST);
        }
        let mut why_left_out = "pytest takes no test from there";
        if !settings.call.choice.is_empty() {
            // A plain pytest would take these, so a run would find them in no family.
            self.suite.lookalikes.extend(guess::test_files(self.root, self.keys)?);
            why_left_out = "pytest takes no test from there, as the project starts it";
        }
        let mut lookalikes = BTreeSet::new();
        for names in self.keys.python_files.iter().map(String::as_str).chain(["test_*.py", "*.test.py"]) {
            lookalikes.extend(files_matching(self.root, &format!("**/{names}"))?);
        }
        for (file, _) in &self.suite.files {
            lookalikes.remove(file);
        }
        lookalikes.retain(|file| !self.of_submodules.contains(file));
        let mut drafts = self.suite.drafts(self.root)?;
        for draft in &mut drafts {
            draft.runner = Some(TestRunner::Pytest);
            draft.shared_files.clone_from(&self.shared_files);
        }
        drafts.extend(FamilyDraft::omitted(&lookalikes, why_left_out));
        drafts.extend(FamilyDraft::omitted(&self.ignored, "in a folder that git ignores"));
        drafts.extend(FamilyDraft::omitted(&self.of_submodules, "in a submodule or another work tree"));
        drafts.extend(self.omissions);
        Ok(drafts)
    }
}

/// A glob over the names of this file and of those that pytest would take for the same reason.
fn names_like(file: &Path, modules: &[glob::GlobMatcher]) -> String {
    let name = file.file_name().unwrap_or_default();
    if let Some(names) = modules.iter().find(|names| is_python(file) && names.is_match(name)) {
        return names.glob().glob().to_owned();
    }
    let start = if !is_python(file) && name.as_encoded_bytes().starts_with(b"test") { "test" } else { "" };
    match file.extension() {
        Some(extension) => format!("{start}*.{}", literal_glob(extension.as_ref())),
        None => literal_glob(name.as_ref()),
    }
}
