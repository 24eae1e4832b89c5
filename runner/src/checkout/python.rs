//! Python's installed packages, and the ways in which they lead into a work tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::files::{file_name, script_text, short_text};
use super::mirror::MirrorEntry;
use super::relocation::Relocation;
use crate::base::host::Host;
use crate::base::paths::{entries_of, resolve};
use crate::sys::wait::{self, Deadline};

pub fn is_virtualenv(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

/// The virtualenv that has this program in its `bin`.
pub fn virtualenv_of(program: &Path) -> Option<PathBuf> {
    let folder = program.parent()?.parent()?;
    if folder.is_absolute() && is_virtualenv(folder) { Some(resolve(folder)) } else { None }
}

/// The virtualenv that a console script starts.
pub fn virtualenv_of_script(script: &str) -> Option<PathBuf> {
    let mut lines = script.lines();
    let shebang = lines.next()?;
    // pip names an interpreter with a long path on the second line.
    if let Some(words) = lines.next().and_then(|line| line.strip_prefix("'''exec' "))
        && let Some(interpreter) = shlex::Shlex::new(words).next()
    {
        return virtualenv_of(Path::new(&interpreter));
    }
    let interpreter = shebang.trim_start_matches("#!").split_whitespace().next()?;
    virtualenv_of(Path::new(interpreter))
}

/// The virtualenv that a kind such as pytest picks: the active one, or else the project's.
pub fn preferred_virtualenv(host: &Host, project: &Path) -> Option<PathBuf> {
    let mut candidates = Vec::new();
    if let Some(active) = host.var("VIRTUAL_ENV") {
        candidates.push(resolve(&host.cwd.join(active)));
    }
    candidates.push(resolve(&project.join(".venv")));
    candidates.push(resolve(&project.join("venv")));
    candidates.into_iter().find(|folder| is_virtualenv(folder))
}

pub fn sees_system_packages(virtualenv: &Path) -> bool {
    let settings = short_text(&virtualenv.join("pyvenv.cfg")).unwrap_or_default().to_lowercase();
    settings.lines().any(|line| line.replace(' ', "") == "include-system-site-packages=true")
}

/// The `site-packages` of a virtualenv or of the user's base.
pub fn sites(prefix: &Path) -> Vec<PathBuf> {
    let mut sites = Vec::new();
    for lib in ["lib", "lib64"] {
        for version in entries_of(&prefix.join(lib)) {
            let site = resolve(&version.join("site-packages"));
            if site.is_dir() {
                sites.push(site);
            }
        }
    }
    sites.sort();
    sites.dedup();
    sites
}

/// The folder that `pip install --user` installs into.
pub fn user_base(host: &Host) -> Option<PathBuf> {
    let base = match host.var("PYTHONUSERBASE") {
        Some(named) => host.cwd.join(named),
        None => host.home()?.join(".local"),
    };
    Some(resolve(&base))
}

/// An interpreter's own `site-packages`, outside any virtualenv. An interpreter that does not start has none.
pub fn system_sites(python: &Path) -> Vec<PathBuf> {
    let script = "import site, sys; print(*site.getsitepackages([sys.base_prefix]), sep='\\n')";
    let mut command = Command::new(python);
    // With `-S`, no `.pth` file is run.
    command.args(["-I", "-S", "-B", "-c", script]);
    let answer = wait::output(command, Deadline::after(Duration::from_secs(60))).unwrap_or_default();
    answer.lines().map(Path::new).filter(|site| site.is_absolute() && site.is_dir()).map(resolve).collect()
}

/// Whether a virtualenv or the user's base has an [`editable_install`].
pub fn has_editable_install(prefix: &Path, relocation: &Relocation) -> bool {
    sites(prefix).iter().any(|site| editable_install(site, relocation).is_some())
}

/// The first entry of a `site-packages` that leads to a folder that is replaced.
pub fn editable_install(site: &Path, relocation: &Relocation) -> Option<PathBuf> {
    // A path that stays within the site is no editable install, even if the whole site moves.
    let mut relocation = relocation.clone();
    relocation.add(site, site);
    entries_of(site).find(|entry| {
        relocation.of_link(entry).is_some() || relocated_start_up_file(entry, &relocation).is_some()
    })
}

/// Each entry of a `site-packages` that leads out of it, with the resolved path that it leads to.
///
/// Unlike [`editable_install`] it reads only the modules that a `.pth` file names, and so is quick.
pub fn editable_targets(site: &Path) -> Vec<(PathBuf, PathBuf)> {
    let mut targets = Vec::new();
    for entry in site.read_dir().into_iter().flatten().flatten() {
        let file = entry.path();
        let mut paths = Vec::new();
        if file.extension().is_some_and(|extension| extension == "pth" || extension == "egg-link") {
            for line in short_text(&file).unwrap_or_default().lines() {
                paths.extend(paths_of_line(line, site));
            }
        } else if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            paths.push(file.clone());
        }
        for path in paths {
            // A finder names a module without its extension.
            let path = resolve(&if path.exists() { path } else { path.with_extension("py") });
            if path.exists() && !path.starts_with(site) {
                targets.push((file.clone(), path));
            }
        }
    }
    targets
}

/// The path that a line of a `.pth` file is, or those that are quoted in its code and in the modules that it imports.
fn paths_of_line(line: &str, site: &Path) -> Vec<PathBuf> {
    let Some(imported) = imported_by(line) else { return vec![site.join(line.trim_end())] };
    let mut code = line.to_owned();
    for module in imported.split(';').next().unwrap_or_default().split(',') {
        code.extend(short_text(&site.join(format!("{}.py", module.trim()))));
    }
    code.split(['\'', '"']).filter(|part| part.starts_with('/')).map(PathBuf::from).collect()
}

/// What follows `import` in a line of a `.pth` file. Any other line is a path from the site.
fn imported_by(line: &str) -> Option<&str> {
    line.strip_prefix("import ").or_else(|| line.strip_prefix("import\t"))
}

/// The name under which a Python file, or a folder with such files, is imported.
pub fn module_name(path: &Path) -> Option<String> {
    let name = file_name(path);
    let is_package = || entries_of(path).any(|entry| file_name(&entry).ends_with(".py"));
    match name.strip_suffix(".py") {
        Some(module) => Some(module.to_owned()),
        None if !name.contains('.') && is_package() => Some(name.to_owned()),
        None => None,
    }
}

/// Whether Python code, or a command line with `python -m`, imports one of these modules.
pub fn imports_any(text: &str, modules: &BTreeSet<String>) -> bool {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?-u)\bfrom +(\w+)[\w.]* +import\b|\bimport +([\w., ]+)|python[\w.]* +(?:-\w+ +)*?-m +(\w+)";
        Regex::new(pattern).expect("the pattern is fixed")
    });
    IMPORT.captures_iter(text).any(|found| {
        let names = found.iter().skip(1).flatten().flat_map(|group| group.as_str().split(','));
        names.filter_map(|name| name.trim().split(['.', ' ']).next()).any(|name| modules.contains(name))
    })
}

/// How to mirror a file of a virtualenv or of a `site-packages`.
pub fn mirror_entry(file: &Path, relocation: &Relocation) -> MirrorEntry {
    let new_text = match file_name(file.parent().unwrap_or(file)) {
        "bin" => script_text(file).and_then(|text| relocation.of_text(&text)),
        "site-packages" => relocated_start_up_file(file, relocation),
        _ => None,
    };
    match new_text {
        Some(text) => MirrorEntry::Write(text),
        None => MirrorEntry::Copy,
    }
}

/// The new text of a file in `site-packages`, if it names a path that moves. Every installer's editable form is a
/// path in a `.pth` or `.egg-link` file, or in a module that a `.pth` imports.
fn relocated_start_up_file(file: &Path, relocation: &Relocation) -> Option<String> {
    match file.extension()?.to_str()? {
        "py" => relocation.of_text(&short_text(file)?),
        "pth" | "egg-link" => relocated_path_file(&short_text(file)?, file.parent()?, relocation),
        _ => None,
    }
}

fn relocated_path_file(text: &str, site: &Path, relocation: &Relocation) -> Option<String> {
    let mut new_text = String::new();
    let mut has_changed = false;
    for line in text.lines() {
        let new_line = relocated_path_line(line, site, relocation);
        has_changed |= new_line.is_some();
        new_text.push_str(new_line.as_deref().unwrap_or(line));
        new_text.push('\n');
    }
    if has_changed { Some(new_text) } else { None }
}

fn relocated_path_line(line: &str, site: &Path, relocation: &Relocation) -> Option<String> {
    if imported_by(line).is_some() {
        return relocation.of_text(line);
    }
    let path = site.join(line.trim_end());
    if resolve(&path).starts_with(site) {
        return None;
    }
    Some(relocation.of(&path)?.to_string_lossy().into_owned())
}

/// What installing the project leaves beside its sources: metadata, a tree of links, or its version.
pub fn is_left_by_installing(path: &Path) -> bool {
    let name = file_name(path);
    name.ends_with(".egg-info")
        || name.starts_with("__editable__.")
        || (name.ends_with(".py") && name.contains("version") && is_generated_version_file(path))
}

fn is_generated_version_file(file: &Path) -> bool {
    let text = short_text(file).unwrap_or_default();
    let head = text.lines().take(3).collect::<String>().replace('_', "-");
    ["setuptools-scm", "vcs-versioning", "by Hatch"].iter().any(|tool| head.contains(tool))
}
