//! `enter --install` and `--uninstall`. Every change is worked out before the first file is written.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use super::block::{MarkedBlock, with_block};
use super::lines::lines_for;
use crate::base::atomic;
use crate::base::bounded::read_start;
use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::text::one_line;
use crate::config::Registry;
use crate::kinds::{self, EntryPoint, ScriptLanguage};

const MOST_BYTES: u64 = 16 << 20;

struct PlannedEdit {
    /// Relative to the registry.
    file: PathBuf,
    /// `None` removes the file.
    text: Option<Vec<u8>>,
    verb: &'static str,
}

/// What was done, and what could not be, in words for the user.
#[derive(Default)]
pub struct EntryChanges {
    pub done: String,
    /// The files whose lines somebody has edited. They stay as they are.
    pub edited: Vec<String>,
}

pub fn install(registry: &Registry, host: &Host) -> Result<EntryChanges> {
    let mut plan = kinds::entry_plan(registry, host)?;
    let mut said = EntryChanges::default();
    let mut changes = Vec::new();
    let mut shown: Vec<String> = Vec::new();
    for (file, point) in &plan.points {
        let path = registry.root.join(file);
        if !resolve(&path).starts_with(&registry.root) {
            plan.uncovered.push(format!("{}, which is a link out of the project", file.display()));
            continue;
        }
        let old = read(&path)?;
        let (verb, without_block) = match old.as_deref().map(|text| (text, MarkedBlock::find(text))) {
            None => ("created", None),
            Some((_, None)) => ("changed", old),
            Some((_, Some(block))) if block.holds_lines_for(point) => continue,
            Some((_, Some(block))) if block.is_edited => {
                said.edited.push(name_of(file));
                continue;
            }
            Some((text, Some(block))) => ("updated", block.remove_from(text)),
        };
        let text = with_block(without_block.as_deref(), point);
        check_still_reads(file, &text, point)?;
        changes.push(PlannedEdit { file: file.clone(), text: Some(text), verb });
        if !shown.contains(&lines_for(point)) {
            shown.push(lines_for(point));
        }
    }
    if plan.points.is_empty() && plan.uncovered.is_empty() {
        return Err(Error::setup("no family has a test to add lines for"));
    }
    for lines in &shown {
        said.done += &format!("these lines were added:\n{}\n", textwrap::indent(lines, "  + "));
    }
    said.done += &apply(&registry.root, &changes)?;
    for what in &plan.uncovered {
        said.done += &format!("not covered: {}\n", one_line(what));
    }
    if !plan.uncovered.is_empty() {
        said.done += "start those with `tripline test` or `tripline enter -- COMMAND`\n";
    }
    Ok(said)
}

/// Looks through the whole project, since the registry may no longer take a file that has the lines.
pub fn uninstall(registry: &Registry, host: &Host) -> Result<EntryChanges> {
    let root = &registry.root;
    let mut files: BTreeSet<PathBuf> = kinds::entry_plan(registry, host)?.points.into_keys().collect();
    files.extend([".cargo/config", ".cargo/config.toml"].map(PathBuf::from));
    let is_of_this_project = |entry: &ignore::DirEntry| {
        entry.depth() == 0 || (entry.file_name() != ".git" && !entry.path().join(".git").exists())
    };
    for entry in
        ignore::WalkBuilder::new(root).hidden(false).filter_entry(is_of_this_project).build().flatten()
    {
        if entry.file_type().is_some_and(|kind| kind.is_file())
            && ScriptLanguage::of_file(entry.path()).is_some()
        {
            files.extend(entry.path().strip_prefix(root).map(Path::to_owned));
        }
    }
    let mut said = EntryChanges::default();
    let mut changes = Vec::new();
    for file in files {
        let path = root.join(&file);
        if !resolve(&path).starts_with(root) || !kinds::sample_of(&path).contains("# tripline: begin") {
            continue;
        }
        let Some(old) = read(&path)? else { continue };
        match MarkedBlock::find(&old) {
            Some(block) if block.is_edited => said.edited.push(name_of(&file)),
            Some(block) => {
                let text = block.remove_from(&old);
                changes.push(PlannedEdit {
                    file,
                    verb: if text.is_some() { "restored" } else { "removed" },
                    text,
                });
            }
            None => {}
        }
    }
    said.done = apply(root, &changes)?;
    Ok(said)
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let text = match std::fs::File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.and_then(|file| read_start(file, MOST_BYTES + 1)),
    };
    let text = text.context(|| format!("cannot read {}", path.display()))?;
    if text.len() as u64 > MOST_BYTES {
        return Err(Error::setup(format!("{} is larger than 16 MiB", path.display())));
    }
    Ok(Some(text))
}

/// A bare `[target]` table, for one, may not follow the added key.
fn check_still_reads(file: &Path, text: &[u8], point: &EntryPoint) -> Result<()> {
    if *point == EntryPoint::CargoConfig {
        toml::from_slice::<toml::Table>(text)
            .context(|| format!("cannot add a runner to {}", file.display()))?;
    }
    Ok(())
}

fn apply(root: &Path, changes: &[PlannedEdit]) -> Result<String> {
    for change in changes {
        atomic::check_writable(&root.join(&change.file))?;
    }
    let mut done = String::new();
    for PlannedEdit { file, text, verb } in changes {
        let path = root.join(file);
        match text {
            Some(text) => {
                let old = path.metadata();
                atomic::write(&path, text)?;
                // Root must not take the file over. Others may not give a file away, and need not.
                let _ = old.and_then(|old| chown(&path, Some(old.uid()), Some(old.gid())));
            }
            None => {
                std::fs::remove_file(&path).context(|| format!("cannot remove {}", path.display()))?;
                if file.starts_with(".cargo") {
                    // This fails if the folder holds anything else.
                    let _ = std::fs::remove_dir(root.join(".cargo"));
                }
            }
        }
        done += &format!("{verb} {}\n", name_of(file));
    }
    Ok(if changes.is_empty() { "nothing to change\n".to_owned() } else { done })
}

fn name_of(file: &Path) -> String {
    one_line(&file.to_string_lossy()).into_owned()
}
