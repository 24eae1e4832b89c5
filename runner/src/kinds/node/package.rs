//! A `package.json`, and the package manager that goes with it.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;

use crate::base::host::Host;
use crate::base::text::shell_word;
use crate::kinds::source_file::sample_of;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodePackage {
    scripts: HashMap<String, serde_json::Value>,
    package_manager: String,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum PackageManager {
    Npm,
    Pnpm,
    Yarn,
    Bun,
}

const LOCK_FILES: [(PackageManager, &str); 4] = [
    (PackageManager::Pnpm, "pnpm-lock.yaml"),
    (PackageManager::Yarn, "yarn.lock"),
    (PackageManager::Bun, "bun.lock"),
    (PackageManager::Npm, "package-lock.json"),
];

pub fn test_script(folder: &Path) -> Option<String> {
    NodePackage::read(folder)
        .script("test")
        .filter(|script| !script.contains("no test specified"))
        .map(Into::into)
}

impl NodePackage {
    pub fn read(folder: &Path) -> Self {
        serde_json::from_str(sample_of(&folder.join("package.json")).trim_start_matches('\u{feff}'))
            .unwrap_or_default()
    }

    pub fn script(&self, name: &str) -> Option<&str> {
        self.scripts.get(name)?.as_str()
    }

    /// npm stands in for one that is not installed: it starts the same programs.
    pub fn manager(&self, root: &Path, host: &Host) -> PackageManager {
        let named =
            LOCK_FILES.iter().find(|(manager, _)| self.package_manager.starts_with(&format!("{manager}@")));
        let found = named.or_else(|| LOCK_FILES.iter().find(|(_, lock)| root.join(lock).is_file()));
        found
            .map(|(manager, _)| *manager)
            .filter(|manager| host.which(manager.to_string()).is_some())
            .unwrap_or(PackageManager::Npm)
    }
}

impl PackageManager {
    /// The words that start an installed program, and download nothing.
    pub fn starter(self, program: &str) -> &'static [&'static str] {
        match (self, program) {
            (Self::Yarn, "node") => &["yarn"],
            (_, "node") => &[],
            (Self::Npm, _) => &["npm", "exec", "--no", "--offline", "--no-update-notifier", "--"],
            (Self::Pnpm, _) => &["pnpm", "exec"],
            (Self::Yarn, _) => &["yarn", "run"],
            (Self::Bun, _) => &["bun", "run"],
        }
    }

    /// What keeps it from downloading another version of itself, or asking for one, in each new home.
    pub fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Pnpm => &[("npm_config_manage_package_manager_versions", "false")],
            Self::Yarn | Self::Npm | Self::Bun => &[],
        }
    }

    /// `step` is `pretest`, or a command of a script.
    pub fn shell_line(self, step: &str) -> String {
        if step == "pretest" {
            format!("{self} run pretest")
        } else {
            format!("PATH=\"$PWD/node_modules/.bin:$PATH\" sh -c {}", shell_word(step))
        }
    }
}
