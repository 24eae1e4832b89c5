//! The registry, `families.toml`: its working types. Everything here has passed validation.

mod allow;
mod conflicts;
mod diagnostic;
mod family;
mod family_table;
mod flags;
mod gate;
mod keys;
mod kind_syntax;
mod lane;
mod load;
mod parse;
#[cfg(test)]
pub mod samples;
mod schema;
mod session;
#[cfg(test)]
mod tests;
mod value_checks;
mod values;
mod version;
mod wire;

use std::path::PathBuf;

pub use self::diagnostic::RegistrySource;
pub use self::family::{Allow, DEFAULT_TIMEOUT, EnvRules, Family, Severity};
pub use self::flags::FamilyFlags;
pub use self::gate::{Gate, VersionBound};
pub use self::kind_syntax::{
    KeySet, KindKeys, KindSettings, KindSyntax, KnownKinds, TestGlobs, WrittenFamily,
};
pub use self::lane::Lane;
pub use self::schema::schema;
pub use self::session::SessionEntry;
pub use self::values::{ListValue, Located, TextSpan, is_set, items, value_or};
pub use self::version::NEWEST_VERSION;
use self::version::RegistryVersion;
use crate::base::error::{Error, Result};
use crate::base::text::suggest;
use crate::model::{BeforeOutput, FamilyId};

pub const FILE_NAME: &str = "families.toml";

#[derive(Debug, Clone, Default)]
pub struct Registry {
    pub path: PathBuf,
    /// The directory that paths are relative to, with symlinks resolved.
    pub root: PathBuf,
    pub discover: Vec<Pattern>,
    /// The `[env]` that each family's own is put on top of.
    pub env: EnvRules,
    pub protect: Protect,
    pub sessions: Vec<SessionEntry>,
    /// In the file's order.
    pub families: Vec<Family>,
    pub lanes: Vec<Lane>,
    /// Files whose change selects no test.
    pub changed_ignore: Vec<Pattern>,
    /// Of the file's text, whatever its line endings and byte order mark.
    pub digest: String,
}

impl Registry {
    /// `families.toml:LINE`
    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}", self.path.file_name().unwrap_or(FILE_NAME.as_ref()).display())
    }

    /// Hands what a `before` line has left to every family that has this line.
    pub fn record_before_output(&self, line: &str, output: &BeforeOutput) {
        for family in &self.families {
            if family.before.as_deref() == Some(line) {
                family.before_output.get_or_init(|| output.clone());
            }
        }
    }

    pub fn families_of(&self, kind: &'static KindSyntax) -> impl Iterator<Item = (FamilyId, &Family)> {
        self.families.iter().enumerate().filter(move |(_, family)| family.kind == kind)
    }

    /// The family that a command line names.
    pub fn family_named(&self, name: &str) -> Result<FamilyId> {
        self.families.iter().position(|family| family.name == name).ok_or_else(|| {
            let help = if self.lanes.iter().any(|lane| lane.name == name) {
                format!("`{name}` is a lane; select it with --lane")
            } else {
                suggest(name, self.families.iter().map(|family| family.name.as_str()), "families")
            };
            Error::usage(format!("there is no family `{name}`")).help(help)
        })
    }
}

/// A glob as written, less any leading `./`, and known to compile.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    pub text: String,
    pub line: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Protect {
    pub paths: Vec<String>,
    pub secrets: Vec<String>,
    pub unattributed: Severity,
}
