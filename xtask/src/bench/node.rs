//! Generates the projects of vitest and jest.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Result;
use super::workloads::{Workloads, write};

/// Names a `node_modules` folder that has both runners.
pub const MODULES_VARIABLE: &str = "TRIPLINE_NODE_MODULES";
const TEST: &str = "test('test NUMBER', () => {\n  const rows = Array.from({ length: 300 }, (_, n) => ({ n }));\n  \
    expect(JSON.parse(JSON.stringify(rows))).toEqual(rows);\n});\n";

pub struct NodeRunner {
    pub title: &'static str,
    name: &'static str,
    script: &'static str,
    imports: &'static str,
}

pub const RUNNERS: [NodeRunner; 2] = [
    NodeRunner {
        title: "120 vitest tests in 12 files: processor time",
        name: "vitest",
        script: "vitest run",
        imports: "import { expect, test } from 'vitest';\n",
    },
    NodeRunner {
        title: "120 jest tests in 12 files: processor time",
        name: "jest",
        script: "jest",
        imports: "",
    },
];

impl NodeRunner {
    /// The project has a copy of `modules`, since a runner keeps caches there, and the registry that `init` writes.
    pub fn project(&self, work: &Workloads, modules: &Path) -> Result<PathBuf> {
        work.project(self.name, |root| {
            write(&root.join(".gitignore"), "/node_modules\n")?;
            let package = serde_json::json!({ "scripts": { "test": self.script } });
            write(&root.join("package.json"), &package.to_string())?;
            let tests: String = (0..10).map(|at| TEST.replace("NUMBER", &at.to_string())).collect();
            for at in 0..12 {
                write(&root.join(format!("tests/{at:02}.test.js")), &format!("{}{tests}", self.imports))?;
            }
            work.line(root, [OsStr::new("cp"), "-a".as_ref(), modules.as_ref(), "node_modules".as_ref()])
                .output()?;
            work.line(root, ["git", "init", "-q"]).output()?;
            work.tripline(root, &["init"]).output().map(drop)
        })
    }
}
