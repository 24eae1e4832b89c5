//! Paths as records store them, and what a stored path means in a checkout elsewhere.
//!
//! A stored path has a placeholder for the checkout, so that its record holds in another checkout too. It also has one
//! for each variable's value, so that no record holds a value. A placeholder is a name between two NUL bytes, which
//! no real path can contain.

use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::base::fingerprint::Fingerprint;
use crate::base::paths::{AnyPath, lies_in, relative};

/// A shorter value lies in most paths by chance, where its placeholder would give it away.
const SHORTEST_VALUE: usize = 4;
/// How many of the parts between a value's slashes get placeholders of their own.
const MOST_PIECES: usize = 32;

pub struct PathPlaceholders {
    /// The top of the checkout.
    root: PathBuf,
    homes: Vec<PathBuf>,
    /// The one with the longest value comes first.
    placeholders: Vec<NamedValue>,
}

struct NamedValue {
    name: OsString,
    value: OsString,
}

impl NamedValue {
    fn is_checkout(&self) -> bool {
        self.name.is_empty()
    }
}

impl PathPlaceholders {
    pub fn new(
        root: &Path,
        homes: &[AnyPath],
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Self {
        let mut placeholders = vec![NamedValue { name: OsString::new(), value: root.into() }];
        for (name, value) in variables {
            if value.len() >= SHORTEST_VALUE {
                placeholders.push(NamedValue { name: name.clone(), value: value.clone() });
            }
            // The pieces of a value that names the checkout would be different in another checkout.
            if memchr::memmem::find(value.as_bytes(), root.as_os_str().as_bytes()).is_none() {
                placeholders.extend(pieces_of(&name, &value));
            }
        }
        placeholders.sort_by_key(|placeholder| Reverse(placeholder.value.len()));
        let homes = homes.iter().map(|home| home.to_path_buf()).collect();
        Self { root: root.to_owned(), homes, placeholders }
    }

    /// Puts placeholders in place of the checkout and of variables' values.
    pub fn abbreviate(&self, path: &Path) -> AnyPath {
        let mut rest = path.as_os_str().as_bytes();
        let mut stored = Vec::new();
        while let [first, after_first @ ..] = rest {
            let may_be_checkout = stored.is_empty() && lies_in(path, &self.root);
            let fitting = self.placeholders.iter().find(|placeholder| {
                rest.starts_with(placeholder.value.as_bytes())
                    && (may_be_checkout || !placeholder.is_checkout())
            });
            if let Some(placeholder) = fitting {
                stored.push(0);
                stored.extend(placeholder.name.as_bytes());
                stored.push(0);
                rest = &rest[placeholder.value.len()..];
            } else {
                stored.push(*first);
                rest = after_first;
            }
        }
        PathBuf::from(OsString::from_vec(stored)).into()
    }

    /// Undoes [`Self::abbreviate`]. The placeholder of a variable that is no longer set becomes `$NAME`.
    pub fn expand(&self, stored: &Path) -> PathBuf {
        let mut path = OsString::new();
        let parts = stored.as_os_str().as_bytes().split(|byte| *byte == 0).map(OsStr::from_bytes);
        for (index, part) in parts.enumerate() {
            let is_name = index % 2 == 1;
            if !is_name {
                path.push(part);
            } else if let Some(known) = self.placeholders.iter().find(|known| known.name == part) {
                path.push(&known.value);
            } else {
                path.push("$");
                path.push(part);
            }
        }
        path.into()
    }

    /// The folder that holds the checkout.
    pub fn checkout_parent(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    /// A test in a checkout in `old_parent` may have come to `path` by searching upwards, as for `node_modules`.
    /// Returns the further paths that the same search would try from this checkout.
    pub fn further_up(&self, path: &Path, old_parent: &Path) -> Vec<PathBuf> {
        if lies_in(path, &self.root) || path == old_parent {
            return Vec::new();
        }
        let Ok(sought) = path.strip_prefix(old_parent) else { return Vec::new() };
        let new_folders =
            self.checkout_parent().ancestors().take_while(|folder| !lies_in(old_parent, folder));
        new_folders.map(|folder| folder.join(sought)).collect()
    }

    /// A test in a checkout in `old_parent` may have come to `path` by a relative path, such as `../sibling`.
    /// Returns where that relative path leads from this checkout.
    pub fn counterpart(&self, path: &Path, old_parent: &Path) -> Option<PathBuf> {
        if old_parent == self.checkout_parent() || lies_in(old_parent, path) || lies_in(path, &self.root) {
            return None;
        }
        let common_folder =
            old_parent.ancestors().find(|folder| lies_in(path, folder) && folder.parent().is_some())?;
        let below = path.strip_prefix(common_folder).ok()?.as_os_str().as_bytes();
        // Tools find their dot folders from the home, and not from the checkout.
        let is_dotfile_of_home =
            self.homes.iter().any(|home| home == common_folder) && below.starts_with(b".");
        if is_dotfile_of_home || self.is_named_by_variable(path, old_parent) {
            return None;
        }
        Some(self.checkout_parent().join(relative(path, old_parent)))
    }

    /// Whether a variable such as `PATH` leads to or through `path`, by a folder that did not hold the old checkout.
    fn is_named_by_variable(&self, path: &Path, old_parent: &Path) -> bool {
        let variables = self.placeholders.iter().filter(|placeholder| !placeholder.is_checkout());
        let mut folders = variables.flat_map(|variable| std::env::split_paths(&variable.value));
        folders
            .any(|folder| !lies_in(old_parent, &folder) && (lies_in(path, &folder) || lies_in(&folder, path)))
    }
}

/// The parts between a value's slashes, named `NAME=0`, `NAME=1` and so on. They need placeholders too, because a path
/// may hold the value without its `//` or `./`.
fn pieces_of(name: &OsStr, value: &OsStr) -> Vec<NamedValue> {
    let mut pieces = Vec::new();
    for (index, piece) in value.as_bytes().split(|byte| *byte == b'/').take(MOST_PIECES).enumerate() {
        if piece.len() >= SHORTEST_VALUE {
            let mut name = name.to_owned();
            name.push(format!("={index}"));
            pieces.push(NamedValue { name, value: OsStr::from_bytes(piece).to_owned() });
        }
    }
    pieces
}

/// A fingerprint that is the same for two texts which differ only in the checkout that each names.
pub fn without_checkout(text: &[u8], root: &Path) -> Fingerprint {
    let root = root.as_os_str().as_bytes();
    let mut between: Vec<&[u8]> = Vec::new();
    let mut start = 0;
    for found in memchr::memmem::find_iter(text, root) {
        between.push(&text[start..found]);
        start = found + root.len();
    }
    between.push(&text[start..]);
    Fingerprint::of(between)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placeholders(root: &str) -> PathPlaceholders {
        let variables = [
            ("USER", "someone"),
            ("TOKEN", "s3cret"),
            ("ON", "1"),
            ("URL", "db://me:hunter2@host"),
            ("PATH", "/home/someone/bin:/bin"),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        PathPlaceholders::new(root.as_ref(), &["/home/someone".into()], variables)
    }

    #[test]
    fn only_the_checkout_moves_and_no_value_is_stored() {
        let (here, there) = (placeholders("/home/someone/app"), placeholders("/ci"));
        for (path, moved) in [
            ("/home/someone/app/s3cret.1", "/ci/s3cret.1"),
            ("/home/someone/app", "/ci"),
            ("/home/someone/app/db:/me:hunter2@host", "/ci/db:/me:hunter2@host"),
            ("/home/someone/app2/x", "/home/someone/app2/x"),
            ("/mnt/home/someone/app/s3crets3cret", "/mnt/home/someone/app/s3crets3cret"),
        ] {
            let stored = here.abbreviate(path.as_ref());
            assert!(
                !["s3cret", "hunter2"].iter().any(|value| stored.to_string_lossy().contains(value)),
                "{stored:?}"
            );
            assert_eq!([here.expand(&stored), there.expand(&stored)], [path, moved].map(PathBuf::from));
        }
    }

    #[test]
    fn only_what_may_have_been_found_from_the_checkout_has_a_counterpart() {
        for (path, counterpart) in [
            ("/home/someone/src/shared/x", Some("/ci/shared/x")),
            ("/home/someone/src/.env", Some("/ci/.env")),
            ("/home/someone/node_modules", Some("/ci/../node_modules")),
            ("/home/someone/src", None),
            ("/home/someone/bin/tool", None),
            ("/home/someone/.local/lib", None),
            ("/usr/lib", None),
        ] {
            let found = placeholders("/ci/app").counterpart(path.as_ref(), "/home/someone/src".as_ref());
            assert_eq!(found, counterpart.map(PathBuf::from), "{path}");
        }
    }

    #[test]
    fn a_text_that_names_one_checkout_means_something_else_in_another() {
        let of = |text: &str, root: &str| without_checkout(text.as_bytes(), root.as_ref());
        assert_eq!(of("x /one/src /one", "/one"), of("x /two/src /two", "/two"));
        assert_ne!(of("x /one/src", "/one"), of("x /one/src", "/two"));
        assert_ne!(of("a/oneb", "/one"), of("ab/one", "/one"));
    }
}
