//! Paths and texts with placeholders: for the checkout, so that a record holds in another, and for each variable's
//! value, so that no record has one.

use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::base::fingerprint::Fingerprint;
use crate::base::paths::{AnyPath, lies_in, relative};

/// A shorter value lies in most paths by chance, where its placeholder would give it away.
const SHORTEST_VALUE: usize = 4;

const MOST_PIECES: usize = 32;

pub struct Places {
    root: PathBuf,
    homes: Vec<PathBuf>,
    /// Names and values, the longest value first. The checkout's name is empty.
    values: Vec<(OsString, OsString)>,
}

impl Places {
    pub fn new(
        root: &Path,
        homes: &[AnyPath],
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Self {
        let mut values = vec![(OsString::new(), root.into())];
        for (name, value) in variables {
            // A path may hold a value without its `//` or `./`. The checkout's own names would differ in another.
            let mut ends = memchr::memmem::find_iter(value.as_bytes(), root.as_os_str().as_bytes());
            let pieces = if ends.next().is_none() {
                Vec::from_iter(value.as_bytes().split(|byte| *byte == b'/'))
            } else {
                Vec::new()
            };
            let pieces = pieces.into_iter().take(MOST_PIECES).enumerate().map(|(at, piece)| {
                (
                    OsString::from_iter([&*name, format!("={at}").as_ref()]),
                    OsStr::from_bytes(piece).to_owned(),
                )
            });
            let whole = [(name.clone(), value.clone())];
            values.extend(whole.into_iter().chain(pieces).filter(|(_, value)| value.len() >= SHORTEST_VALUE));
        }
        values.sort_by_key(|(_, value)| Reverse(value.len()));
        Self { root: root.to_owned(), homes: homes.iter().map(|home| home.to_path_buf()).collect(), values }
    }

    /// A placeholder is a name between two NUL bytes.
    pub fn spell(&self, path: &Path) -> AnyPath {
        let (mut rest, mut spelled) = (path.as_os_str().as_bytes(), Vec::new());
        while let [first, after @ ..] = rest {
            let may_be_checkout = spelled.is_empty() && lies_in(path, &self.root);
            let fits = |(name, value): &&(OsString, OsString)| {
                rest.starts_with(value.as_bytes()) && (may_be_checkout || !name.is_empty())
            };
            if let Some((name, value)) = self.values.iter().find(fits) {
                spelled.extend([b"\0", name.as_bytes(), b"\0"].concat());
                rest = &rest[value.len()..];
            } else {
                spelled.push(*first);
                rest = after;
            }
        }
        PathBuf::from(OsString::from_vec(spelled)).into()
    }

    pub fn expand(&self, spelled: &Path) -> PathBuf {
        let mut path = OsString::new();
        for (at, part) in
            spelled.as_os_str().as_bytes().split(|byte| *byte == 0).map(OsStr::from_bytes).enumerate()
        {
            match self.values.iter().find(|(name, _)| at % 2 == 1 && name == part) {
                Some((_, value)) => path.push(value),
                None if at % 2 == 1 => path.extend(["$".as_ref(), part]),
                None => path.push(part),
            }
        }
        path.into()
    }

    pub fn around(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    /// Where a search upwards that came by `path` from a checkout in the folder `then` would also look now.
    pub fn further_up<'a>(&'a self, path: &'a Path, then: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        let is_beside = !lies_in(path, &self.root) && path != then;
        let sought = if is_beside { path.strip_prefix(then).ok() } else { None };
        let new_folders = self.around().ancestors().take_while(|folder| !lies_in(then, folder));
        new_folders.filter_map(move |folder| Some(folder.join(sought?)))
    }

    /// Where a test that found `path` from a checkout in the folder `then`, as by `../sibling`, would look now.
    pub fn counterpart(&self, path: &Path, then: &Path) -> Option<PathBuf> {
        if then == self.around() || lies_in(then, path) || lies_in(path, &self.root) {
            return None;
        }
        let shared = then.ancestors().find(|folder| lies_in(path, folder) && folder.parent().is_some())?;
        let first_step = path.strip_prefix(shared).ok()?.as_os_str().as_bytes();
        let is_a_tools = self.homes.iter().any(|home| home == shared) && first_step.starts_with(b".");
        let mut named = self
            .values
            .iter()
            .filter(|(name, _)| !name.is_empty())
            .flat_map(|(_, it)| std::env::split_paths(it));
        if is_a_tools || named.any(|it| !lies_in(then, &it) && (lies_in(path, &it) || lies_in(&it, path))) {
            return None;
        }
        Some(self.around().join(relative(path, then)))
    }
}

/// The same for two texts that differ only in which checkout each names.
pub fn without_checkout(text: &[u8], root: &Path) -> Fingerprint {
    let (root, mut start) = (root.as_os_str().as_bytes(), 0);
    let ends = memchr::memmem::find_iter(text, root).chain([text.len()]);
    Fingerprint::of(Vec::from_iter(
        ends.map(|end| &text[std::mem::replace(&mut start, end + root.len())..end]),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(root: &str) -> Places {
        let variables = [
            ("USER", "someone"),
            ("TOKEN", "s3cret"),
            ("ON", "1"),
            ("URL", "db://me:hunter2@host"),
            ("PATH", "/home/someone/bin:/bin"),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Places::new(root.as_ref(), &["/home/someone".into()], variables)
    }

    #[test]
    fn only_the_checkout_moves_and_no_value_is_spelled() {
        let (here, there) = (places("/home/someone/app"), places("/ci"));
        for (path, moved) in [
            ("/home/someone/app/s3cret.1", "/ci/s3cret.1"),
            ("/home/someone/app", "/ci"),
            ("/home/someone/app/db:/me:hunter2@host", "/ci/db:/me:hunter2@host"),
            ("/home/someone/app2/x", "/home/someone/app2/x"),
            ("/mnt/home/someone/app/s3crets3cret", "/mnt/home/someone/app/s3crets3cret"),
        ] {
            let spelled = here.spell(path.as_ref());
            assert!(
                !["s3cret", "hunter2"].iter().any(|it| spelled.to_string_lossy().contains(it)),
                "{spelled:?}"
            );
            assert_eq!([here.expand(&spelled), there.expand(&spelled)], [path, moved].map(PathBuf::from));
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
            let found = places("/ci/app").counterpart(path.as_ref(), "/home/someone/src".as_ref());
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
