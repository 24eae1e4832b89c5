//! Maps a path of the developer's to its place in the tree that is tested.
//!
//! Each `of` method returns `None` if nothing moves, so it also answers whether something leads into a work tree.

use std::cmp::Reverse;
use std::path::{Component, Path, PathBuf};

use regex::{Captures, Regex};

use crate::base::paths::resolve;

#[derive(Clone)]
pub struct Relocation {
    /// Folders, with their symlinks resolved, and what stands for each. The longest comes first, as one work tree
    /// may lie in another.
    moves: Vec<(PathBuf, PathBuf)>,
    /// A work tree that holds one of these homes also holds the user's tools, which are not the project's.
    homes: Vec<PathBuf>,
    path_in_text: Regex,
}

impl Relocation {
    /// Every work tree of the repository is replaced by `tested`.
    pub fn new(work_trees: &[PathBuf], tested: &Path, homes: &[PathBuf]) -> Self {
        let mut relocation =
            Self { moves: Vec::new(), homes: homes.to_vec(), path_in_text: path_pattern(work_trees) };
        for tree in work_trees {
            relocation.add(tree, tested);
        }
        // The tested tree may lie in a work tree, and stays where it is.
        relocation.add(tested, tested);
        relocation
    }

    /// This move outranks an earlier one from the same folder.
    pub fn add(&mut self, from: &Path, to: &Path) {
        self.moves.insert(0, (from.to_owned(), to.to_owned()));
        self.moves.sort_by_key(|(from, _)| Reverse(from.as_os_str().len()));
    }

    /// The new place of a path. A link counts for where it leads, and failing that for where it lies.
    pub fn of(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_absolute() {
            return None;
        }
        // Each round resolves the symlinks in a shorter start of the path.
        for start in path.ancestors() {
            let rest = path.strip_prefix(start).ok()?;
            if rest.components().any(|part| part == Component::ParentDir) {
                break;
            }
            let real: PathBuf = resolve(start).join(rest).components().collect();
            let Some((from, to)) = self.moves.iter().find(|(from, _)| real.starts_with(from)) else {
                continue;
            };
            let moved: PathBuf = to.join(real.strip_prefix(from).ok()?).components().collect();
            let is_tool_in_home = self.homes.iter().any(|home| home.starts_with(from)) && !moved.exists();
            return if from == to || is_tool_in_home { None } else { Some(moved) };
        }
        None
    }

    /// The new form of a path, or of several with colons between them.
    pub fn of_list(&self, list: &str) -> Option<String> {
        let mut entries = Vec::new();
        for entry in list.split(':') {
            entries.push(match self.of(Path::new(entry)) {
                Some(moved) if entry.ends_with('/') => format!("{}/", moved.display()),
                Some(moved) => moved.display().to_string(),
                None => entry.to_owned(),
            });
        }
        let new_list = entries.join(":");
        if new_list == list { None } else { Some(new_list) }
    }

    /// A script with the absolute paths in it replaced.
    pub fn of_text(&self, text: &str) -> Option<String> {
        let new_text = self.path_in_text.replace_all(text, |found: &Captures| self.of_match(found));
        if new_text == text { None } else { Some(new_text.into_owned()) }
    }

    /// A match holds the path in one of its groups, and around that the quotes or the character before it.
    fn of_match(&self, found: &Captures) -> String {
        let whole = &found[0];
        let path = found.iter().skip(1).flatten().next().map_or("", |group| group.as_str());
        match self.of_list(path) {
            Some(moved) => whole.replacen(path, &moved, 1),
            None => whole.to_owned(),
        }
    }

    /// The new target of a symlink.
    pub fn of_link(&self, link: &Path) -> Option<PathBuf> {
        self.of(&link_target(link)?)
    }
}

/// Matches a quoted path, or else a bare one. A bare path ends at a space, unless that is in a work tree's name.
fn path_pattern(work_trees: &[PathBuf]) -> Regex {
    let mut known_starts = String::new();
    for tree in work_trees {
        known_starts.push_str(&regex::escape(&tree.to_string_lossy()));
        known_starts.push('|');
    }
    let bare = format!(r#"(?:^|[ \t\n!=:(])((?:{known_starts}/[^/ \t\n])[^ \t\r\n'":;]*)"#);
    Regex::new(&format!(r#"'(/[^'\n]*)'|"(/[^"\n]*)"|{bare}"#)).expect("the names are escaped")
}

/// One step along a symlink, as an absolute path.
pub fn link_target(link: &Path) -> Option<PathBuf> {
    let target = link.read_link().ok()?;
    let mut path = resolve(link.parent()?);
    for part in target.components() {
        if part == Component::ParentDir {
            path = resolve(&path);
            path.pop();
        } else {
            path.push(part);
        }
    }
    Some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_a_work_tree_however_it_is_spelled() {
        let scratch = tempfile::tempdir().unwrap();
        let top = resolve(scratch.path());
        std::fs::create_dir_all(top.join("my app/src")).unwrap();
        std::os::unix::fs::symlink("my app", top.join("link")).unwrap();
        let relocation = Relocation::new(&[top.join("my app")], Path::new("/new"), &[]);
        for (text, expected) in [
            ("M = {'a': 'TOP/my app/src/a', 'b': '/lib/b'}", Some("M = {'a': '/new/src/a', 'b': '/lib/b'}")),
            ("#!TOP/my app/bin/python -u", Some("#!/new/bin/python -u")),
            ("#!TOP/link/bin/python", Some("#!/new/bin/python")),
            (r#"P="/usr/lib:TOP/link/:TOP/my app""#, Some(r#"P="/usr/lib:/new/:/new""#)),
            ("'TOP/my app2/src' TOP/my app2", None),
            ("'TOP/my app/../other'", None),
            ("src/a 'srcTOP/link'", None),
        ] {
            let text = text.replace("TOP", top.to_str().unwrap());
            assert_eq!(relocation.of_text(&text).as_deref(), expected, "{text}");
        }
    }
}
