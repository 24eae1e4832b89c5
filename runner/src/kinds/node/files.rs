//! The files that Node's runners take for tests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ignore::WalkBuilder;
use regex::Regex;
use serde_json::{Deserializer, Value};

use super::script_line::RunnerCall;
use crate::base::error::{Context, Result};
use crate::base::glob::{over_walked_paths, split_at_wildcard};
use crate::base::paths::resolve;
use crate::base::walk::{files_matching, in_ignored_folders};
use crate::kinds::init_files::literal_glob;
use crate::kinds::source_file::sample_of;
use crate::model::Listing;

pub const USUAL_NAMES: &str = "*.{test,spec}.{js,mjs,cjs,jsx,ts,mts,cts,tsx}";

/// From a list in JSON, around which a package manager may have printed lines.
pub fn in_listing(root: &Path, answer: &Listing) -> Option<Vec<PathBuf>> {
    let said = String::from_utf8_lossy(&answer.stdout);
    let mut starts =
        said.match_indices('[').map(|(at, _)| at).filter(|at| *at == 0 || said[..*at].ends_with('\n'));
    let list: Vec<Value> =
        starts.find_map(|at| Deserializer::from_str(&said[at..]).into_iter().next()?.ok())?;
    let file = |entry: &Value| {
        Some(
            resolve(&root.join(entry.as_str().or(entry["file"].as_str())?))
                .strip_prefix(root)
                .ok()?
                .to_owned(),
        )
    };
    let files: BTreeSet<PathBuf> = list.iter().map(file).collect::<Option<_>>()?;
    (answer.exit.is_success() && !files.is_empty()).then(|| Vec::from_iter(files))
}

/// A file's path must hold one of the `filters`, if there are any.
pub fn by_usual_names(root: &Path, filters: &[String]) -> Result<Vec<PathBuf>> {
    let mut files = files_matching(root, &format!("**/{USUAL_NAMES}"))?;
    let is_named = |file: &PathBuf| {
        filters.iter().any(|filter| file.to_string_lossy().contains(filter.trim_start_matches("./")))
    };
    files.retain(|file| !is_hidden(file) && (filters.is_empty() || is_named(file)));
    Ok(files)
}

/// What differs between versions of Node.
pub struct NodeSearch {
    pub takes_typescript: bool,
    pub enters_hidden_and_linked_folders: bool,
}

/// By the rules of `node --test`, each with its glob. None at all if the registry's globs might miss one: a place has
/// none yet, Node finds more than they do, or a build may put more in an ignored folder, which no wildcard enters.
pub fn of_node(root: &Path, call: &RunnerCall, search: &NodeSearch) -> Result<Vec<(PathBuf, String)>> {
    let endings = if search.takes_typescript { "{js,mjs,cjs,ts,mts,cts}" } else { "{js,mjs,cjs}" };
    let usual = |folder: &Path| {
        let names = if folder.ends_with("test") {
            &["*"][..]
        } else {
            &["test/**/*", "test", "test-*", "*[._-]test"]
        };
        let start = Path::new(&literal_glob(folder)).join("**").display().to_string();
        Vec::from_iter(names.iter().map(|name| format!("{start}/{name}.{endings}")))
    };
    let mut files = BTreeMap::new();
    for place in call.places.iter().map(String::as_str).chain(call.places.is_empty().then_some("")) {
        let place = place.trim_start_matches("./");
        let folder = root.join(place).is_dir().then(|| Path::new(place.trim_end_matches(['/', '.'])));
        let globs = folder.map_or_else(|| vec![place.to_owned()], usual);
        let (literal, rest) = split_at_wildcard(place);
        let enters_all = folder.is_some() && search.enters_hidden_and_linked_folders;
        let in_reach = files_in_reach(root, folder.unwrap_or(&literal), enters_all);
        let mut found = BTreeMap::new();
        for glob in globs {
            let taken = BTreeSet::from_iter(files_matching(root, &glob)?);
            let matcher = over_walked_paths(&glob)
                .context(|| format!("cannot read the glob `{glob}`"))?
                .compile_matcher();
            if in_reach.iter().any(|file| matcher.is_match(file) && !taken.contains(file)) {
                return Ok(Vec::new());
            }
            found.extend(taken.into_iter().map(|file| (file, glob.clone())));
        }
        found.retain(|file, _| {
            enters_all || folder.is_none_or(|folder| !is_hidden(file.strip_prefix(folder).unwrap_or(file)))
        });
        let goes_deep = folder.is_some() || rest.iter().count() > 1;
        let is_output =
            || in_ignored_folders(root, &Vec::from_iter(found.keys().cloned())).len() == found.len();
        if found.is_empty() || (call.builds && goes_deep && !is_output()) {
            return Ok(Vec::new());
        }
        files.extend(found);
    }
    Ok(Vec::from_iter(files))
}

/// The files that Node looks at from `start`. It knows no ignore rule, and runs none that it cannot read.
fn files_in_reach(root: &Path, start: &Path, enters_all: bool) -> Vec<PathBuf> {
    let mut walk = WalkBuilder::new(root.join(start));
    walk.standard_filters(false).hidden(!enters_all).follow_links(enters_all);
    walk.filter_entry(|entry| entry.file_name() != "node_modules" && entry.file_name() != ".git");
    let files = walk.build().flatten().filter(|entry| entry.path().is_file());
    files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())).collect()
}

fn is_hidden(file: &Path) -> bool {
    file.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}

/// A helper may use `node:test` too, and then has neither a test's name nor a call at its top level.
pub fn declares_tests(file: &Path) -> bool {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^(await )?(test|it|describe|suite|require\(.node:test.\))(\.\w+)*\("#)
            .expect("the pattern is valid")
    });
    let text = sample_of(file);
    text.contains("node:test") && (usual_ending(file).is_some() || CALL.is_match(&text))
}

fn usual_ending(file: &Path) -> Option<&str> {
    let name = file.file_name()?.to_str()?;
    [".test.", ".spec."].iter().find_map(|mark| name.rfind(mark)).map(|at| &name[at..])
}

/// Each file with a glob that takes later ones like it. With `is_filtered`, only those in its top folder.
pub fn with_globs(root: &Path, files: Vec<PathBuf>, is_filtered: bool) -> Result<Vec<(PathBuf, String)>> {
    let mut matches: BTreeMap<String, BTreeSet<PathBuf>> = BTreeMap::new();
    let with_glob = |file: PathBuf| {
        let top = file.parent().and_then(|folder| folder.iter().next()).map(Path::new);
        let (folder, ending) = match (
            usual_ending(&file),
            file.ancestors().find(|folder| folder.ends_with("__tests__")),
            file.extension(),
        ) {
            (Some(ending), ..) if is_filtered => (top.unwrap_or("".as_ref()), ending.to_owned()),
            (Some(ending), ..) => ("".as_ref(), ending.to_owned()),
            (None, Some(folder), Some(ending)) => (folder, format!(".{}", ending.display())),
            _ => return Ok((file.clone(), literal_glob(&file))),
        };
        let glob = Path::new(&literal_glob(folder))
            .join(format!("**/*{}", literal_glob(ending.as_ref())))
            .display()
            .to_string();
        if !matches.contains_key(&glob) {
            matches.insert(glob.clone(), files_matching(root, &glob)?.into_iter().collect());
        }
        // `**` enters no folder that git ignores.
        let glob = if matches[&glob].contains(&file) { glob } else { literal_glob(&file) };
        Ok((file, glob))
    };
    files.into_iter().map(with_glob).collect()
}
