//! Starts a pytest script whose `#!` line makes Python ignore its variables, as the script from pipx does.
//!
//! The plugin is found through `PYTHONPATH`, and needs `PYTHONHASHSEED`. Python reads neither under `-E` or `-I`, and
//! no later flag undoes those. So tripline starts the script's interpreter itself, with the line's other flags.

use std::ffi::OsString;
use std::path::Path;

use crate::kinds::source_file::sample_of;

/// The words to use in place of `script`, or `None` if it can start as it is.
pub fn start_that_reads_variables(script: &Path) -> Option<Vec<OsString>> {
    let text = sample_of(script);
    // A program such as `poetry` only starts pytest in another process, and may keep its flags.
    if !text.contains("pytest") {
        return None;
    }
    let mut words = words_that_read_variables(text.lines().next()?)?;
    words.push(script.into());
    Some(words)
}

/// The words of a `#!` line, without `-E` and `-I`. Returns `None` if it gives Python neither.
fn words_that_read_variables(line: &str) -> Option<Vec<OsString>> {
    let mut words = line.strip_prefix("#!")?.split_ascii_whitespace();
    let mut kept = Vec::new();
    // The interpreter may follow `env`, whose `-S` only splits the line.
    loop {
        let word = words.next()?;
        if word != "-S" {
            kept.push(word.to_owned());
        }
        if is_python(word) {
            break;
        }
    }
    let mut is_changed = false;
    for word in words {
        let flags = without_isolation(word);
        is_changed |= flags != word;
        if flags != "-" {
            kept.push(flags);
        }
    }
    if is_changed { Some(kept.into_iter().map(OsString::from).collect()) } else { None }
}

fn is_python(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word).to_ascii_lowercase();
    !name.contains('=') && (name.contains("python") || name.starts_with("pypy"))
}

/// A cluster of flags such as `-sE`, without `E`. An `I` becomes `s`, which still keeps the user's packages out.
fn without_isolation(word: &str) -> String {
    if !word.starts_with('-') || word.starts_with("--") {
        return word.to_owned();
    }
    // What follows one of these letters is its value, as in `-Wignore::ImportWarning`.
    let (flags, with_value) = word.split_at(word.find(['W', 'X', 'c', 'm']).unwrap_or(word.len()));
    flags.replace('E', "").replace('I', "s") + with_value
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_flags_that_hide_variables_go() {
        for (line, expected) in [
            ("#!/v/bin/python -E", Some("/v/bin/python")),
            ("#! /usr/bin/python3.12 -sEB", Some("/usr/bin/python3.12 -sB")),
            ("#!/v/bin/pypy3 -I", Some("/v/bin/pypy3 -s")),
            ("#!/v/bin/python -EWignore::ImportWarning", Some("/v/bin/python -Wignore::ImportWarning")),
            ("#!/usr/bin/env -S A=1 python3 -u -E -S", Some("/usr/bin/env A=1 python3 -u -S")),
            ("#!/v/bin/python -Wignore::ImportWarning", None),
            ("#!/v/bin/python", None),
            ("#!/bin/bash -E", None),
            ("import pytest", None),
        ] {
            let words = super::words_that_read_variables(line).map(|words| words.join(" ".as_ref()));
            assert_eq!(words, expected.map(Into::into), "{line}");
        }
    }
}
