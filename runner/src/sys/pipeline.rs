//! Where this process's output ends up.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use super::process;
use crate::model::FileIdentity;

/// The files that get it directly, and all that the later commands of its pipeline, such as `tee`, write to.
pub fn destinations() -> HashSet<FileIdentity> {
    let (stdout, stderr) = (std::io::stdout(), std::io::stderr());
    let streams =
        [stdout.as_fd(), stderr.as_fd()].map(|it| File::from(it.try_clone_to_owned().ok()?).metadata().ok());
    let mut ahead: Vec<Metadata> = streams.into_iter().flatten().collect();
    let mut found = HashSet::new();
    while let Some(file) = ahead.pop() {
        if found.insert(FileIdentity::from(&file)) && file.file_type().is_fifo() {
            ahead.extend(process::written_by_readers_of(&file));
        }
    }
    found
}
