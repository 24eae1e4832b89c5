//! For `enter`: what a kind makes of a command that somebody typed, if that command starts the kind's runner.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::KINDS;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{KindSyntax, Registry};
use crate::model::FamilyId;

/// A start of one kind's runner.
pub struct TypedRun {
    pub kind: &'static KindSyntax,
    /// The kind's families that can have tests in this run. The paths among the arguments may narrow them.
    pub families: Vec<FamilyId>,
    /// The words that the runner acts on, with those that it takes from its configuration.
    pub arguments: Vec<OsString>,
    /// Globs over the caller's variables that are meant for the runner.
    pub variables: Vec<String>,
    /// What the runner writes for its caller, though no argument names it.
    pub reports: Vec<PathBuf>,
    /// The pipes, sockets and files through which an editor talks with the runner.
    pub channels: Vec<PathBuf>,
    /// The ports of debuggers that wait for the runner.
    pub ports: Vec<u16>,
    pub build_folders: Vec<PathBuf>,
    /// Whether this is one of several programs that the user's own command starts, and whose failure would end it.
    pub is_one_of_several: bool,
    /// Whether the program is tripline's harness, which guards each of its tests.
    pub guards_itself: bool,
}

impl TypedRun {
    pub fn new(kind: &'static KindSyntax, registry: &Registry, arguments: &[OsString]) -> Self {
        Self {
            kind,
            families: registry.families_of(kind).map(|(id, _)| id).collect(),
            arguments: arguments.to_vec(),
            variables: Vec::new(),
            reports: Vec::new(),
            channels: Vec::new(),
            ports: Vec::new(),
            build_folders: Vec::new(),
            is_one_of_several: false,
            guards_itself: false,
        }
    }

    /// For a runner that is called as its kind is. It may follow other words, as in `uv run pytest`.
    pub fn by_name(kind: &'static KindSyntax, registry: &Registry, words: &[OsString]) -> Option<Self> {
        let at = words.iter().position(|word| Path::new(word).file_name() == Some(OsStr::new(kind.name)))?;
        Some(Self::new(kind, registry, &words[at + 1..]))
    }
}

/// A kind that has families for the command comes first: `pytest -q` may be the `command` of a command family.
pub fn read_typed(registry: &Registry, host: &Host, words: &[OsString]) -> Result<Option<TypedRun>> {
    let mut runs = Vec::new();
    for kind in KINDS {
        runs.extend(kind.read_typed(registry, host, words)?);
    }
    Ok(runs.into_iter().min_by_key(|run| run.families.is_empty()))
}

/// The word after the last `flag`.
pub(super) fn value_of_flag<'a>(words: &'a [OsString], flag: &str) -> Option<&'a str> {
    words.windows(2).rfind(|pair| pair[0] == flag)?[1].to_str()
}
