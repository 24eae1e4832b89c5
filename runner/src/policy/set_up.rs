//! What git ignores that is the developer's set-up and not output: `.env` files, virtualenvs and `node_modules`.

use std::path::{Path, PathBuf};

/// Of the hidden entries of a `node_modules`, an install makes these. Tools keep their caches in the others.
#[rustfmt::skip]
const INSTALLED: &[&str] = &[
    ".bin", ".pnpm", ".store", ".bun", ".deno", ".prisma", ".package-lock.json", ".modules.yaml", ".yarn-state.yml",
    ".yarn-integrity",
];
/// uv takes its lock whenever it runs a program.
const CACHES: &[&str] = &["__pycache__", ".cache", ".lock"];

/// The file or the folder of set-up that an ignored path is or lies in. Both are relative to `root`.
pub fn holding(root: &Path, ignored: &Path) -> Option<PathBuf> {
    let name = ignored.file_name()?.as_encoded_bytes();
    // A virtualenv may ignore its own entries, which git then lists one by one.
    if name == b"pyvenv.cfg" {
        return ignored.parent().filter(|it| *it != "").map(Path::to_owned);
    }
    let modules = ignored.ancestors().filter(|it| it.ends_with("node_modules")).last();
    let is_itself = || {
        let whole = root.join(ignored);
        (name.starts_with(b".env") && whole.is_file()) || whole.join("pyvenv.cfg").exists()
    };
    modules.or_else(|| is_itself().then_some(ignored)).map(Path::to_owned)
}

/// `inner` leads from `set_up` to the path.
pub fn is_cache(set_up: &Path, inner: &Path) -> bool {
    let mut names = set_up.file_name().into_iter().chain(inner).zip(inner);
    names.any(|(folder, name)| {
        let is_hidden = name.as_encoded_bytes().starts_with(b".") && !INSTALLED.iter().any(|it| name == *it);
        CACHES.iter().any(|it| name == *it) || (folder == "node_modules" && is_hidden)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_caches_from_what_is_installed() {
        for (set_up, inner, expected) in [
            ("node_modules", ".vite/deps/a.js", true),
            ("web/node_modules", "a/node_modules/.cache/b", true),
            ("node_modules", ".bin/tsc", false),
            ("node_modules", "a/.eslintrc", false),
            ("node_modules", "", false),
            (".venv", "lib/site-packages/a/__pycache__/b.pyc", true),
            (".venv", ".gitignore", false),
        ] {
            assert_eq!(is_cache(set_up.as_ref(), inner.as_ref()), expected, "{set_up}/{inner}");
        }
    }
}
