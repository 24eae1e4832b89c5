//! Whether c8 or nyc does more than measure. Neither can be asked, so this goes by words, and errs towards yes.

use std::path::Path;

use regex::Regex;

use super::package::NodePackage;
use super::shell_line::{self, ShellWord};
use crate::base::paths::entries_of;
use crate::kinds::source_file::sample_of;

/// The tool's options, and the text of every file in which it may find more.
pub struct CoverageSettings(String);

impl CoverageSettings {
    /// `words` are the tool and its options, and may be none.
    pub fn read(root: &Path, words: &[ShellWord]) -> Self {
        let Some((tool, options)) = words.split_first() else { return Self(String::new()) };
        let tool = if tool.text.ends_with("c8") { "c8" } else { "nyc" };
        let mut text = shell_line::written(options);
        for folder in root.ancestors() {
            text.extend(NodePackage::read(folder).settings_of(tool));
            for file in entries_of(folder) {
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                // c8 reads nyc's files too.
                if [".c8rc", ".nycrc", "c8.config.", "nyc.config."]
                    .iter()
                    .any(|start| name.starts_with(start))
                {
                    text.push_str(&sample_of(&file));
                }
            }
        }
        Self(text)
    }

    /// Settings that come from yet another file may hold one too.
    pub fn may_set_floor(&self) -> bool {
        self.has(r#"check.?coverage|--100|["']100["']|extends|require\(|import |--config|--nycrc|(^| )-c\b"#)
    }

    /// nyc can load a compiler, without which the tests do not run.
    pub fn may_load_code(&self) -> bool {
        self.has(r#"--require|(^| )-i\b|require["']?\s*:|babel"#)
    }

    fn has(&self, pattern: &str) -> bool {
        Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid").is_match(&self.0)
    }
}
