//! Opens and saves the cache. Whatever goes wrong there only makes tests run, and gives a note.

use std::ffi::OsStr;
use std::path::Path;

use super::Args;
use crate::base::git;
use crate::base::host::{self, Host};
use crate::config::Registry;
use crate::kinds::parse_file_test_id;
use crate::report::Report;
use crate::select::cache::Cache;

const EXEC_PATH: &str = "GIT_EXEC_PATH";

pub fn open(host: &Host, registry: &Registry, args: &Args) -> (Option<Cache>, Option<String>) {
    let unused = |why: &str| (None, Some(format!("every test ran in spite of --cached: {why}")));
    if !args.cached && !args.watch {
        (None, None)
    } else if args.repeat.is_some() || args.debug {
        // No error, since the hook adds the flag to the user's own.
        unused("--repeat and --debug ask for that")
    } else {
        Cache::open(host, registry).map_or_else(|error| unused(&error.message()), |cache| (Some(cache), None))
    }
}

pub fn save(mut cache: Cache, report: &Report) -> Option<String> {
    if !report.findings.is_empty() {
        cache.distrust_new_passes();
    }
    cache.save().err().map(|error| format!("nothing was recorded for --cached: {}", error.message()))
}

/// After a run without the cache. One in which all went well does nothing here.
pub fn forget_failures(host: &Host, registry: &Registry, report: &Report) -> Option<String> {
    let failed =
        Vec::from_iter(report.tests.iter().filter(|test| test.status.is_failure() || test.is_flaky()));
    if failed.is_empty() || !Cache::may_have_records(host) {
        return None;
    }
    let mut cache = Cache::open(host, registry).ok()?;
    for test in failed {
        // A file and its cases have records of their own.
        let cases = test.cases.iter().filter(|case| case.status.is_failure()).map(|case| &*case.id);
        let parsed = parse_file_test_id(&test.id);
        let ids = cases.chain([&*test.id, parsed.container()]);
        ids.for_each(|id| cache.forget(&test.family, id));
    }
    cache
        .save()
        .err()
        .map(|error| format!("--cached may still leave out what failed here: {}", error.message()))
}

/// Less what git adds to the environment of a hook, with which no record of a run by hand would hold.
pub fn as_outside_git(host: &Host) -> Host {
    let mut outside = host.clone();
    let (Some(added), Some(search_path)) = (host.var(EXEC_PATH).map(Path::new), host.var("PATH")) else {
        return outside;
    };
    let mut folders = Vec::from_iter(std::env::split_paths(search_path));
    let Some(at) = folders.iter().position(|folder| folder == added) else { return outside };
    folders.remove(at);
    let Ok(rest) = std::env::join_paths(folders) else { return outside };
    if host::which("git".as_ref(), Some(&rest), &host.cwd).is_some() {
        outside.env.insert("PATH".into(), rest);
        let usual = git::command(&host.cwd, ["--exec-path"]).env_remove(EXEC_PATH).stdin_null().run();
        if usual.is_ok_and(|it| it.stdout.trim_ascii_end() == added.as_os_str().as_encoded_bytes()) {
            outside.env.remove(OsStr::new(EXEC_PATH));
        }
    }
    outside
}
