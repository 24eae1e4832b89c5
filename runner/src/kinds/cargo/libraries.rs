//! The folders in which a test finds the shared libraries of its build. Cargo's messages name them, in any layout.

use std::env::consts::DLL_EXTENSION;
use std::path::{Path, PathBuf};

use cargo_metadata::{Artifact, Metadata};

use super::compile::BuildMessages;

/// The folders of one profile and platform, such as `target/debug`. With `build.build-dir`, there is one
/// under the target directory and one under the build directory.
pub struct ProfileFolders(Vec<PathBuf>);

impl ProfileFolders {
    /// The profile folders that hold these built files.
    pub fn around(metadata: &Metadata, files: &[&Path]) -> Self {
        let roots = [&metadata.target_directory].into_iter().chain(&metadata.build_directory);
        let roots: Vec<&Path> = roots.map(|root| root.as_std_path()).collect();
        let mut folders = Vec::new();
        for profile in files.iter().filter_map(|file| profile_folder(file)) {
            // One root may lie in the other, and the inner one counts.
            let inner = roots.iter().filter_map(|root| profile.strip_prefix(root).ok());
            match inner.min_by_key(|inner| inner.as_os_str().len()) {
                Some(inner) => folders.extend(roots.iter().map(|root| root.join(inner))),
                None => folders.push(profile.to_owned()),
            }
        }
        Self(folders)
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.iter().any(|folder| path.starts_with(folder))
    }

    /// The folders for a test's library path, in Cargo's order. Like Cargo, this takes only folders of the
    /// build, since a system folder would shadow the caller's libraries.
    pub fn library_path<'a>(&'a self, built: &'a BuildMessages, files: &[&'a Path]) -> Vec<PathBuf> {
        let mut folders: Vec<&Path> = Vec::new();
        for linked in built.scripts.iter().flat_map(|script| &script.linked_paths) {
            // A build script may put a kind before the path, as in `native=/path`.
            let text = linked.as_str();
            folders.push(Path::new(text.split_once('=').map_or(text, |(_kind, path)| path)));
        }
        folders.extend(self.0.iter().map(PathBuf::as_path));
        folders.extend(files.iter().filter_map(|file| file.parent()));
        for library in built.libraries.iter().filter(|library| !library.target.is_proc_macro()) {
            folders.extend(shared_library_folders(library));
        }
        folders.into_iter().filter(|folder| self.contains(folder)).map(Into::into).collect()
    }
}

/// The folders of an artifact's shared libraries. Other libraries are left out, since each may have a folder
/// of its own and a variable's length is limited.
fn shared_library_folders(library: &Artifact) -> impl Iterator<Item = &Path> {
    let shared = library.filenames.iter().filter(|file| file.extension() == Some(DLL_EXTENSION));
    shared.filter_map(|file| file.as_std_path().parent())
}

/// The profile folder of a built file. The file lies directly in that folder, in `deps` or `examples`, or in
/// `build/PACKAGE/HASH/out`.
fn profile_folder(file: &Path) -> Option<&Path> {
    let is_hash = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
        name.len() == 16 && name.iter().all(u8::is_ascii_hexdigit)
    };
    match file.ancestors().skip(1).collect::<Vec<_>>()[..] {
        [_, unit, _, build, profile, ..] if build.ends_with("build") && is_hash(unit) => Some(profile),
        [folder, profile, ..] if folder.ends_with("deps") || folder.ends_with("examples") => Some(profile),
        _ => file.parent(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_is_found_in_each_layout() {
        let profile = Path::new("/build/target/debug");
        for file in ["libapp.so", "deps/app-1", "examples/demo-1", "build/deps/0123456789abcdef/out/app-1"] {
            assert_eq!(profile_folder(&profile.join(file)), Some(profile), "{file}");
        }
    }
}
