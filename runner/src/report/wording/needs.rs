//! Works out all that a blocked change of a file needs, so that one help line allows the whole job.
//!
//! A program stops at the first call that fails, and that is often only the first step: a lock or a draft that it would
//! rename, or a database beside which it would keep a journal.
//!
//! Names are taken apart only after [`Wording::path`] has hidden the values in them.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::Wording;
use crate::base::bounded::read_start;
use crate::base::glob::escape;
use crate::base::host::XDG_FOLDERS;
use crate::base::paths::{entries_of, lies_in, resolve};
use crate::model::{CommandLine, FileOperation, Zone};
use crate::report::{AllowEntry, FindingCause};

/// The last parts of a name that mark the file as a lock for another, or as its draft.
const DRAFT_ENDINGS: [&str; 7] = ["lock", "tmp", "temp", "new", "part", "partial", "swp"];
/// This keeps a help line readable when a test leaves thousands of files.
const MOST_ENTRIES: usize = 50;
/// A temporary file's name has at least this many.
const RANDOM_LETTERS: usize = 6;
const SQLITE_COMPANIONS: [&str; 3] = ["-journal", "-wal", "-shm"];
const SQLITE_SIGNATURE: &[u8] = b"SQLite format 3\0";

/// A path as the registry would spell it, in two parts.
struct SpelledFile {
    /// This is empty, or ends with a slash.
    folder: String,
    name: String,
    /// Whether the folder is one for files of every sort, as the home is. No help opens such a folder whole.
    is_in_general_folder: bool,
}

impl SpelledFile {
    /// The glob for this file and its like: the others of its folder, or in a general folder those named like it.
    fn wider(&self) -> Option<String> {
        let names = if self.is_in_general_folder { names_like(&self.name)? } else { "*".to_owned() };
        Some(escape(&self.folder) + &names)
    }

    /// The entry for a glob over the names in its folder.
    fn entry(&self, names: &str) -> AllowEntry {
        AllowEntry { wider: self.wider(), ..AllowEntry::new("write", escape(&self.folder) + names) }
    }

    fn own_entry(&self) -> AllowEntry {
        self.entry(&escape(&self.name))
    }
}

impl Wording<'_> {
    /// The entries that allow writing to these files. A whole tree of them gets one entry, for its folder.
    pub(super) fn entries_for_files<'p>(&self, files: impl Iterator<Item = &'p Path>) -> Vec<AllowEntry> {
        let files = Vec::from_iter(files);
        if files.len() > MOST_ENTRIES
            && let Some(folder) =
                files[0].ancestors().find(|folder| files.iter().all(|file| lies_in(file, folder)))
            && !self.is_general_folder(folder)
        {
            return vec![AllowEntry::new("write", escape(&self.path(folder)))];
        }
        files.into_iter().take(MOST_ENTRIES).map(|file| self.spelled_file(file).own_entry()).collect()
    }

    /// The cause of a blocked change, with all that it needs.
    pub(super) fn cause_of_change(
        &self,
        process: &CommandLine,
        operation: FileOperation,
        path: &Path,
        zone: Zone,
        advice: &str,
    ) -> FindingCause {
        let allow = match self.whole_folder_needed(process, operation, path, zone) {
            Some(folder) => vec![AllowEntry::new("write", escape(&self.path(&folder)))],
            None => self.entries_for_change(process, operation, path),
        };
        FindingCause { group: group_of(&allow[..1]), ..FindingCause::new(self.path(path)) }
            .cured_by(advice, allow)
    }

    /// The folder, if the command is known to go on to other files all over it.
    fn whole_folder_needed(
        &self,
        process: &CommandLine,
        operation: FileOperation,
        path: &Path,
        zone: Zone,
    ) -> Option<PathBuf> {
        // Only git's configuration changes alone. Whatever else git does takes objects, references, logs and the index.
        let is_configuration = path.file_stem().is_some_and(|stem| stem == "config");
        if zone == Zone::Repository && process.name == "git" && !is_configuration {
            let is_git_directory =
                |folder: &&Path| folder.join("HEAD").is_file() && folder.join("objects").is_dir();
            return path.ancestors().find(is_git_directory).map(Path::to_owned);
        }
        if operation != FileOperation::Remove {
            return None;
        }
        // `rm -r` removes the folder last, and that fails by itself as long as the files are there.
        let mut named = self.paths_named_by(process).into_iter();
        named.find(|folder| folder != path && lies_in(path, folder) && !self.is_general_folder(folder))
    }

    /// The first entry is for the file that the program is after.
    fn entries_for_change(
        &self,
        process: &CommandLine,
        operation: FileOperation,
        path: &Path,
    ) -> Vec<AllowEntry> {
        let file = self.spelled_file(path);
        let database = SQLITE_COMPANIONS.iter().find_map(|ending| file.name.strip_suffix(ending));
        if let Some(name) = database.or(if is_database(path) { Some(&file.name) } else { None })
            && operation != FileOperation::Create
        {
            let name = escape(name);
            return vec![
                file.entry(&name),
                file.entry(&format!("{name}{{{}}}", SQLITE_COMPANIONS.join(","))),
            ];
        }
        let is_temporary = operation == FileOperation::CreateTemporary;
        let is_new_file = is_temporary || (operation == FileOperation::Write && !path.exists());
        if is_new_file && let Some(names) = names_for_draft(&file.name) {
            return names.iter().map(|names| file.entry(names)).collect();
        }
        if !is_temporary {
            return vec![file.own_entry()];
        }
        // The name is new in each run, and does not say which file this one was to replace.
        if !file.is_in_general_folder {
            return vec![file.entry("*")];
        }
        let mut entries = match file.name.rsplit_once('.') {
            Some((target, _)) if !target.is_empty() && path.with_file_name(target).exists() => {
                vec![file.entry(&escape(target)), file.entry(&(escape(target) + ".*"))]
            }
            _ => vec![AllowEntry { wider: None, ..file.entry(&names_of_same_shape(path, &file.name)) }],
        };
        let named = self.paths_named_by(process);
        let beside = named.iter().filter(|named| named.parent() == path.parent() && named.is_file());
        entries.extend(self.entries_for_files(beside.map(PathBuf::as_path)));
        entries
    }

    /// The existing paths among a command's arguments. A relative one is taken to start in the registry's folder.
    fn paths_named_by(&self, process: &CommandLine) -> Vec<PathBuf> {
        let paths = process.words.iter().skip(1).map(|word| self.registry.root.join(word));
        paths.filter(|path| path.exists()).map(|path| resolve(&path)).collect()
    }

    fn spelled_file(&self, path: &Path) -> SpelledFile {
        let spelled = self.path(path);
        let (folder, name) = spelled.split_at(spelled.rfind('/').map_or(0, |slash| slash + 1));
        // The project's own folder and the home are spelled without the folder that they lie in.
        let is_in_general_folder = folder.is_empty()
            || name.is_empty()
            || path.parent().is_none_or(|folder| self.is_general_folder(folder));
        SpelledFile { folder: folder.to_owned(), name: name.to_owned(), is_in_general_folder }
    }

    /// Whether the folder is or holds the project, a home or one of its XDG folders, or lies near the root, as `/etc`.
    fn is_general_folder(&self, folder: &Path) -> bool {
        let mut general = vec![self.registry.root.clone()];
        for home in &self.host.homes {
            general.extend(XDG_FOLDERS.iter().map(|(_, usual)| home.join(usual)));
            general.push(home.join(".local/state"));
        }
        let is_in_users_folders =
            lies_in(folder, &self.registry.root) || self.host.homes.iter().any(|home| lies_in(folder, home));
        general.iter().any(|inner| inner.starts_with(folder))
            || folder.ends_with(".git")
            || (!is_in_users_folders && folder.components().count() <= 3)
    }
}

/// What the findings that need these entries have in common with like ones.
pub(super) fn group_of(entries: &[AllowEntry]) -> String {
    let mut groups =
        Vec::from_iter(entries.iter().map(|entry| entry.wider.as_deref().unwrap_or(&entry.value)));
    groups.sort_unstable();
    groups.dedup();
    groups.join(", ")
}

/// A glob for the names with the same first word and extension: `out-*.txt` for `out-12.txt`. Returns `None` if the
/// name has nothing between the two.
fn names_like(name: &str) -> Option<String> {
    let (stem, extension) = match name.rsplit_once('.') {
        Some((stem, extension)) if !stem.is_empty() && extension.chars().all(char::is_alphabetic) => {
            (stem, format!(".{extension}"))
        }
        _ => (name, String::new()),
    };
    let rest = stem.trim_start_matches('.').trim_start_matches(char::is_alphabetic);
    let word = &stem[..stem.len() - rest.len()];
    let next = rest.chars().next()?;
    let next = if next.is_ascii_digit() { "[0-9]".to_owned() } else { escape(&next.to_string()) };
    Some(format!("{}{next}*{extension}", escape(word)))
}

/// The globs for the file that this one is a lock for or a draft of, and for itself. Returns `None` for any other name.
fn names_for_draft(name: &str) -> Option<[String; 2]> {
    let is_number = |sign: char| sign.is_ascii_digit() || "-_".contains(sign);
    let is_ending = |part: &str| {
        part.starts_with("tmp")
            || DRAFT_ENDINGS.contains(&part.trim_matches(is_number))
            || part.chars().all(is_number)
    };
    let mut target = name.trim_end_matches('~');
    while let Some((start, last)) = target.rsplit_once('.')
        && !start.trim_matches('.').is_empty()
        && is_ending(last)
    {
        target = start;
    }
    if target == name || target.is_empty() {
        return None;
    }
    // Any other ending may hold a process id or random letters, and so differ in the next run.
    let is_fixed =
        name[target.len()..].split(['.', '~']).all(|part| part.is_empty() || DRAFT_ENDINGS.contains(&part));
    Some([escape(target), if is_fixed { escape(name) } else { escape(target) + ".*" }])
}

/// The glob for a made-up name such as `sedAb12Cd`, of which the length and the first letters stay from run to run. It
/// is the name itself if the glob would open another file beside `path`.
fn names_of_same_shape(path: &Path, name: &str) -> String {
    let length = name.chars().count();
    let fixed = length.saturating_sub(RANDOM_LETTERS).min(if name.starts_with('.') { 4 } else { 3 });
    let start = String::from_iter(name.chars().take(fixed));
    for other in entries_of(path.parent().unwrap_or(path)) {
        let other = other.file_name().unwrap_or_default().to_string_lossy();
        if other.starts_with(&start) && other.chars().count() == length {
            return escape(name);
        }
    }
    escape(&start) + &"?".repeat(length - fixed)
}

/// Whether the file is a SQLite database, or is new and named like one.
fn is_database(path: &Path) -> bool {
    if !path.is_file() {
        let extension = path.extension().unwrap_or_default();
        return ["db", "sqlite", "sqlite3"].iter().any(|known| extension == *known);
    }
    let start = File::open(path).and_then(|file| read_start(file, SQLITE_SIGNATURE.len() as u64));
    start.is_ok_and(|start| start == SQLITE_SIGNATURE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::host::Host;
    use crate::config::Registry;

    #[test]
    fn the_glob_for_a_made_up_name_opens_no_other_file() {
        let folder = tempfile::tempdir().unwrap();
        for name in [".config", "Public"] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
        }
        for (name, glob) in [(".configK3fa9Q", ".con?????????"), ("K3fa9Q", "K3fa9Q")] {
            assert_eq!(names_of_same_shape(&folder.path().join(name), name), glob);
        }
    }

    #[test]
    fn a_change_needs_its_companions_and_never_a_general_folder() {
        use FileOperation::{Create, CreateTemporary, Write};
        let host = Host { homes: vec!["/no/home".into()], ..Host::default() };
        let registry = Registry { root: "/no/home/src/app".into(), ..Registry::default() };
        let wording = Wording::new(&host, &registry);
        for (operation, path, group, values) in [
            (Write, ".zshrc", "~/.zshrc", &["~/.zshrc"][..]),
            (Create, ".config/app", "~/.config/app", &["~/.config/app"]),
            (Write, "src/note", "~/src/note", &["~/src/note"]),
            (Write, "out-12.txt", "~/out-*.txt", &["~/out-12.txt"]),
            (Write, "src/app/test7", "test[0-9]*", &["test7"]),
            (Write, ".app/a[1]", "~/.app/*", &["~/.app/a[[]1[]]"]),
            (CreateTemporary, ".gitconfig.lock", "~/.gitconfig", &["~/.gitconfig", "~/.gitconfig.lock"]),
            (Write, ".app/a.json.77.tmp", "~/.app/*", &["~/.app/a.json", "~/.app/a.json.*"]),
            (CreateTemporary, ".app/xK3fa9", "~/.app/*", &["~/.app/*"]),
            (CreateTemporary, "sedK3fa9Q", "~/sed??????", &["~/sed??????"]),
            (Write, "a.db", "~/a.db", &["~/a.db", "~/a.db{-journal,-wal,-shm}"]),
            (Write, ".app/a-wal", "~/.app/*", &["~/.app/a", "~/.app/a{-journal,-wal,-shm}"]),
        ] {
            let path = Path::new("/no/home").join(path);
            let cause = wording.cause_of_change(&CommandLine::default(), operation, &path, Zone::Home, "");
            assert_eq!(Vec::from_iter(cause.allow.iter().map(|entry| &entry.value)), values);
            assert_eq!(cause.group, group);
        }
    }
}
