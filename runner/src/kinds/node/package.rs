//! A `package.json`, and the package manager that goes with it.

use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;

use crate::base::host::Host;
use crate::kinds::source_file::sample_of;

/// One that is missing or broken is empty.
pub struct NodePackage(pub(super) Value);

const LOCK_FILES: [(&str, &str); 4] =
    [("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock"), ("bun", "bun.lock"), ("npm", "package-lock.json")];

pub fn package_script(folder: &Path, name: &str) -> Option<String> {
    NodePackage::read(folder).script(name).map(Into::into)
}

pub fn test_script(folder: &Path) -> Option<String> {
    package_script(folder, "test").filter(|script| !script.contains("no test specified"))
}

impl NodePackage {
    pub fn read(folder: &Path) -> Self {
        let text = sample_of(&folder.join("package.json"));
        Self(serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default())
    }

    pub fn script(&self, name: &str) -> Option<&str> {
        self.0["scripts"][name].as_str()
    }

    /// What it has for this tool, as JSON.
    pub fn settings_of(&self, tool: &str) -> Option<String> {
        self.0.get(tool).map(Value::to_string)
    }

    /// npm stands in for one that is not installed: it starts the same programs.
    pub fn manager(&self, root: &Path, host: &Host) -> &'static str {
        let wanted = self.0["packageManager"].as_str().unwrap_or_default();
        let named = LOCK_FILES.iter().find(|(manager, _)| wanted.starts_with(&format!("{manager}@")));
        match named.or_else(|| LOCK_FILES.iter().find(|(_, lock)| root.join(lock).is_file())) {
            Some((manager, _)) if host.which(manager).is_some() => manager,
            _ => "npm",
        }
    }

    /// What every package manager tells a `test` script.
    pub fn variables(&self, root: &Path) -> Vec<(OsString, OsString)> {
        let mut variables = vec![
            ("npm_lifecycle_event".into(), "test".into()),
            ("npm_package_json".into(), root.join("package.json").into()),
            ("INIT_CWD".into(), root.into()),
        ];
        for key in ["name", "version"] {
            if let Some(value) = self.0[key].as_str() {
                variables.push((format!("npm_package_{key}").into(), value.into()));
            }
        }
        variables
    }
}
