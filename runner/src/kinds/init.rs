//! Looks at a project, and drafts its first registry.

use std::fmt::Write;
use std::path::Path;

use super::KINDS;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{KindSyntax, RegistryVersion};

/// One `[family.NAME]` table.
pub struct FamilyDraft {
    pub name: String,
    comment: String,
    lines: Vec<String>,
    /// Offered, not used.
    pub commented_out: bool,
}

impl FamilyDraft {
    pub(super) fn new(name: &str, comment: &str, lines: impl IntoIterator<Item = String>) -> Self {
        Self {
            name: name.to_owned(),
            comment: comment.to_owned(),
            lines: lines.into_iter().collect(),
            commented_out: false,
        }
    }
}

pub fn draft_families(root: &Path, host: &Host) -> Result<Vec<FamilyDraft>> {
    let mut drafts = Vec::new();
    for kind in KINDS {
        drafts.extend(kind.draft_families(root, host, &drafts)?);
    }
    Ok(drafts)
}

pub fn render(drafts: &[FamilyDraft]) -> String {
    let version = RegistryVersion::FOR_NEW_FILES.number();
    let mut text = format!(
        "# Tripline's registry. `tripline test` runs each of these tests in a sandbox of its own.\n\
         version = {version}\n\n\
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
