//! The other working folders that a test may have been written for, and how to start it in one.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::base::paths::resolve;
use crate::model::{Action, TestCase};

/// Each folder costs a run.
const MOST_FOLDERS: usize = 5;
/// These are tried for a test that has no file of its own.
const USUAL_FOLDERS: [&str; 2] = ["tests", "test"];

/// The folders to try, relative to the registry's folder `root`: the test's own and those above it, and the caller's.
pub fn candidates(case: &TestCase, root: &Path, callers_folder: &Path) -> Vec<PathBuf> {
    let Action::Run(invocation, _) = &case.action else { return Vec::new() };
    let mut wanted: Vec<&Path> = match &case.file {
        Some(file) => file.ancestors().skip(1).collect(),
        None => USUAL_FOLDERS.map(Path::new).into(),
    };
    let top = resolve(root);
    let callers_folder = resolve(callers_folder);
    if let Ok(inner) = callers_folder.strip_prefix(&top) {
        wanted.insert(0, inner);
    }

    let mut seen = vec![resolve(invocation.cwd.as_ref())];
    let mut folders = Vec::new();
    for folder in wanted {
        let real = resolve(&root.join(folder));
        if real.is_dir() && real.starts_with(&top) && !seen.contains(&real) {
            seen.push(real);
            folders.push(if folder == "" { ".".into() } else { folder.to_owned() });
        }
    }
    folders.truncate(MOST_FOLDERS);
    folders
}

/// Makes the test start in `folder`. Its own file stays in reach, and so does the program that runs that file.
pub fn start_in(case: &mut TestCase, root: &Path, folder: &Path) {
    let Action::Run(invocation, _) = &mut case.action else { return };
    // A process that serves many tests has a working folder already.
    case.server = None;
    case.shared_start = None;
    let new_folder = root.join(folder).components().collect::<PathBuf>();
    let old_folder = PathBuf::from(std::mem::replace(&mut invocation.cwd, new_folder.into()));
    let Some(file) = &case.file else { return };
    let file = root.join(file);
    let is_path = invocation.program.as_encoded_bytes().contains(&b'/');
    if is_path || (invocation.by_shebang && old_folder.join(&invocation.program) == file) {
        invocation.program = old_folder.join(&invocation.program).into();
    }
    for word in &mut invocation.args {
        if let Some(absolute) = with_absolute_path(word, &old_folder, &file) {
            *word = absolute;
        }
    }
}

/// For a word such as `tests/a.sh` or `--file=tests/a.sh` that leads from `folder` to `file`, one that does so from
/// anywhere.
fn with_absolute_path(word: &OsStr, folder: &Path, file: &Path) -> Option<OsString> {
    if folder.join(word) == file {
        return Some(file.into());
    }
    let (option, value) = word.to_str()?.split_once('=')?;
    if folder.join(value) != file {
        return None;
    }
    Some(OsString::from_iter([option.as_ref(), "=".as_ref(), file.as_os_str()]))
}
