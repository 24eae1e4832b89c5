//! The registry, `families.toml`: how it is read, and the types that the rest of tripline works with.
//!
//! Start at `parse.rs`, which takes the file's text through three stages:
//!
//! 1. `version.rs` checks the version, and `keys.rs` sets aside the keys that belong to one kind of test.
//! 2. serde fills the types of `wire.rs`, which mirror the file. Most values keep their place in the text
//!    (`values.rs`), so that an error can underline it (`diagnostic.rs`).
//! 3. `family_table.rs`, `overrides.rs`, `lane.rs` and `session.rs` validate those values, and build the [`Registry`].
//!
//! Whatever a [`Registry`] holds has passed validation, so no other module checks it again. This module knows no kind
//! of test by name: each kind hands in a [`KindSyntax`], and validates its own keys.

mod allow;
mod conflicts;
mod diagnostic;
mod env_table;
mod family;
mod family_table;
mod field_names;
mod flags;
mod gate;
mod in_pane;
mod keys;
mod kind_syntax;
mod lane;
mod load;
mod needless_keys;
mod overrides;
mod parse;
#[cfg(test)]
pub mod samples;
mod schema;
mod session;
#[cfg(test)]
mod tests;
mod unattributed;
mod value_checks;
mod values;
mod version;
mod wire;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

pub use self::diagnostic::RegistrySource;
pub use self::family::{Allow, DEFAULT_TIMEOUT, EnvRules, Family, Severity};
pub use self::flags::FamilyFlags;
pub use self::gate::{Gate, VersionBound};
pub use self::kind_syntax::{
    KeySet, KindKeys, KindSettings, KindSyntax, KnownKinds, TestGlobs, WrittenFamily,
};
pub use self::lane::Lane;
pub use self::overrides::Override;
pub use self::schema::schema;
pub use self::session::SessionEntry;
pub use self::values::{ListValue, Located, TextSpan, is_set, items, value_or};
pub use self::version::NEWEST_VERSION;
use self::version::RegistryVersion;
use crate::base::error::{Error, Result};
use crate::base::text::suggest;
use crate::model::Guard;
use crate::model::{Action, BeforeOutput, FamilyId, TestCase};

pub const FILE_NAME: &str = "families.toml";

/// A validated `families.toml`.
#[derive(Debug, Clone, Default)]
pub struct Registry {
    pub path: PathBuf,
    /// The directory that paths are relative to, with symlinks resolved.
    pub root: PathBuf,
    /// Globs over the files that must each belong to a family.
    pub discover: Vec<Pattern>,
    /// The top-level `[env]`. Each [`Family::env`] already includes it.
    pub env: EnvRules,
    pub protect: Protect,
    pub sessions: Vec<SessionEntry>,
    /// The families in the file's order. A [`FamilyId`] is an index into this list.
    pub families: Vec<Family>,
    /// The settings for single tests, in the file's order.
    pub overrides: Vec<Override>,
    pub lanes: Vec<Lane>,
    /// Files whose change selects no test.
    pub changed_ignore: Vec<Pattern>,
    /// A hash of the file's text that ignores line endings and a byte order mark.
    pub digest: String,
    /// A line for each key that has no effect.
    pub warnings: Vec<String>,
}

impl Registry {
    /// Names a line of the registry for a message, as `families.toml:LINE`.
    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}", self.path.file_name().unwrap_or(FILE_NAME.as_ref()).display())
    }

    /// Gives the variables and servers that a `before` line has left to every family with that same line.
    pub fn record_before_output(&self, line: &str, output: &BeforeOutput) {
        for family in &self.families {
            if family.before.as_deref() == Some(line) {
                family.before_output.get_or_init(|| output.clone());
            }
        }
    }

    /// When each `before` ran, of those that have.
    pub fn before_times(&self) -> Vec<Range<SystemTime>> {
        self.families.iter().filter_map(|family| family.before_output.get()?.time.clone()).collect()
    }

    pub fn families_of(&self, kind: &'static KindSyntax) -> impl Iterator<Item = (FamilyId, &Family)> {
        self.families.iter().enumerate().filter(move |(_, family)| family.kind == kind)
    }

    /// Whether the test runs all files of its family to apply a floor for coverage. No other test of files has none.
    pub fn is_coverage_floor(&self, test: &TestCase) -> bool {
        let takes_files = self.families[test.family].kind.takes_files();
        takes_files && test.file.is_none() && matches!(test.action, Action::Run(..))
    }

    /// The family that a command line names.
    pub fn family_named(&self, name: &str) -> Result<FamilyId> {
        if let Some(id) = self.families.iter().position(|family| family.name == name) {
            return Ok(id);
        }
        let help = if self.lanes.iter().any(|lane| lane.name == name) {
            format!("`{name}` is a lane; select it with --lane")
        } else {
            suggest(name, self.families.iter().map(|family| family.name.as_str()), "families")
        };
        Err(Error::usage(format!("there is no family `{name}`")).help(help))
    }
}

/// A glob as written, less any leading `./`, and known to compile.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    pub text: String,
    pub line: usize,
}

/// The `[protect]` table, with its paths and globs as they are written.
#[derive(Debug, Clone, Default)]
pub struct Protect {
    pub paths: Vec<String>,
    pub secrets: Vec<String>,
    /// The guards for which `unattributed` is "warn": a change that cannot be traced to a test fails no run.
    pub tolerated: BTreeSet<Guard>,
}
