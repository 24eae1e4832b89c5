//! Works out the command that runs a script.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::host::is_executable;
use crate::kinds::invocation::as_operand;
use crate::kinds::source_file::start_of;
use crate::model::{Invocation, ProgramFault};

/// Enough of a file for its `#!` line.
const HEAD_BYTES: usize = 512;

/// The interpreter for each extension, for scripts without a `#!` line.
const INTERPRETERS: &[(&str, &str)] = &[
    ("sh", "bash"),
    ("bash", "bash"),
    ("zsh", "zsh"),
    ("fish", "fish"),
    ("bats", "bats"),
    ("py", "python3"),
    ("js", "node"),
    ("mjs", "node"),
    ("cjs", "node"),
    ("rb", "ruby"),
    ("pl", "perl"),
    ("t", "perl"),
    ("php", "php"),
    ("lua", "lua"),
];

/// The words that run the file at `path`, given its first bytes: by its `#!` line, else by its extension.
///
/// The interpreter is started directly, so neither a run bit, a byte order mark nor a CRLF line end matters.
fn command_for(head: &[u8], path: &OsStr, executable: bool) -> Option<Vec<OsString>> {
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
    let mut words = match shebang(head).or_else(|| by_extension(path)) {
        Some(words) => words,
        None if !executable => return None,
        // A NUL byte marks a binary, which runs by itself.
        None if head.contains(&0) => return Some(vec![Path::new(".").join(path).into()]),
        // A shell runs an executable text file with `/bin/sh` too.
        None => vec!["/bin/sh".into()],
    };
    words.push(as_operand(path));
    Some(words)
}

/// A family's `command` with the file in place of each `{}`, or else after it.
pub fn command_around(command: &[String], path: &OsStr) -> Vec<OsString> {
    let path = as_operand(path);
    let fill = |word: &String| word.split("{}").map(OsStr::new).collect::<Vec<_>>().join(&path);
    let mut words: Vec<OsString> = command.iter().map(fill).collect();
    if !command.iter().any(|word| word.contains("{}")) {
        words.push(path);
    }
    words
}

/// The words of a `#!` line.
pub fn shebang(head: &[u8]) -> Option<Vec<OsString>> {
    let line = head.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?.trim_ascii();
    let (program, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    let rest = rest.trim_ascii_start();
    let mut words = vec![program];
    if program.ends_with(b"/env") && rest.starts_with(b"-S") {
        words.push(rest);
    } else {
        words.extend(rest.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
    }
    // A plain `env` is dropped, since it would only look the program up on PATH, at the price of one more exec.
    if matches!(words[..], [b"/usr/bin/env", name, ..] if !name.starts_with(b"-") && !name.contains(&b'=')) {
        words.remove(0);
    }
    if program.is_empty() {
        return None;
    }
    Some(words.into_iter().map(|word| OsStr::from_bytes(word).to_owned()).collect())
}

fn by_extension(path: &OsStr) -> Option<Vec<OsString>> {
    let extension = Path::new(path).extension()?;
    INTERPRETERS.iter().find(|(known, _)| extension == *known).map(|(_, program)| vec![program.into()])
}

/// The program that would run a file, given by a bare name or a path.
pub fn interpreter_of(file: &Path) -> Option<PathBuf> {
    let words = command_for(&start_of(file, HEAD_BYTES), file.as_os_str(), is_executable(file))?;
    words.into_iter().next().map(PathBuf::from)
}

/// The words before an invocation's arguments: its program, or a script's interpreter and the script.
pub fn first_words(invocation: &Invocation) -> Result<Vec<OsString>, ProgramFault> {
    if !invocation.by_shebang {
        return Ok(vec![invocation.program.clone()]);
    }
    let script = &invocation.program;
    let path = Path::new(&invocation.cwd).join(script);
    let mut buffer = [0; HEAD_BYTES];
    let length = std::fs::File::open(&path)
        .and_then(|mut file| file.read(&mut buffer))
        .map_err(|cause| ProgramFault::UnreadableScript(cause.to_string()))?;
    let head = &buffer[..length];
    // Asking whether the file is executable costs a system call, which most scripts do not need.
    command_for(head, script, false)
        .or_else(|| command_for(head, script, is_executable(&path)))
        .ok_or(ProgramFault::NoInterpreter)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(words: Vec<OsString>) -> String {
        words.join(OsStr::new("|")).into_string().unwrap()
    }

    #[test]
    fn scripts_run_by_their_first_line_or_their_extension() {
        for (head, path, executable, expected) in [
            ("#!/bin/sh\necho", "t/a.py", false, Some("/bin/sh|t/a.py")),
            ("\u{feff}#! /bin/bash -eu\r\n", "a", true, Some("/bin/bash|-eu|a")),
            ("#!/usr/bin/env bash\n", "-a.sh", true, Some("bash|./-a.sh")),
            ("#!/usr/bin/env -S a 'b c'\n", "a", true, Some("/usr/bin/env|-S a 'b c'|a")),
            ("#!/usr/bin/env A=1 sh\n", "a", true, Some("/usr/bin/env|A=1|sh|a")),
            ("#!\n", "a.py", false, Some("python3|a.py")),
            ("\x7fELF\0", "a", true, Some("./a")),
            ("true\n", "a", true, Some("/bin/sh|a")),
            ("text\n", "a.txt", false, None),
        ] {
            let words = command_for(head.as_bytes(), OsStr::new(path), executable);
            assert_eq!(words.map(joined).as_deref(), expected, "{head:?}");
        }
    }

    #[test]
    fn a_command_takes_the_file_last_or_in_place_of_braces() {
        let around = |words: [&str; 2]| joined(command_around(&words.map(String::from), OsStr::new("a b")));
        assert_eq!(around(["node", "--test"]), "node|--test|a b");
        assert_eq!(around(["make", "FILE={}"]), "make|FILE=a b");
    }
}
