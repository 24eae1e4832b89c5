//! What git says is being pushed, and what each commit is to be compared with.

use std::fmt;
use std::io::{self, IsTerminal};
use std::path::Path;

use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::sys::signals;

#[derive(Debug)]
pub struct Push {
    /// The remote's name, or its address if it has none.
    remote: Option<String>,
    updates: Vec<RefUpdate>,
    /// Whether the list was empty. A list of only deletions is not.
    pub names_no_ref: bool,
    /// Whether a command that runs after tripline will find the list gone from standard input.
    pub has_used_up_input: bool,
}

/// One ref of the remote that the push sets.
#[derive(Debug)]
struct RefUpdate {
    name: String,
    /// What the ref is to hold.
    new: String,
    /// What the ref holds now, unless the push creates it.
    old: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct PushedCommit {
    /// The short name of the remote's ref.
    pub name: String,
    pub commit: String,
    pub base: RemoteBase,
}

/// The part of a commit's history that the remote has.
#[derive(Debug, PartialEq, Eq)]
pub enum RemoteBase {
    /// The remote has none of it, so every test runs.
    Nothing,
    /// The remote has this commit, with which the pushed one is compared.
    Commit(String),
    /// The remote has the pushed commit itself.
    WholeCommit,
}

impl fmt::Display for PushedCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:.10})", self.name, self.commit)
    }
}

impl Push {
    /// Reads the list that git gives a hook, and leaves it there for the next command if it can.
    pub fn from_standard_input(remote: Option<String>) -> Result<Self> {
        let lines = read_standard_input()?;
        let has_used_up_input = put_back(&lines).is_err();
        Ok(Self { has_used_up_input, ..Self::parse(remote, &String::from_utf8_lossy(&lines))? })
    }

    /// Reads lines of `LOCAL-REF LOCAL-ID REMOTE-REF REMOTE-ID`. Deletions are left out.
    fn parse(remote: Option<String>, lines: &str) -> Result<Self> {
        let mut updates = Vec::new();
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            // The line is split from the right, since the local ref is as the user typed it, spaces and all.
            let words: Vec<&str> = line.rsplitn(4, ' ').collect();
            match words[..] {
                [old, name, new, _] if is_object_id(old) && is_object_id(new) => {
                    if let Some(new) = unless_zero(new) {
                        updates.push(RefUpdate { name: short_name(name), new, old: unless_zero(old) });
                    }
                }
                _ => {
                    return Err(Error::usage(format!("git gives a pre-push hook no such line: {line:?}"))
                        .help("pass the hook's standard input on unchanged"));
                }
            }
        }
        Ok(Self { remote, updates, names_no_ref: lines.trim().is_empty(), has_used_up_input: false })
    }

    /// The tool pre-commit reads git's lines itself, and passes one ref on in variables.
    pub fn from_pre_commit(host: &Host) -> Option<Self> {
        let variable = |name: &str| host.var(name).map(|value| value.to_string_lossy().into_owned());
        let new = variable("PRE_COMMIT_TO_REF").or_else(|| variable("PRE_COMMIT_LOCAL_BRANCH"))?;
        let name = short_name(variable("PRE_COMMIT_REMOTE_BRANCH").as_deref().unwrap_or(&new));
        let update = RefUpdate { name, new, old: variable("PRE_COMMIT_FROM_REF") };
        Some(Self {
            remote: variable("PRE_COMMIT_REMOTE_NAME"),
            updates: vec![update],
            names_no_ref: false,
            has_used_up_input: false,
        })
    }

    /// The commits to decide on. One that goes to several refs from the same base is there once.
    pub fn commits(&self, repository: &Path) -> Result<Vec<PushedCommit>> {
        let mut commits: Vec<PushedCommit> = Vec::new();
        for update in &self.updates {
            let Some(commit) = git::commit(repository, &update.new) else {
                // A tag may name a tree or a blob, but it must name something.
                git::output(repository, &["cat-file", "-t", "--end-of-options", &update.new])?;
                continue;
            };
            // The remote's commit is unknown here if somebody else pushed it.
            let base = match update.old.as_ref().and_then(|id| git::commit(repository, id)) {
                Some(base) => RemoteBase::Commit(base),
                None => self.newest_on_remote(repository, &commit)?,
            };
            if !commits.iter().any(|known| known.commit == commit && known.base == base) {
                commits.push(PushedCommit { name: update.name.clone(), commit, base });
            }
        }
        Ok(commits)
    }

    /// The commit that is checked out, unless the remote has it.
    pub fn head_if_new(&self, repository: &Path) -> Result<Option<PushedCommit>> {
        let Some(commit) = git::commit(repository, "HEAD") else { return Ok(None) };
        Ok(match self.newest_on_remote(repository, &commit)? {
            RemoteBase::WholeCommit => None,
            base => Some(PushedCommit { name: "HEAD".to_owned(), commit, base }),
        })
    }

    /// Finds the base by the remote-tracking branches.
    fn newest_on_remote(&self, repository: &Path, commit: &str) -> Result<RemoteBase> {
        let on_remote = match &self.remote {
            Some(name) => format!("--remotes={name}"),
            None => "--remotes".to_owned(),
        };
        // Git lists the new commits, and after a `-` the known ones that they start from.
        let listed = git::line(repository, &["rev-list", "--boundary", commit, "--not", &on_remote, "--"])?;
        Ok(match listed.lines().find_map(|line| line.strip_prefix('-')) {
            Some(boundary) => RemoteBase::Commit(boundary.to_owned()),
            None if listed.is_empty() => RemoteBase::WholeCommit,
            None => RemoteBase::Nothing,
        })
    }
}

fn read_standard_input() -> Result<Vec<u8>> {
    if std::io::stdin().is_terminal() {
        return Err(Error::usage("`hook run` reads the pushed refs from standard input")
            .help("give lefthook `use_stdin: true`; by hand, run `tripline test --changed`"));
    }
    // A thread does the reading, since no signal ends a read.
    let reader = std::thread::spawn(|| {
        let mut bytes = Vec::new();
        std::io::copy(&mut std::io::stdin(), &mut bytes).map(|_| bytes)
    });
    signals::wait_until(|| reader.is_finished())?;
    reader.join().expect("reading does not panic").context(|| "cannot read the pushed refs")
}

/// Writes the lines back into the pipe that they came from. Only Linux lets a reader open the other end.
#[cfg(target_os = "linux")]
fn put_back(lines: &[u8]) -> io::Result<()> {
    use std::io::Write;
    use std::os::unix::fs::OpenOptionsExt;

    // This fails if the input is no pipe.
    if rustix::pipe::fcntl_getpipe_size(io::stdin())? < lines.len() {
        rustix::pipe::fcntl_setpipe_size(io::stdin(), lines.len())?;
    }
    std::fs::File::options()
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open("/proc/self/fd/0")?
        .write_all(lines)
}

#[cfg(not(target_os = "linux"))]
fn put_back(_: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn is_object_id(word: &str) -> bool {
    word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Git writes an id of zeros for a ref that does not exist.
fn unless_zero(id: &str) -> Option<String> {
    if id.bytes().all(|byte| byte == b'0') { None } else { Some(id.to_owned()) }
}

fn short_name(name: &str) -> String {
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/")).unwrap_or(name).to_owned()
}
