//! Learns how Cargo would call rustdoc, so that doctests can run without Cargo, which would lock and write its home.
//!
//! `cargo test --doc` runs once with `RUSTDOC` set to a small script, which only writes its arguments down.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, Package, Target};
use rayon::prelude::*;

use super::plan::{BuildPlan, NeededTargets};
use super::rustdoc::may_hold_doctests;
use super::suite::SuiteIdentity;
use super::toolchain::{CargoCommand, Toolchain};
use crate::base::error::{Context, Result};
use crate::base::walk::files_matching;
use crate::sys::run_lock::{self, LockedFolder};

/// Stands in for rustdoc, and writes down its directory and arguments.
const RECORDER: &str = "#!/bin/sh\nprintf '%s\\0' \"$PWD\" \"$@\" > \"${0%/*}/$CARGO_PKG_NAME.call\"\n";

pub struct RustdocCall<'m> {
    pub package: &'m Package,
    pub library: &'m Target,
    pub cwd: PathBuf,
    pub args: Vec<OsString>,
}

/// The call for each needed library that may have doctests. `test_docs` runs `cargo test --doc`.
pub fn record_calls<'m>(
    cargo_command: &CargoCommand,
    plan: &BuildPlan,
    metadata: &Metadata,
    needed: &NeededTargets<'m>,
    test_docs: impl FnOnce(&CargoCommand) -> Result<()>,
) -> Result<Vec<RustdocCall<'m>>> {
    let mut libraries = needed.libraries.clone();
    libraries.retain(|(package, library)| {
        plan.asks_by_name(&SuiteIdentity::of_doctests(metadata, package, library))
            || may_have_doctests(library.src_path.as_ref())
    });
    if libraries.is_empty() {
        return Ok(Vec::new());
    }
    let parent = &metadata.target_directory;
    let folder = recorder_in(parent.as_ref()).context(|| format!("cannot write in {parent}"))?;
    let mut recording = cargo_command.clone();
    recording.env.insert("RUSTDOC".into(), folder.path.join("rustdoc").into());
    test_docs(&recording)?;

    // Cargo makes no call where it cannot run doctests, as older versions cannot for another platform.
    let calls =
        libraries.into_iter().filter_map(|(package, library)| read_call(&folder.path, package, library));
    Ok(calls.collect())
}

/// Reads what [`RECORDER`] wrote in `folder` for a package.
fn read_call<'m>(folder: &Path, package: &'m Package, library: &'m Target) -> Option<RustdocCall<'m>> {
    let record = std::fs::read(folder.join(format!("{}.call", package.name))).ok()?;
    let mut words = record.strip_suffix(b"\0")?.split(|byte| *byte == 0).map(OsStr::from_bytes);
    let cwd = words.next()?.into();
    Some(RustdocCall { package, library, cwd, args: words.map(Into::into).collect() })
}

pub fn rustdoc_program(toolchain: &Toolchain) -> PathBuf {
    let configured = toolchain.config.tool("rustdoc");
    configured.or_else(|| toolchain.program("rustdoc")).unwrap_or_else(|| "rustdoc".into())
}

/// Writes [`RECORDER`] into a new folder in the target directory. The temporary directory may forbid running
/// programs.
fn recorder_in(parent: &Path) -> std::io::Result<LockedFolder> {
    // Cargo marks the directory as a cache only if it creates it, so a first build must not find it there.
    let parent = parent.ancestors().find(|folder| folder.is_dir()).unwrap_or(parent);
    run_lock::sweep(parent);
    let folder = LockedFolder::create_in(parent)?;
    let recorder = folder.path.join("rustdoc");
    std::fs::write(&recorder, RECORDER)?;
    std::fs::set_permissions(recorder, std::fs::Permissions::from_mode(0o700))?;
    Ok(folder)
}

/// Whether any source beside or below the library's root file may hold a doctest. What cannot be read may.
fn may_have_doctests(library: &Path) -> bool {
    let folder = library.parent().unwrap_or(library);
    let Ok(sources) = files_matching(folder, "**/*.rs") else { return true };
    let is_candidate =
        |path: PathBuf| std::fs::read_to_string(path).map_or(true, |text| may_hold_doctests(&text));
    sources.is_empty() || sources.into_par_iter().map(|source| folder.join(source)).any(is_candidate)
}
