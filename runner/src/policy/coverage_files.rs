//! The files that coverage tools write where a variable tells them to. A grant opens only such names.

use std::ffi::OsStr;
use std::path::Path;

use super::{Access, Grant, Origin, PathRule};
use crate::base::host::Environment;
use crate::base::paths::resolve;

/// What a variable's value names.
#[derive(Clone, Copy)]
enum CoverageValue {
    /// A path with LLVM's placeholders.
    LlvmPattern,
    /// coverage.py's data file, to whose name each process adds its id, and SQLite its endings.
    DataFile,
    /// A folder, for files that match this expression.
    Folder(&'static str),
}

const VARIABLES: &[(&str, CoverageValue)] = &[
    ("LLVM_PROFILE_FILE", CoverageValue::LlvmPattern),
    ("COVERAGE_FILE", CoverageValue::DataFile),
    ("COV_CORE_DATAFILE", CoverageValue::DataFile),
    ("GOCOVERDIR", CoverageValue::Folder(r"(tmp\.)?cov(meta|counters)\.[^/]+")),
    ("NODE_V8_COVERAGE", CoverageValue::Folder(r"coverage-[^/]+\.json")),
    ("GCOV_PREFIX", CoverageValue::Folder(r"([^/]+/)*[^/]+\.gcda")),
];

pub fn grants(env: &Environment) -> impl Iterator<Item = Grant> {
    VARIABLES.iter().filter_map(|(name, meaning)| {
        let rule = rule(Path::new(env.get(OsStr::new(name))?), *meaning)?;
        Some(Grant::on_path(Access::Write, rule, Origin::Coverage((*name).to_owned())))
    })
}

/// A relative path needs no grant of its own: it lies wherever the test works.
fn rule(value: &Path, meaning: CoverageValue) -> Option<PathRule> {
    if !value.is_absolute() {
        return None;
    }
    let (folder, files) = match meaning {
        CoverageValue::Folder(files) => (value, files.to_owned()),
        CoverageValue::DataFile => (
            value.parent()?,
            format!(
                r"{}(\.[^/]*[0-9][^/]*)?(-journal|-wal|-shm)?",
                regex::escape(value.file_name()?.to_str()?)
            ),
        ),
        CoverageValue::LlvmPattern => {
            let folder =
                value.ancestors().skip(1).find(|it| !it.as_os_str().as_encoded_bytes().contains(&b'%'))?;
            (folder, llvm_expression(value.strip_prefix(folder).ok()?.to_str()?))
        }
    };
    Some(PathRule::files(&resolve(folder), &files))
}

fn llvm_expression(pattern: &str) -> String {
    let mut parts = pattern.split('%');
    let mut expression = regex::escape(parts.next().unwrap_or_default());
    for part in parts {
        let mut rest = part.trim_start_matches(|it: char| it.is_ascii_digit()).chars();
        expression += &match rest.next() {
            Some('p') => "[0-9]+".to_owned(),
            Some('m') => "[0-9]+_[0-9]+".to_owned(),
            Some('b') => "[0-9a-f]*".to_owned(),
            Some('h') => regex::escape(&rustix::system::uname().nodename().to_string_lossy()),
            _ => String::new(),
        };
        expression += &regex::escape(rest.as_str());
    }
    // Programs that are not LLVM's fill the placeholders in as they like, which is harmless before this ending.
    match pattern.rsplit_once('/').map_or(pattern, |(_, name)| name).split_once('%') {
        Some((start, _)) if !pattern.contains('/') && pattern.ends_with(".profraw") => {
            format!(r"{}[^/]*\.profraw", regex::escape(start))
        }
        _ => expression,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_opens_only_the_files_of_its_tool() {
        for (name, value, own, others) in [
            (
                "LLVM_PROFILE_FILE",
                "/no/%p-%m.profraw",
                "/no/12-34.profraw",
                ["/no/.zshrc", "/no/1.profraw/x"],
            ),
            ("LLVM_PROFILE_FILE", "/no/%p", "/no/12", ["/no/1-intro.md", "/no/12/x"]),
            ("LLVM_PROFILE_FILE", "/no/%p/é%4m%c.raw", "/no/7/é1_2.raw", ["/no/.git/é1_2.raw", "/no/7/x"]),
            ("LLVM_PROFILE_FILE", "/no/out", "/no/out", ["/no/output", "/no/out/x"]),
            (
                "COVERAGE_FILE",
                "/no/.coverage",
                "/no/.coverage.host.1.Xa-journal",
                ["/no/.coveragerc", "/no/x"],
            ),
            ("GOCOVERDIR", "/no", "/no/covcounters.ab.1.2", ["/no/go.mod", "/no/a/covmeta.1"]),
            ("NODE_V8_COVERAGE", "/no", "/no/coverage-1-2-0.json", ["/no/package.json", "/no"]),
            ("GCOV_PREFIX", "/", "/no/a/b.gcda", ["/no/a/b.c", "/no/b.gcda/x"]),
        ] {
            let env = Environment::from([(name.into(), value.into())]);
            let grant = grants(&env).next().unwrap();
            let opens = |path: &str| grant.path_rule().unwrap().matches(Path::new(path));
            assert!(opens(own) && !others.into_iter().any(opens), "{name}={value}");
        }
    }
}
