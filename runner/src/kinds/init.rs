//! Looks at a project, and drafts its first registry.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::{KINDS, strays, syntaxes};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::config::{FILE_NAME, KindSyntax, NEWEST_VERSION, Registry};
use crate::model::Lister;

/// One `[family.NAME]` table; or, without lines, the tests that get none.
pub struct FamilyDraft {
    pub name: String,
    comment: String,
    lines: Vec<String>,
    /// Offered, not used.
    pub commented_out: bool,
    /// Globs over files that hold its tests, and also code that any test may use.
    pub(super) shared_files: Vec<String>,
    /// Globs over what its programs are built from, which tests of other kinds may run.
    pub(super) built_from: &'static [&'static str],
    /// The line that builds its programs, if it has any.
    pub(super) build_line: Option<String>,
    /// The flags of each build whose programs its tests may run, such as `--release`.
    pub(super) builds_used: Vec<&'static str>,
}

impl FamilyDraft {
    pub(super) fn new(name: &str, comment: &str, lines: impl IntoIterator<Item = String>) -> Self {
        Self {
            name: name.to_owned(),
            comment: comment.to_owned(),
            lines: lines.into_iter().collect(),
            commented_out: false,
            shared_files: Vec::new(),
            built_from: &[],
            build_line: None,
            builds_used: Vec::new(),
        }
    }

    /// Says what is left out, and why.
    pub(super) fn omission(what: String) -> Self {
        Self::new("", &what, [])
    }

    pub(super) fn omitted<'a>(files: impl IntoIterator<Item = &'a PathBuf>, why: &str) -> Option<Self> {
        strays::omission(files, why).map(Self::omission)
    }
}

#[derive(Default)]
pub struct RegistryDraft {
    pub families: Vec<FamilyDraft>,
    /// What looks like a test and is left out, each with its reason.
    pub omissions: Vec<String>,
}

/// A registry for the project at `root` that is never written. Runners are asked in the sandboxes of its families.
pub fn trial_registry(root: &Path) -> Result<Registry> {
    let listed = KINDS.iter().filter(|kind| kind.needs_tools_to_list()).map(|kind| kind.syntax());
    let families =
        listed.map(|kind| FamilyDraft::new(kind.name, "", [kind_line(kind), list_line("tests", &["*"])]));
    let root = resolve(root);
    let path = root.join(FILE_NAME);
    let registry = Registry::parse(&render(&families.collect::<Vec<_>>()), &path, &syntaxes())?;
    Ok(Registry { root, path, ..registry })
}

pub fn draft(trial: &Registry, host: &Host, lister: &mut dyn Lister) -> Result<RegistryDraft> {
    let mut registry = RegistryDraft::default();
    for kind in KINDS {
        let by_names = kind.draft_families(&trial.root, host, &registry.families)?;
        for draft in by_names.into_iter().chain(kind.draft_by_listing(trial, host, lister)?) {
            if draft.lines.is_empty() {
                registry.omissions.push(draft.comment);
            } else {
                registry.families.push(draft);
            }
        }
    }
    add_changed_by(&mut registry.families);
    add_build_steps(&mut registry.families);
    Ok(registry)
}

fn add_build_steps(families: &mut [FamilyDraft]) {
    let builds = Vec::from_iter(families.iter().filter_map(|family| family.build_line.clone()));
    let has_before = |family: &FamilyDraft| family.lines.iter().any(|line| line.starts_with("before ="));
    for family in families
        .iter_mut()
        .filter(|family| !builds.is_empty() && !family.builds_used.is_empty() && !has_before(family))
    {
        let lines = builds
            .iter()
            .flat_map(|build| family.builds_used.iter().map(move |flags| [build, *flags].concat()));
        let line = toml::Value::from(Vec::from_iter(lines).join(" && "));
        family.lines.push(format!("before = {line}  # so that no test runs a stale program"));
    }
}

/// `--changed` would take a shared file for a test file, whose change selects only the tests in it.
fn add_changed_by(families: &mut [FamilyDraft]) {
    let mut globs: BTreeSet<String> =
        families.iter().flat_map(|family| family.shared_files.clone()).collect();
    if globs.is_empty() {
        return;
    }
    globs.extend(families.iter().flat_map(|family| family.built_from).map(|glob| glob.to_string()));
    let line = format!("{}  # code that any test may use", list_line("changed-by", &Vec::from_iter(globs)));
    for family in families.iter_mut().filter(|family| family.built_from.is_empty()) {
        family.lines.push(line.clone());
    }
}

pub fn render(drafts: &[FamilyDraft]) -> String {
    let mut text = format!(
        "# Tripline's registry. `tripline test` runs each of these tests in a sandbox of its own.\n\
         version = {NEWEST_VERSION}\n\n\
         # Tests start from a clean environment. To let more of your variables through:\n\
         # [env]\n\
         # pass = [\"RUST_LOG\", \"MYAPP_*\"]\n",
    );
    for draft in drafts {
        let mark = if draft.commented_out { "# " } else { "" };
        let _ = writeln!(text, "\n# {}\n{mark}[family.{}]", draft.comment, draft.name);
        for line in &draft.lines {
            let _ = writeln!(text, "{mark}{line}");
        }
    }
    text
}

pub(super) fn kind_line(kind: &KindSyntax) -> String {
    format!("kind = \"{}\"", kind.name)
}

/// `key = [...]`, on several lines if it is long.
pub(super) fn list_line(key: &str, items: &[impl AsRef<str>]) -> String {
    let items: Vec<String> = items.iter().map(|item| toml::Value::from(item.as_ref()).to_string()).collect();
    let line = format!("{key} = [{}]", items.join(", "));
    if line.len() <= 100 { line } else { format!("{key} = [\n    {},\n]", items.join(",\n    ")) }
}
