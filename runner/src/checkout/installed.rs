//! Finds a copy of the project in Python's `site-packages` that is not the commit's code.
//!
//! An editable install is only a path, which `relocation` can replace. A copy has no such path, so the tests would
//! import old code, and the run must stop. Each installed package has a `.dist-info` folder, in which `RECORD` lists
//! its files and `direct_url.json` says where it came from.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{file_name, short_text};
use super::python::is_left_by_installing;
use crate::base::error::{Error, Result};
use crate::base::paths::{entries_of, resolve};
use crate::base::text::shell_word;

const ARCHIVE_ENDINGS: [&str; 5] = [".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip"];

/// The project whose installed copies are looked for.
pub struct PythonProject<'a> {
    pub work_trees: &'a [PathBuf],
    /// The untracked paths that the tests get, relative to a work tree.
    pub borrowed: &'a [PathBuf],
    /// The top of the tree that is tested.
    pub tested: &'a Path,
    /// The commit's files, relative to `tested`.
    pub files: &'a [PathBuf],
    /// The name in the `pyproject.toml` beside the registry.
    pub name: Option<String>,
}

/// The folder or archive on this machine that a package was installed from.
struct InstallSource {
    path: PathBuf,
    is_editable: bool,
}

pub fn project_name(folder: &Path) -> Option<String> {
    let manifest: toml::Table = short_text(&folder.join("pyproject.toml"))?.parse().ok()?;
    let table = match manifest.get("project") {
        Some(table) => table,
        None => manifest.get("tool")?.get("poetry")?,
    };
    Some(normalised(table.get("name")?.as_str()?))
}

impl PythonProject<'_> {
    /// Fails if `site` holds the project with other code than the commit's.
    pub fn check(&self, site: &Path, is_in_virtualenv: bool) -> Result<()> {
        for entry in entries_of(site) {
            if file_name(&entry).ends_with(".dist-info") {
                self.check_package(site, &entry, is_in_virtualenv)?;
            }
        }
        Ok(())
    }

    fn check_package(&self, site: &Path, dist_info: &Path, is_in_virtualenv: bool) -> Result<()> {
        let package = normalised(file_name(dist_info).split('-').next().unwrap_or_default());
        // In a virtualenv, a package with the project's name counts wherever it came from.
        let has_project_name = is_in_virtualenv && self.name.as_ref() == Some(&package);
        let source = install_source(dist_info);
        let in_work_tree = source.as_ref().and_then(|source| self.path_in_work_tree(&source.path));
        let is_from_project = in_work_tree.is_some_and(|path| self.is_project_source(path, dist_info));
        if !has_project_name && !is_from_project {
            return Ok(());
        }

        let problem = if let Some(InstallSource { path, is_editable: true }) = &source {
            if is_from_project {
                return Ok(());
            }
            format!("is installed from {}, which is no work tree of this repository", path.display())
        } else {
            let Some(file) = self.first_foreign_file(site, dist_info) else { return Ok(()) };
            format!("is an installed copy, and its {} is not the commit's", file.display())
        };
        let folder = in_work_tree.filter(|path| self.tested.join(path).is_dir()).unwrap_or(Path::new(""));
        let folder = Path::new(".").join(folder);
        Err(Error::setup(format!("`{package}` in {} {problem}", site.display())).help(format!(
            "install it there as editable: pip install -e {}",
            shell_word(&folder.to_string_lossy())
        )))
    }

    fn path_in_work_tree<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.work_trees.iter().find_map(|tree| path.strip_prefix(tree).ok())
    }

    /// Whether a package from this path in a work tree is the project. An archive there may be somebody else's.
    fn is_project_source(&self, source: &Path, dist_info: &Path) -> bool {
        let is_archive = ARCHIVE_ENDINGS.iter().any(|ending| file_name(source).ends_with(ending));
        if !is_archive {
            return true;
        }
        // An archive that is committed or borrowed is a dependency that the project carries.
        if self.files.iter().chain(self.borrowed).any(|path| source.starts_with(path)) {
            return false;
        }
        if source.parent().is_some_and(|folder| file_name(folder) == "dist") {
            return true;
        }
        let record = fs::read_to_string(dist_info.join("RECORD")).unwrap_or_default();
        recorded_files(&record).any(|file| !self.files_ending_with(file).is_empty())
    }

    /// An installed file that no file of the commit matches in content and in the end of its path.
    fn first_foreign_file(&self, site: &Path, dist_info: &Path) -> Option<PathBuf> {
        let Ok(record) = fs::read_to_string(dist_info.join("RECORD")) else {
            return Some("list of files".into());
        };
        for file in recorded_files(&record) {
            if !is_made_by_installer(site, dist_info, file) && !self.is_committed(site, file) {
                return Some(file.to_owned());
            }
        }
        None
    }

    /// Whether the commit has this installed file, whose path is relative to `site`.
    fn is_committed(&self, site: &Path, file: &Path) -> bool {
        let mut candidates = self.files_ending_with(file);
        // A package's folder may have another name in the sources.
        if candidates.is_empty() && file.iter().count() > 1 {
            let in_package: PathBuf = file.iter().skip(1).collect();
            candidates = self.files_ending_with(&in_package);
        }
        let installed = fs::read(site.join(file)).ok();
        candidates.iter().any(|candidate| fs::read(self.tested.join(candidate)).ok() == installed)
    }

    fn files_ending_with(&self, end: &Path) -> Vec<&PathBuf> {
        self.files.iter().filter(|file| file.ends_with(end)).collect()
    }
}

/// Whether a recorded file is a script, metadata or bytecode, which no commit has.
fn is_made_by_installer(site: &Path, dist_info: &Path, file: &Path) -> bool {
    file.starts_with("..")
        || file.starts_with(file_name(dist_info))
        || file.extension().is_some_and(|extension| extension == "pyc" || extension == "pth")
        || file_name(file).starts_with("__editable__")
        || is_left_by_installing(&site.join(file))
}

/// The paths in a `RECORD`, whose lines are `PATH,HASH,SIZE`.
fn recorded_files(record: &str) -> impl Iterator<Item = &Path> {
    let paths = record.lines().filter_map(|line| line.rsplitn(3, ',').nth(2));
    paths.map(|path| Path::new(path.trim_matches('"')))
}

fn install_source(dist_info: &Path) -> Option<InstallSource> {
    let text = short_text(&dist_info.join("direct_url.json"))?;
    let json: serde_json::Value = serde_json::from_str(&text).ok()?;
    let encoded = json["url"].as_str()?.strip_prefix("file://")?;
    let path = percent_encoding::percent_decode_str(encoded).decode_utf8_lossy();
    Some(InstallSource {
        path: resolve(Path::new(&*path)),
        is_editable: json["dir_info"]["editable"] == true,
    })
}

fn normalised(package: &str) -> String {
    package.to_lowercase().replace(['_', '.'], "-")
}
