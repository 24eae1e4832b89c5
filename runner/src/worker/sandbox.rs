//! What every test gets without asking: directories of its own, and an environment built from an allow-list.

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
    for (path, entry) in &home.0 {
        match entry {
            HomeEntry::Folder => rustix::fs::mkdirat(&sandbox, &**path, Mode::RWXU)?,
            HomeEntry::Link { target, .. } => rustix::fs::symlinkat(&**target, &sandbox, &**path)?,
            HomeEntry::File(content) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = rustix::fs::openat(&sandbox, &**path, flags, Mode::from_raw_mode(0o644))?;
                io::Write::write_all(&mut std::fs::File::from(file), content)?;
            }
        }
    }
    Ok(())
}

/// Differs once a folder of the sandbox, or `also`, has gained an entry. The kernel writes a core file without a call.
pub fn folder_stamps(path: &Path, also: Option<&Path>) -> FolderStamps {
    let folders =
        FOLDERS.iter().map(|folder| path.join(folder)).chain([path].into_iter().chain(also).map(Into::into));
    folders.map(|folder| folder.metadata().and_then(|it| Ok((it.len(), it.modified()?))).ok()).collect()
}

/// Copies the folders and plain files of a tree, as far as they can be read, for someone to look at.
pub fn copy_folder(from: &Path, to: &Path, leave_out: &dyn Fn(&std::ffi::OsStr) -> bool) {
    let entries =
        from.read_dir().into_iter().flatten().flatten().filter(|entry| !leave_out(&entry.file_name()));
    // `create_dir` fails on a link that the test has put in the way.
    let mut made = None;
    for entry in entries.take_while(|_| *made.get_or_insert_with(|| std::fs::create_dir(to).is_ok())) {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => copy_folder(&entry.path(), &to.join(entry.file_name()), &|_| false),
            Ok(kind) if kind.is_file() => drop(std::fs::copy(entry.path(), to.join(entry.file_name()))),
            _ => {}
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
        config.extend(b"[safe]\n\tdirectory = \"");
        for byte in checkout.as_os_str().as_encoded_bytes() {
            match byte {
                b'"' | b'\\' => config.extend([b'\\', *byte]),
                b'\n' => config.extend(b"\\n"),
                _ => config.push(*byte),
            }
        }
        config.extend(b"\"\n");
    }
    config
}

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
}
