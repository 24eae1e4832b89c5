//! The lines that send a test to `tripline enter`, for each sort of file, and the place in the file for them.
//!
//! They do nothing in a sandbox, or where the caller has set `TRIPLINE_UNGUARDED`.

use regex::bytes::Regex;

use crate::kinds::{ENTRY_TABLE, EntryPoint};

pub const PYTHON_LOADER: &str = include_str!("tripline_enter.py");

/// The message without tripline. Its lines are short enough for the formatters of Python.
const REFUSAL: [&str; 3] = [
    "These tests run under tripline, which is not on PATH.",
    "Get it, in its clone: cargo install --locked --path runner",
    "Or run them with no guard: set TRIPLINE_UNGUARDED=1",
];

/// An interactive shell that sources a helper must not be replaced.
const SHELL: &str = r#"case ${TRIPLINE_SANDBOX-}${TRIPLINE_UNGUARDED-}:$- in :*i*) ;; :*)
  REFUSE
  eval "$(tripline enter --shell $$ -- "$0" || echo exit 96)"
  ;;
esac
"#;

const PYTHON: &str = r#"if not any(
    __import__("os").environ.get("TRIPLINE_" + name)
    for name in ("SANDBOX", "UNGUARDED")
):
    if not __import__("shutil").which("tripline"):
        raise SystemExit(
REFUSAL
        )
    exec(  # noqa: S102
        __import__("subprocess").check_output(
            ["tripline", "enter", "--python"],
        ),
        {},
    )
"#;

/// Cargo ends the name of a test program in 16 hexadecimal digits, and gives a benchmark `--bench`.
///
/// Under a runner, rustdoc does not tell merged doctests their program. They would then share one process.
const CARGO: &str = r#"target.'TABLE'.runner = ["sh", "-c", '''
tripline_hash=[0-9a-f][0-9a-f][0-9a-f][0-9a-f]
case $1 in */rust_out) export RUSTDOC_DOCTEST_BIN_PATH="$1" ;; esac
case " $* " in *" --bench "*) exec "$@" ;; esac
case ${TRIPLINE_SANDBOX-}${TRIPLINE_UNGUARDED-}:$1 in
:*-$tripline_hash$tripline_hash$tripline_hash$tripline_hash | :*/rust_out)
  REFUSE
  exec tripline enter -- "$@"
esac
exec "$@"''', "sh"]
"#;

pub fn lines_for(point: &EntryPoint) -> String {
    match point {
        EntryPoint::Shell => SHELL.replace("REFUSE", &refusal_in_shell()),
        EntryPoint::Python => {
            let indent = " ".repeat(12);
            PYTHON.replace("REFUSAL", &format!("{indent}\"{}\"", REFUSAL.join(&format!("\\n\"\n{indent}\""))))
        }
        EntryPoint::CargoConfig => CARGO.replace("TABLE", ENTRY_TABLE).replace("REFUSE", &refusal_in_shell()),
    }
}

fn refusal_in_shell() -> String {
    let words = REFUSAL.map(|line| format!("\"{line}\"")).join(" \\\n      ");
    format!("command -v tripline >/dev/null || {{\n    printf '%s\\n' {words} >&2\n    exit 96\n  }}")
}

/// Where the lines go in a text that ends with a line break: before all that acts, but after what must come first.
pub fn place_in(text: &[u8], point: &EntryPoint) -> usize {
    const COMMENTS: &str = r"(?:[ \t]*(?:#.*)?\r?\n)*";
    const DOCSTRING: &str = r#"[rRuU]?(?:"""(?s:\\.|[^\\])*?"""|'''(?s:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')[ \t]*(?:#.*)?\r?\n"#;
    const FUTURE_IMPORT: &str = r"from +__future__ +import *(?:\([^)]*\))?(?:\\\r?\n|.)*\n";
    let head = match point {
        EntryPoint::Shell => COMMENTS.to_owned(),
        EntryPoint::Python => format!("{COMMENTS}(?:{DOCSTRING}{COMMENTS})?(?:{FUTURE_IMPORT}{COMMENTS})*"),
        // Further down, a key would belong to the table above it.
        EntryPoint::CargoConfig => r"(?:#:schema.*\n)?".to_owned(),
    };
    let head = Regex::new(&format!(r"(?-u)\A(?:\xEF\xBB\xBF)?{head}")).expect("the pattern is fixed");
    head.find(text).map_or(0, |found| found.end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_come_after_what_must_be_first() {
        for (point, head, rest) in [
            (&EntryPoint::Shell, "#!/bin/sh\n# Does this.\n\n# shellcheck disable=SC1\n", "set -e\n# more\n"),
            (&EntryPoint::Python, "\u{feff}", "import os\n"),
            (&EntryPoint::Python, "# coding: utf-8\r\n'''A \\''' b\r\n\r\nc'''\r\n\r\n", "'''other'''\r\n"),
            (&EntryPoint::Python, "\"doc\"\nfrom __future__ import (\n  annotations,\n)\n\n", "import os\n"),
            (&EntryPoint::Python, "", "\"a b\".split()\n"),
            (&EntryPoint::CargoConfig, "", "# For CI.\n[build]\n"),
        ] {
            assert_eq!(place_in(format!("{head}{rest}").as_bytes(), point), head.len(), "{head}");
        }
    }
}
