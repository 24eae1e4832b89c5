//! Keeps the cache of `--cached` up to date after a run. A failure here only makes tests run again, so the functions
//! return a note for the report, and no error.

use std::ffi::OsStr;
use std::path::Path;

use crate::base::git;
use crate::base::host::{self, Host};
use crate::config::Registry;
use crate::kinds::parse_file_test_id;
use crate::report::{Report, TestResult};
use crate::select::cache::Cache;

const EXEC_PATH: &str = "GIT_EXEC_PATH";

/// Saves the cache after a run that used it.
pub fn save(mut cache: Cache, report: &Report) -> Option<String> {
    if !report.findings.is_empty() {
        cache.distrust_new_passes();
    }
    let error = cache.save().err()?;
    Some(format!("nothing was recorded for --cached: {}", error.message()))
}

/// After a run without the cache, removes the recorded passes of the tests that have now failed.
pub fn forget_failures(host: &Host, registry: &Registry, tests: &[TestResult]) -> Option<String> {
    let failed: Vec<&TestResult> =
        tests.iter().filter(|test| test.status.is_failure() || test.is_flaky()).collect();
    if failed.is_empty() || !Cache::may_have_records(host) {
        return None;
    }
    let mut cache = Cache::open(host, registry).ok()?;
    for test in failed {
        // A file and its cases have records of their own.
        for case in &test.cases {
            if case.status.is_failure() {
                cache.forget(&test.family, &case.id);
            }
        }
        cache.forget(&test.family, &test.id);
        cache.forget(&test.family, parse_file_test_id(&test.id).container());
    }
    let error = cache.save().err()?;
    Some(format!("--cached may still leave out what failed here: {}", error.message()))
}

/// The host without what git adds to the environment of a hook: `GIT_EXEC_PATH`, and that folder on the PATH. With
/// those, no record of a run by hand would hold.
pub fn as_outside_git(host: &Host) -> Host {
    let mut outside = host.clone();
    let Some(exec_path) = host.var(EXEC_PATH) else { return outside };
    let Some(search_path) = host.var("PATH") else { return outside };
    let mut folders: Vec<_> = std::env::split_paths(search_path).collect();
    let Some(index) = folders.iter().position(|folder| folder == Path::new(exec_path)) else {
        return outside;
    };
    folders.remove(index);
    let Ok(shorter_path) = std::env::join_paths(folders) else { return outside };
    if host::which("git".as_ref(), Some(&shorter_path), &host.cwd).is_none() {
        return outside;
    }
    outside.env.insert("PATH".into(), shorter_path);
    if is_default_exec_path(host, exec_path) {
        outside.env.remove(OsStr::new(EXEC_PATH));
    }
    outside
}

/// Any other value is the user's own setting.
fn is_default_exec_path(host: &Host, exec_path: &OsStr) -> bool {
    let default = git::command(&host.cwd, ["--exec-path"]).env_remove(EXEC_PATH).stdin_null().run();
    default.is_ok_and(|output| output.stdout.trim_ascii_end() == exec_path.as_encoded_bytes())
}
