//! Finds an installed copy of the project that is not the commit's code. No path in it can be replaced.

use std::fs;
use std::path::{Path, PathBuf};

use super::mirror::{entries, name, short_text};
use super::python::is_left_by_installing;
use crate::base::error::{Error, Result};
use crate::base::paths::resolve;
use crate::base::text::shell_word;

pub struct PythonProject<'a> {
    pub work_trees: &'a [PathBuf],
    /// Relative to a work tree.
    pub borrowed: &'a [PathBuf],
    pub tested: &'a Path,
    /// The commit's, relative to `tested`.
    pub files: &'a [PathBuf],
    /// From the `pyproject.toml` beside the registry.
    pub name: Option<String>,
}

pub fn project_name(folder: &Path) -> Option<String> {
    let manifest: toml::Table = short_text(&folder.join("pyproject.toml"))?.parse().ok()?;
    let table = manifest.get("project").or_else(|| manifest.get("tool")?.get("poetry"))?;
    Some(normalised(table.get("name")?.as_str()?))
}

impl PythonProject<'_> {
    /// In a virtualenv, a package with the project's name counts wherever it came from.
    pub fn check(&self, site: &Path, is_in_virtualenv: bool) -> Result<()> {
        for record in entries(site).filter(|it| name(it).ends_with(".dist-info")) {
            let package = normalised(name(&record).split('-').next().unwrap_or_default());
            let is_namesake = is_in_virtualenv && self.name.as_ref() == Some(&package);
            let (origin, is_editable) = origin(&record).unzip();
            let in_tree = |origin: &PathBuf| {
                self.work_trees.iter().find_map(|tree| origin.strip_prefix(tree).ok().map(Path::to_owned))
            };
            let inside = origin.as_ref().and_then(in_tree);
            let is_ours = inside.as_ref().is_some_and(|it| self.is_own_origin(it, &record));
            let problem = match (is_editable, &origin) {
                (Some(true), Some(origin)) if is_namesake && !is_ours => {
                    format!(
                        "is installed from {}, which is no work tree of this repository",
                        origin.display()
                    )
                }
                (Some(true), _) => continue,
                _ if !is_ours && !is_namesake => continue,
                _ => match self.first_foreign_file(site, &record) {
                    Some(file) => {
                        format!("is an installed copy, and its {} is not the commit's", file.display())
                    }
                    None => continue,
                },
            };
            let folder =
                Path::new(".").join(inside.filter(|it| self.tested.join(it).is_dir()).unwrap_or_default());
            return Err(Error::setup(format!("`{package}` in {} {problem}", site.display())).help(format!(
                "install it there as editable: pip install -e {}",
                shell_word(&folder.to_string_lossy())
            )));
        }
        Ok(())
    }

    /// Whether a package from this path in a work tree is the project's. An archive there may be somebody else's.
    fn is_own_origin(&self, origin: &Path, record: &Path) -> bool {
        if ![".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip"].iter().any(|end| name(origin).ends_with(end)) {
            return true;
        }
        if self.files.iter().chain(self.borrowed).any(|it| origin.starts_with(it)) {
            return false;
        }
        let list = fs::read_to_string(record.join("RECORD")).unwrap_or_default();
        origin.parent().is_some_and(|folder| name(folder) == "dist")
            || recorded_files(&list).any(|file| self.files.iter().any(|it| it.ends_with(file)))
    }

    /// An installed file that no file of the commit matches in content and in the end of its path.
    fn first_foreign_file(&self, site: &Path, record: &Path) -> Option<PathBuf> {
        let Ok(list) = fs::read_to_string(record.join("RECORD")) else { return Some("list of files".into()) };
        let is_payload = |file: &&Path| {
            !file.starts_with("..")
                && !file.starts_with(name(record))
                && file.extension().is_none_or(|it| it != "pyc" && it != "pth")
                && !name(file).starts_with("__editable__")
                && !is_left_by_installing(&site.join(file))
        };
        let is_committed = |file: &Path| {
            let content = fs::read(site.join(file)).ok();
            // A package's folder may have another name in the sources.
            let end: PathBuf = file.iter().skip(usize::from(file.iter().count() > 1)).collect();
            let same = |it: &PathBuf| fs::read(self.tested.join(it)).ok() == content;
            let named = |end: &Path| self.files.iter().filter(|it| it.ends_with(end)).collect::<Vec<_>>();
            Some(named(file)).filter(|it| !it.is_empty()).unwrap_or_else(|| named(&end)).into_iter().any(same)
        };
        let mut payload = recorded_files(&list).filter(is_payload);
        payload.find(|file| !is_committed(file)).map(Path::to_owned)
    }
}

fn recorded_files(list: &str) -> impl Iterator<Item = &Path> {
    list.lines().filter_map(|line| line.rsplitn(3, ',').nth(2)).map(|file| Path::new(file.trim_matches('"')))
}

/// The folder or archive on this machine that a package came from, and whether the install is editable.
fn origin(record: &Path) -> Option<(PathBuf, bool)> {
    let origin: serde_json::Value =
        serde_json::from_str(&short_text(&record.join("direct_url.json"))?).ok()?;
    let path = origin["url"].as_str()?.strip_prefix("file://")?;
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    Some((resolve(Path::new(&*path)), origin["dir_info"]["editable"] == true))
}

fn normalised(package: &str) -> String {
    package.to_lowercase().replace(['_', '.'], "-")
}
