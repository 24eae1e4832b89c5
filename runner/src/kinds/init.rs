//! Looks at a project, and drafts its first registry, for `tripline init`.
//!
//! [`draft`] reads the project's own command for its tests. It asks the kinds whose runners find tests by themselves
//! for their families, plans the rest of the command, and asks the other kinds. Last, it adds the keys that depend on
//! several kinds at once: `changed-by` and `before`. [`render`] turns the drafts into the text of `families.toml`.
//!
//! A draft's lines are only ever written out. Whatever a later step must know of a draft is a field.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::own_command::{OwnCommand, ShellPlan, TestRunner};
use super::{KINDS, strays, syntaxes};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::text::one_line;
use crate::config::{FILE_NAME, KindSyntax, NEWEST_VERSION, Registry};
use crate::model::Lister;

/// What a kind is given to draft its families.
#[derive(Clone, Copy)]
pub struct DraftRequest<'a> {
    pub root: &'a Path,
    pub host: &'a Host,
    /// From [`trial_registry`].
    pub trial: &'a Registry,
    pub own: &'a OwnCommand,
}

/// One `[family.NAME]` table, or a note about tests that get no family.
#[derive(Default)]
pub struct FamilyDraft {
    pub name: String,
    /// The comment above the table, or the text of the note.
    comment: String,
    /// The table's keys, as lines of TOML.
    lines: Vec<String>,
    /// Whether the table is only offered to the user, as a comment.
    pub commented_out: bool,
    /// Whether this is no table, but a line for the user, such as one that says which tests are left out.
    pub(super) is_remark: bool,
    /// Whether the family already has a `before` key.
    pub(super) has_before: bool,
    /// The runner whose calls the family stands in for. For Node, those are all the steps of `npm test`.
    pub(super) runner: Option<TestRunner>,
    /// Globs for the registry's `discover`, over the files that would be tests like the family's.
    pub(super) discover: Vec<String>,
    /// Globs over files that hold the family's tests, and also code that any test may use.
    pub(super) shared_files: Vec<String>,
    /// Globs over the sources of the family's programs, which tests of other kinds may run.
    pub(super) built_from: &'static [&'static str],
    /// The shell command that builds the family's programs, if it has any.
    pub(super) build_line: Option<String>,
    /// The flags of each build whose programs the family's tests may run, such as ` --release`.
    pub(super) builds_used: Vec<&'static str>,
}

impl FamilyDraft {
    pub(super) fn new(name: &str, comment: &str, lines: impl IntoIterator<Item = String>) -> Self {
        Self {
            name: name.to_owned(),
            comment: comment.to_owned(),
            lines: lines.into_iter().collect(),
            ..Self::default()
        }
    }

    pub(super) fn add_line(&mut self, line: String) {
        self.lines.push(line);
    }

    /// A note that says what is left out, and why.
    pub(super) fn omission(what: String) -> Self {
        Self::remark(format!("left out: {what}"))
    }

    pub(super) fn remark(line: String) -> Self {
        Self { comment: line, is_remark: true, ..Self::default() }
    }

    /// A note that these files are left out, unless there are none.
    pub(super) fn omitted<'a>(files: impl IntoIterator<Item = &'a PathBuf>, why: &str) -> Option<Self> {
        strays::omission(files, why).map(Self::omission)
    }
}

#[derive(Default)]
pub struct RegistryDraft {
    pub families: Vec<FamilyDraft>,
    /// Lines for the user, such as what looks like a test and is left out, and why.
    pub remarks: Vec<String>,
}

impl RegistryDraft {
    fn add(&mut self, drafts: Vec<FamilyDraft>) {
        for draft in drafts {
            if draft.is_remark {
                self.remarks.push(one_line(&draft.comment).into_owned());
            } else {
                tracing::debug!(family = draft.name, "drafted a family");
                self.families.push(draft);
            }
        }
    }
}

/// A registry for the project at `root` that is never written. It has one family for each kind that asks a runner
/// for its tests, so that the runner can be asked in that family's sandbox.
pub fn trial_registry(root: &Path) -> Result<Registry> {
    let mut families = Vec::new();
    for kind in KINDS.iter().filter(|kind| kind.needs_tools_to_list()) {
        let syntax = kind.syntax();
        families.push(FamilyDraft::new(syntax.name, "", [kind_line(syntax), list_line("tests", &["*"])]));
    }
    let root = resolve(root);
    let path = root.join(FILE_NAME);
    let registry = Registry::parse(&render(&families), &path, &syntaxes())?;
    Ok(Registry { root, path, ..registry })
}

/// Drafts the families of every kind. `trial` comes from [`trial_registry`].
pub fn draft(trial: &Registry, host: &Host, lister: &mut dyn Lister) -> Result<RegistryDraft> {
    let mut registry = RegistryDraft::default();
    let own = OwnCommand::find(&trial.root, host);
    tracing::debug!(command = own.shown(), steps = own.steps.len(), "read the project's own command");
    let request = DraftRequest { root: &trial.root, host, trial, own: &own };
    for kind in KINDS {
        registry.add(kind.draft_families(&request, lister)?);
    }
    registry.families.retain(|family| !family.runner.is_some_and(|runner| own.gives_secret_to(runner)));
    let plan =
        ShellPlan::of(&own, &Vec::from_iter(registry.families.iter().filter_map(|family| family.runner)));
    for kind in KINDS {
        registry.add(kind.draft_from_plan(&request, &plan, &registry.families)?);
    }
    add_changed_by(&mut registry.families);
    add_build_steps(&mut registry.families);
    Ok(registry)
}

/// Gives each family whose tests may run the project's programs a `before` that builds those programs.
fn add_build_steps(families: &mut [FamilyDraft]) {
    let builds: Vec<String> = families.iter().filter_map(|family| family.build_line.clone()).collect();
    if builds.is_empty() {
        return;
    }
    for family in families {
        if family.builds_used.is_empty() || family.has_before {
            continue;
        }
        let mut commands = Vec::new();
        for build in &builds {
            for flags in &family.builds_used {
                commands.push(format!("{build}{flags}"));
            }
        }
        let before = toml::Value::from(commands.join(" && "));
        family.lines.push(format!("before = {before}  # so that no test runs a stale program"));
        family.has_before = true;
    }
}

/// Names the shared files in `changed-by`. Otherwise `--changed` would take a shared file for a test file, whose
/// change selects only the tests in it.
fn add_changed_by(families: &mut [FamilyDraft]) {
    let mut globs: BTreeSet<String> =
        families.iter().flat_map(|family| family.shared_files.clone()).collect();
    if globs.is_empty() {
        return;
    }
    for family in families.iter() {
        globs.extend(family.built_from.iter().map(|glob| glob.to_string()));
    }
    let line = format!("{}  # code that any test may use", list_line("changed-by", &Vec::from_iter(globs)));
    for family in families.iter_mut().filter(|family| family.built_from.is_empty()) {
        family.lines.push(line.clone());
    }
}

/// The text of a registry that holds these families.
pub fn render(drafts: &[FamilyDraft]) -> String {
    let globs: BTreeSet<&String> = drafts.iter().flat_map(|draft| &draft.discover).collect();
    let mut discover = String::new();
    if !globs.is_empty() {
        let line = list_line("discover", &Vec::from_iter(globs));
        discover =
            format!("# A run fails if such a file is in no family's `tests` or `exclude`.\n{line}\n\n");
    }
    let mut text = format!(
        "# Tripline's registry. `tripline test` runs each of these tests in a sandbox of its own.\n\
         version = {NEWEST_VERSION}\n\n\
         {discover}\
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

/// Offers `parallel = true` in a comment, with the command that tells whether it is safe.
pub(super) fn parallel_hint(family: &str) -> String {
    format!("# parallel = true  # `tripline prove --family {family}` tells whether that is safe")
}

/// The name of a kind's family number `index`: `rust`, then `rust-2`, and so on.
pub(super) fn numbered_name(base: &str, index: usize) -> String {
    if index == 0 { base.to_owned() } else { format!("{base}-{}", index + 1) }
}

/// Writes `key = [...]`, on several lines if it is long.
pub(super) fn list_line(key: &str, items: &[impl AsRef<str>]) -> String {
    let line = list_on_one_line(key, items);
    if line.len() <= 100 { line } else { format!("{key} = [\n    {},\n]", quoted(items).join(",\n    ")) }
}

pub(super) fn list_on_one_line(key: &str, items: &[impl AsRef<str>]) -> String {
    format!("{key} = [{}]", quoted(items).join(", "))
}

fn quoted(items: &[impl AsRef<str>]) -> Vec<String> {
    items.iter().map(|item| toml::Value::from(item.as_ref()).to_string()).collect()
}
