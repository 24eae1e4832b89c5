//! Python's installed packages, and the ways in which they lead into a work tree.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::mirror::{MirrorEntry, entries, name, script_text, short_text};
use super::relocation::Relocation;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::sys::wait::{self, Deadline};

pub fn is_virtualenv(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

/// The virtualenv that has this program in its `bin`.
pub fn virtualenv_of(program: &Path) -> Option<PathBuf> {
    program.ancestors().nth(2).filter(|folder| folder.is_absolute() && is_virtualenv(folder)).map(resolve)
}

/// The virtualenv that a console script starts. pip names a long path on the second line.
pub fn virtualenv_of_script(script: &str) -> Option<PathBuf> {
    let mut lines = script.lines();
    let first = lines.next()?.trim_start_matches("#!").split_whitespace().next();
    let second = lines.next().and_then(|line| line.strip_prefix("'''exec' "));
    let second = second.and_then(|words| shlex::Shlex::new(words).next());
    virtualenv_of(second.as_deref().or(first)?.as_ref())
}

pub fn sees_system_packages(virtualenv: &Path) -> bool {
    let settings = short_text(&virtualenv.join("pyvenv.cfg")).unwrap_or_default().to_lowercase();
    settings.lines().any(|line| line.replace(' ', "") == "include-system-site-packages=true")
}

/// The `site-packages` of a virtualenv or of the user's base.
pub fn sites(prefix: &Path) -> Vec<PathBuf> {
    let versions = ["lib", "lib64"].into_iter().flat_map(|lib| entries(&prefix.join(lib)));
    let mut sites: Vec<_> =
        versions.map(|it| resolve(&it.join("site-packages"))).filter(|it| it.is_dir()).collect();
    sites.sort();
    sites.dedup();
    sites
}

pub fn user_base(host: &Host) -> Option<PathBuf> {
    let named = host.var("PYTHONUSERBASE").map(|base| host.cwd.join(base));
    Some(resolve(&named.or_else(|| Some(host.home()?.join(".local")))?))
}

/// The interpreter's own `site-packages`, outside any virtualenv. One that does not start has none to import from.
pub fn system_sites(python: &Path) -> Vec<PathBuf> {
    // With `-S`, no `.pth` file is run.
    let script = "import site, sys; print(*site.getsitepackages([sys.base_prefix]), sep='\\n')";
    let mut command = Command::new(python);
    command.args(["-I", "-S", "-B", "-c", script]);
    let answer = wait::output(command, Deadline::after(Duration::from_secs(60))).unwrap_or_default();
    answer.lines().map(Path::new).filter(|it| it.is_absolute() && it.is_dir()).map(resolve).collect()
}

/// The first entry of a `site-packages` that leads to a folder that is replaced.
pub fn editable_install(site: &Path, relocation: &Relocation) -> Option<PathBuf> {
    let mut inside = relocation.clone();
    inside.add(site, site);
    entries(site).find(|it| inside.of_link(it).is_some() || relocated_start_up_file(it, &inside).is_some())
}

/// How to mirror a file of a virtualenv or of a `site-packages`.
pub fn mirror_entry(file: &Path, relocation: &Relocation) -> MirrorEntry {
    match name(file.parent().unwrap_or(file)) {
        // Always a copy, as some scripts look for Python beside their real path.
        "bin" => script_text(file).map(|text| relocation.of_text(&text).unwrap_or(text)),
        "site-packages" => relocated_start_up_file(file, relocation),
        _ => None,
    }
    .map_or(MirrorEntry::Link, MirrorEntry::Write)
}

/// Every installer's editable form is a path in a `.pth` or `.egg-link` file, or in a module that a `.pth` imports.
fn relocated_start_up_file(file: &Path, relocation: &Relocation) -> Option<String> {
    match file.extension()?.to_str()? {
        "py" => relocation.of_text(&short_text(file)?),
        "pth" | "egg-link" => {
            let (text, site) = (short_text(file)?, file.parent()?);
            let relocated = |line: &str| {
                if line.starts_with("import ") || line.starts_with("import\t") {
                    return relocation.of_text(line);
                }
                let path = site.join(line.trim_end());
                let is_in_site = resolve(&path).starts_with(site);
                if is_in_site { None } else { Some(relocation.of(&path)?.to_string_lossy().into_owned()) }
            };
            let lines = text.lines().map(|line| relocated(line).unwrap_or_else(|| line.to_owned()) + "\n");
            text.lines().any(|line| relocated(line).is_some()).then(|| lines.collect())
        }
        _ => None,
    }
}

/// What installing the project leaves beside its sources: metadata, a tree of links, or its version.
pub fn is_left_by_installing(path: &Path) -> bool {
    let is_version_file = || {
        let head = String::from_iter(short_text(path).unwrap_or_default().lines().take(3)).replace('_', "-");
        ["setuptools-scm", "vcs-versioning", "by Hatch"].iter().any(|tool| head.contains(tool))
    };
    let name = name(path);
    name.ends_with(".egg-info")
        || name.starts_with("__editable__.")
        || (name.ends_with(".py") && name.contains("version") && is_version_file())
}
