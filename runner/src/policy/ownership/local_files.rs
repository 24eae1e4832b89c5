//! A checkout's local files: `.env` files, virtualenvs and `node_modules`.
//!
//! Of all that git ignores, only these are compared after a run. No program of the user's changes them in passing, as a
//! development server does its database.

use std::path::{Path, PathBuf};

pub const NODE_MODULES: &str = "node_modules";
/// Every virtualenv has this file at its top.
pub const VIRTUALENV_MARKER: &str = "pyvenv.cfg";

/// Of the hidden entries of a `node_modules`, an install makes these. Tools keep their caches in the others.
#[rustfmt::skip]
const INSTALLED: &[&str] = &[
    ".bin", ".pnpm", ".store", ".bun", ".deno", ".prisma", ".package-lock.json", ".modules.yaml", ".yarn-state.yml",
    ".yarn-integrity",
];
/// The names of caches inside local files. `.lock` is among them, since uv takes it whenever it runs a program.
const CACHES: &[&str] = &["__pycache__", ".cache", ".lock"];

/// The local file or folder that an ignored path is or lies in, if any. Both are relative to `root`.
pub fn holding(root: &Path, ignored: &Path) -> Option<PathBuf> {
    let name = ignored.file_name()?.as_encoded_bytes();
    // A virtualenv may ignore its own entries, which git then lists one by one.
    if ignored.ends_with(VIRTUALENV_MARKER) {
        let virtualenv = ignored.parent()?;
        return if virtualenv == "" { None } else { Some(virtualenv.to_owned()) };
    }
    if let Some(outermost) = ignored.ancestors().filter(|folder| folder.ends_with(NODE_MODULES)).last() {
        return Some(outermost.to_owned());
    }
    let absolute = root.join(ignored);
    let is_env_file = name.starts_with(b".env") && absolute.is_file();
    if is_env_file || absolute.join(VIRTUALENV_MARKER).exists() { Some(ignored.to_owned()) } else { None }
}

/// Whether the path `inner`, below the local folder `top`, is or lies in a tool's cache.
pub fn is_cache(top: &Path, inner: &Path) -> bool {
    // Each name of `inner` is paired with the name of the folder that holds it.
    let folders = top.file_name().into_iter().chain(inner);
    for (folder, name) in folders.zip(inner) {
        if CACHES.iter().any(|cache| name == *cache) {
            return true;
        }
        let is_hidden = name.as_encoded_bytes().starts_with(b".");
        if folder == NODE_MODULES && is_hidden && !INSTALLED.iter().any(|installed| name == *installed) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_caches_from_what_is_installed() {
        for (top, inner, expected) in [
            ("node_modules", ".vite/deps/a.js", true),
            ("web/node_modules", "a/node_modules/.cache/b", true),
            ("node_modules", ".bin/tsc", false),
            ("node_modules", "a/.eslintrc", false),
            ("node_modules", "", false),
            (".venv", "lib/site-packages/a/__pycache__/b.pyc", true),
            (".venv", ".gitignore", false),
        ] {
            assert_eq!(is_cache(top.as_ref(), inner.as_ref()), expected, "{top}/{inner}");
        }
    }
}
