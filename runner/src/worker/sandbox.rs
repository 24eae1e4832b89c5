//! The folders of a sandbox: a test's own HOME, temp folder and runtime folder.
//!
//! `policy` decides what the HOME holds, and which variables lead to these folders. This file only makes them.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};

use crate::model::variables::FOLDERS;
use crate::policy::{HomeEntry, HomeLayout};

/// The size and time of each folder.
pub type FolderStamps = Vec<Option<(u64, SystemTime)>>;

/// Makes one test's directories. Fails if anything is at `path` already.
pub fn create(path: &Path, home: &HomeLayout) -> io::Result<()> {
    rustix::fs::mkdir(path, Mode::RWXU)?;
    let sandbox =
        rustix::fs::open(path, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    for folder in FOLDERS {
        rustix::fs::mkdirat(&sandbox, *folder, Mode::RWXU)?;
    }
    for (path, entry) in &home.entries {
        match entry {
            HomeEntry::Folder => rustix::fs::mkdirat(&sandbox, &**path, Mode::RWXU)?,
            HomeEntry::Link { target, .. } => rustix::fs::symlinkat(&**target, &sandbox, &**path)?,
            HomeEntry::File { content, is_program } => {
                let mode = Mode::from_raw_mode(if *is_program { 0o755 } else { 0o644 });
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = rustix::fs::openat(&sandbox, &**path, flags, mode)?;
                io::Write::write_all(&mut std::fs::File::from(file), content)?;
            }
        }
    }
    Ok(())
}

/// The result differs once a folder of the sandbox, or `also`, has gained an entry.
///
/// The observer alone cannot show that, since the kernel writes a core file without any call.
pub fn folder_stamps(path: &Path, also: Option<&Path>) -> FolderStamps {
    let inner = FOLDERS.iter().map(|folder| folder_stamp(&path.join(folder)));
    let outer = std::iter::once(path).chain(also).map(folder_stamp);
    inner.chain(outer).collect()
}

fn folder_stamp(folder: &Path) -> Option<(u64, SystemTime)> {
    let metadata = folder.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// Copies the folders and plain files of a tree, as far as they can be read, for someone to look at.
///
/// `leave_out` is asked only about the names at the top. A folder with nothing in it is not copied.
pub fn copy_folder(from: &Path, to: &Path, leave_out: &dyn Fn(&std::ffi::OsStr) -> bool) {
    let Ok(entries) = from.read_dir() else { return };
    let mut has_made_folder = false;
    for entry in entries.flatten() {
        if leave_out(&entry.file_name()) {
            continue;
        }
        // `create_dir` fails on a link that the test has put in the way.
        if !has_made_folder && std::fs::create_dir(to).is_err() {
            return;
        }
        has_made_folder = true;
        let Ok(kind) = entry.file_type() else { continue };
        if kind.is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()), &|_| false);
        } else if kind.is_file() {
            let _ = std::fs::copy(entry.path(), to.join(entry.file_name()));
        }
    }
}

/// A `~/.gitconfig` with which commits work. Variables would outrank a test's own `git config`.
pub fn git_config(checkout: Option<&Path>) -> Vec<u8> {
    let mut config = b"[user]\n\tname = Tripline\n\temail = test@tripline.invalid\n\
        [commit]\n\tgpgsign = false\n[tag]\n\tgpgsign = false\n"
        .to_vec();
    // The caller's git trusts the checkout, whoever owns it, or it would not have been found.
    if let Some(checkout) = checkout {
        config.extend(b"[safe]\n\tdirectory = ");
        config.extend(quoted_for_git(checkout.as_os_str()));
        config.push(b'\n');
    }
    config
}

/// A value as git's configuration files spell it.
pub fn quoted_for_git(value: &std::ffi::OsStr) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for byte in value.as_encoded_bytes() {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', *byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(*byte),
        }
    }
    quoted.push(b'"');
    quoted
}

/// Whether the disk that holds this folder has no room left.
pub fn is_full(folder: &Path) -> bool {
    rustix::fs::statvfs(folder).is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_variable_names_a_folder_and_a_planted_one_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let sandbox = scratch.path().join("1");
        create(&sandbox, &HomeLayout::default()).unwrap();
        for (name, folder) in crate::model::variables::DIRECTORIES {
            assert_eq!(sandbox.join(folder).is_dir(), *name != "SCREENDIR", "{name}");
        }
        assert_eq!(
            create(&sandbox, &HomeLayout::default()).unwrap_err().kind(),
            io::ErrorKind::AlreadyExists
        );
    }

    #[test]
    fn a_copy_follows_no_link_on_either_side() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |path: &str| scratch.path().join(path);
        for folder in ["from/inner", "elsewhere"] {
            std::fs::create_dir_all(at(folder)).unwrap();
        }
        for file in ["from/inner/file", "from/left-out"] {
            std::fs::write(at(file), "text").unwrap();
        }
        std::os::unix::fs::symlink("inner/file", at("from/link")).unwrap();
        std::os::unix::fs::symlink("elsewhere", at("planted")).unwrap();

        copy_folder(&at("from"), &at("to"), &|name| name == "left-out");
        assert_eq!(std::fs::read_to_string(at("to/inner/file")).unwrap(), "text");
        assert_eq!(at("to").read_dir().unwrap().count(), 1);

        copy_folder(&at("from"), &at("planted"), &|_| false);
        assert_eq!(at("elsewhere").read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_checkouts_path_cannot_add_lines_to_the_git_config() {
        let config = String::from_utf8(git_config(Some(Path::new("/a\"b\\c\n[core]")))).unwrap();
        assert_eq!(config.lines().last(), Some(concat!("\t", r#"directory = "/a\"b\\c\n[core]""#)));
    }
}
