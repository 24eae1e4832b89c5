//! Where a path of the developer's lies in the tree that is tested.

use std::path::{Component, Path, PathBuf};

use regex::{Captures, Regex};

use crate::base::paths::resolve;

/// Folders, with their symlinks resolved, and what stands for each.
#[derive(Clone)]
pub struct Relocation {
    /// Longest first, as one work tree may lie in another.
    moves: Vec<(PathBuf, PathBuf)>,
    /// A work tree that holds a home also holds the user's tools, which are not the project's.
    homes: Vec<PathBuf>,
    path_in_text: Regex,
}

impl Relocation {
    /// Every work tree of the repository is replaced by `tested`.
    pub fn new(work_trees: &[PathBuf], tested: &Path, homes: &[PathBuf]) -> Self {
        // A quoted path, or else a bare one. That ends at a space, unless the space is in a work tree's name.
        let starts = work_trees.iter().map(|tree| format!("{}|", regex::escape(&tree.to_string_lossy())));
        let bare =
            format!(r#"(?:^|[ \t\n!=:(])((?:{}/[^/ \t\n])[^ \t\r\n'":;]*)"#, String::from_iter(starts));
        let pattern = format!(r#"'(/[^'\n]*)'|"(/[^"\n]*)"|{bare}"#);
        let path_in_text = Regex::new(&pattern).expect("the names are escaped");
        let mut relocation = Self { moves: Vec::new(), homes: homes.to_vec(), path_in_text };
        work_trees.iter().map(PathBuf::as_path).chain([tested]).for_each(|tree| relocation.add(tree, tested));
        relocation
    }

    pub fn add(&mut self, from: &Path, to: &Path) {
        self.moves.insert(0, (from.to_owned(), to.to_owned()));
        self.moves.sort_by_key(|(from, _)| std::cmp::Reverse(from.as_os_str().len()));
    }

    /// `None` for a path that stays. A link counts for where it leads, and failing that for where it lies.
    pub fn of(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_absolute() {
            return None;
        }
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
            let is_a_tool = self.homes.iter().any(|home| home.starts_with(from)) && !moved.exists();
            return (from != to && !is_a_tool).then_some(moved);
        }
        None
    }

    /// A path, or several with colons between them. `None` if all stay.
    pub fn of_list(&self, list: &str) -> Option<String> {
        let moved = |entry: &str| match self.of(entry.as_ref()) {
            Some(moved) => format!("{}{}", moved.display(), if entry.ends_with('/') { "/" } else { "" }),
            None => entry.to_owned(),
        };
        Some(list.split(':').map(moved).collect::<Vec<_>>().join(":")).filter(|new| new != list)
    }

    /// A script with the absolute paths in it replaced. `None` if all stay.
    pub fn of_text(&self, text: &str) -> Option<String> {
        let replaced = self.path_in_text.replace_all(text, |found: &Captures| {
            let path = found.iter().skip(1).flatten().next().map_or("", |path| path.as_str());
            self.of_list(path).map_or_else(|| found[0].to_owned(), |moved| found[0].replacen(path, &moved, 1))
        });
        (replaced != text).then(|| replaced.into_owned())
    }

    /// What a symlink is to lead to. `None` if that stays.
    pub fn of_link(&self, link: &Path) -> Option<PathBuf> {
        self.of(&link_target(link)?)
    }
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
