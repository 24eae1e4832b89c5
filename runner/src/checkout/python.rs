//! Python's installed packages, and the ways in which they lead into a work tree.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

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

/// A line of a `.pth` file is code if it starts with `import`, and otherwise a path from the site.
fn relocated_path_line(line: &str, site: &Path, relocation: &Relocation) -> Option<String> {
    if line.starts_with("import ") || line.starts_with("import\t") {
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
