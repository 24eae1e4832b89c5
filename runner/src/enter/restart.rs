//! Answers the lines in a shell file: is the running script a test, and how was its shell started?
//!
//! The shell's own words are read from the system. They hold what `$@` has lost, such as `-o pipefail` or an argument
//! that the script has shifted away.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Entry;
use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::sys::process;

/// The line that makes this shell start again under `enter`. It is empty for a program that only sources a helper of
/// the tests. `script` is the shell's `$0`.
pub fn restarting_line(host: &Host, shell: i32, script: &OsString) -> Result<Vec<u8>> {
    let entry = Entry::find(host, None, std::slice::from_ref(script))?;
    let path = host.cwd.join(script);
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(Vec::new()) };
    let words = process::arguments(shell);
    if !path.is_file() || !words.contains(script) {
        if !entry.test_files().any(|file| file.ends_with(name)) {
            return Ok(Vec::new());
        }
        return Err(Error::setup(format!(
            "{} cannot be started again in a sandbox",
            Path::new(script).display()
        ))
        .help("if it changes its folder before it sources a helper, run `tripline enter --install` again"));
    }
    // In doubt it is a test: a script that is wrongly guarded says so, and one that is not may do harm.
    let folder = resolve(folder);
    if !name.to_string_lossy().contains("test")
        && !entry.test_files().any(|file| file.parent() == Some(&folder))
    {
        return Ok(Vec::new());
    }
    let quoted = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))
        .context(|| "cannot quote the shell's arguments")?;
    Ok([b"exec tripline enter -- ", &quoted[..], b"\n"].concat())
}
