//! What git says is being pushed, and what each commit is to be compared with.

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::git;
use crate::base::host::Host;

#[derive(Debug)]
pub struct Push {
    /// Its name, or its address if it has none.
    remote: Option<String>,
    updates: Vec<Update>,
}

#[derive(Debug)]
struct Update {
    name: String,
    local: String,
    /// What the remote's ref holds now, unless it is new.
    remote: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Pushed {
    pub name: String,
    pub commit: String,
    pub base: Base,
}

/// The part of a commit's history that the remote has.
#[derive(Debug, PartialEq, Eq)]
pub enum Base {
    None,
    Commit(String),
    Itself,
}

impl Push {
    /// Reads lines of `LOCAL-REF LOCAL-ID REMOTE-REF REMOTE-ID`. Deletions are left out.
    pub fn parse(remote: Option<String>, lines: &str) -> Result<Self> {
        let is_id = |word: &str| word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let unless_zero = |id: &str| id.bytes().any(|byte| byte != b'0').then(|| id.to_owned());
        let mut updates = Vec::new();
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            // From the right, since the local ref is as the user typed it, spaces and all.
            match line.rsplitn(4, ' ').collect::<Vec<_>>()[..] {
                [remote, name, local, _] if is_id(remote) && is_id(local) => {
                    let (name, remote) = (short(name), unless_zero(remote));
                    updates.extend(unless_zero(local).map(|local| Update { name, local, remote }));
                }
                _ => {
                    return Err(Error::usage(format!("git gives a pre-push hook no such line: {line:?}"))
                        .help("pass the hook's standard input on unchanged"));
                }
            }
        }
        Ok(Self { remote, updates })
    }

    /// pre-commit reads git's lines itself, and passes one ref on in variables.
    pub fn from_pre_commit(host: &Host) -> Option<Self> {
        let var = |name: &str| Some(host.var(&format!("PRE_COMMIT_{name}"))?.to_string_lossy().into_owned());
        let local = var("TO_REF").or_else(|| var("LOCAL_BRANCH"))?;
        let name = short(&var("REMOTE_BRANCH").unwrap_or_else(|| local.clone()));
        Some(Self {
            remote: var("REMOTE_NAME"),
            updates: vec![Update { name, local, remote: var("FROM_REF") }],
        })
    }

    /// A commit that goes to several refs from the same base is there once.
    pub fn commits(&self, repository: &Path) -> Result<Vec<Pushed>> {
        let mut commits: Vec<Pushed> = Vec::new();
        for update in &self.updates {
            let Some(commit) = git::commit(repository, &update.local) else {
                // A tag may name a tree or a blob, but it must name something.
                git::output(repository, &["cat-file", "-t", "--end-of-options", &update.local])?;
                continue;
            };
            // The remote's commit is unknown here if somebody else pushed it.
            let base = match update.remote.as_ref().and_then(|id| git::commit(repository, id)) {
                Some(base) => Base::Commit(base),
                None => self.newest_on_remote(repository, &commit)?,
            };
            if !commits.iter().any(|known| known.commit == commit && known.base == base) {
                commits.push(Pushed { name: update.name.clone(), commit, base });
            }
        }
        Ok(commits)
    }

    fn newest_on_remote(&self, repository: &Path, commit: &str) -> Result<Base> {
        let known = self.remote.as_ref().map_or("--remotes".to_owned(), |name| format!("--remotes={name}"));
        let new = git::line(repository, &["rev-list", "--boundary", commit, "--not", &known, "--"])?;
        Ok(match new.lines().find_map(|line| line.strip_prefix('-')) {
            Some(boundary) => Base::Commit(boundary.to_owned()),
            None if new.is_empty() => Base::Itself,
            None => Base::None,
        })
    }
}

fn short(name: &str) -> String {
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/")).unwrap_or(name).to_owned()
}
