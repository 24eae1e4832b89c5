//! The screens of a failed test's labs: their type in the JSON report, and their words in the other formats.
//!
//! The doc comments of the type are published in the JSON schema. Nothing here is escaped yet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What one pane of a lab showed after the test.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Screen {
    /// "tmux" or "herdr".
    pub tool: String,
    pub lab: String,
    /// The tool's id for the pane. An error that concerns the whole lab has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pane: Option<String>,
    /// Its last lines.
    pub text: String,
    /// Why it could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Screen {
    /// For example: "tmux lab tl-lab-test-7de3a9ec, pane %1".
    pub fn title(&self) -> String {
        let mut title = format!("{} lab {}", self.tool, self.lab);
        if let Some(pane) = &self.pane {
            title += &format!(", pane {pane}");
        }
        if let Some(error) = &self.error {
            title += &format!(" (not read: {error})");
        }
        title
    }
}
