//! Where this process's output ends up.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use super::process;
use crate::model::FileIdentity;

/// The files and pipes that receive standard output and error, and all that later commands of the pipeline write to.
/// For `tripline test | tee log`, that includes `log`.
pub fn destinations() -> HashSet<FileIdentity> {
    let mut pending = Vec::new();
    for stream in [std::io::stdout().as_fd(), std::io::stderr().as_fd()] {
        if let Ok(copy) = stream.try_clone_to_owned()
            && let Ok(file) = File::from(copy).metadata()
        {
            pending.push(file);
        }
    }
    let mut found = HashSet::new();
    while let Some(file) = pending.pop() {
        let is_new = found.insert(FileIdentity::from(&file));
        if is_new && file.file_type().is_fifo() {
            pending.extend(process::written_by_readers_of(&file));
        }
    }
    found
}
