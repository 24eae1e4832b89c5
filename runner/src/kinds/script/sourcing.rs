//! Finds the helper that a shell script sources before it does anything else.
//!
//! Only the usual spellings are understood. A script with any other is taken to have no such helper, which is safe.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::paths::resolve;
use crate::kinds::source_file::sample_of;

struct LineForms {
    /// The lines that `enter --install` has added.
    own_lines: Regex,
    harmless: Regex,
    assignment: Regex,
    source: Regex,
    own_folder: Regex,
    resolved_folder: Regex,
    variable: Regex,
}

static FORMS: LazyLock<LineForms> = LazyLock::new(|| {
    let regex = |pattern: &str| Regex::new(pattern).expect("the pattern is fixed");
    LineForms {
        own_lines: regex(r"(?ms)^# tripline: begin.*?^# tripline: end"),
        harmless: regex(r"^(#.*|(set( [-+][a-zA-Z]+( [a-z]+)?)+|shopt -[su][a-z_ ]+)?( +#.*)?)$"),
        assignment: regex(r"^(?:export |readonly )?([A-Za-z_][A-Za-z0-9_]*)=(.*)$"),
        source: regex(r"^(?:\.|source) +(.*?)(?: \|\| exit[ 0-9]*)?(?: +#.*)?$"),
        own_folder: regex(r"\$\(dirname (?:-- )?(\$0|\$\{0\}|\$BASH_SOURCE|\$\{BASH_SOURCE(?:\[0\])?\})\)"),
        resolved_folder: regex(r"\$\((?:CDPATH= )?cd (?:-- )?([^ ()]*) && pwd(?: -P)?\)"),
        variable: regex(r"\$([A-Za-z_][A-Za-z0-9_]*)|\$\{([A-Za-z_][A-Za-z0-9_]*)\}"),
    }
});

/// Stand for folders while a line is read, since their real paths may hold any character.
const FILES_FOLDER: &str = "/\u{1}";
const SCRIPTS_FOLDER: &str = "/\u{2}";

/// The helper of `file`, which is `script` itself or a helper that it has sourced.
pub fn first_helper(file: &Path, script: &Path) -> Option<PathBuf> {
    let path = first_sourced(&sample_of(file))?;
    let (base, rest) = match path.strip_prefix(FILES_FOLDER) {
        Some(rest) => (file, rest),
        // A path that starts elsewhere depends on the working folder. A script goes on if it cannot source it.
        None => (script, path.strip_prefix(SCRIPTS_FOLDER)?),
    };
    Some(resolve(&base.parent()?.join(rest.strip_prefix('/')?))).filter(|helper| helper.is_file())
}

fn first_sourced(text: &str) -> Option<String> {
    let mut variables = HashMap::new();
    for line in FORMS.own_lines.replace(text, "#").lines().map(str::trim) {
        if let Some(found) = FORMS.source.captures(line) {
            return expand(&found[1], &variables);
        } else if let Some(found) = FORMS.assignment.captures(line) {
            variables.insert(found[1].to_owned(), expand(&found[2], &variables)?);
        } else if !FORMS.harmless.is_match(line) {
            return None;
        }
    }
    None
}

/// The value of one word, unless it takes more than folders and known variables to tell.
fn expand(word: &str, variables: &HashMap<String, String>) -> Option<String> {
    let unquoted = word.replace('"', "");
    let with_folder = FORMS.own_folder.replace_all(&unquoted, |found: &Captures| {
        if found[1].contains("BASH_SOURCE") { FILES_FOLDER } else { SCRIPTS_FOLDER }
    });
    let with_values = FORMS.variable.replace_all(&with_folder, |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        variables.get(name).cloned().unwrap_or_else(|| found[0].to_owned())
    });
    let value = FORMS.resolved_folder.replace_all(&with_values, "$1");
    let is_plain = !value.contains(|sign: char| sign.is_whitespace() || "$`'\\;&|<>()*?".contains(sign));
    is_plain.then(|| value.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_counts_only_if_nothing_acts_before_it() {
        for (text, expected) in [
            (
                "#!/bin/bash\nset -euo pipefail\n\n. \"$(dirname \"${BASH_SOURCE[0]}\")/lib.sh\"",
                Some("FILE/lib.sh"),
            ),
            (
                "T=$(cd \"$(dirname \"$0\")/..\" && pwd)\nsource \"${T}/t/lib.sh\" || exit 1",
                Some("SCRIPT/../t/lib.sh"),
            ),
            ("# tripline: begin\nexec x\n# tripline: end 1\n. $(dirname $0)/lib.sh", Some("SCRIPT/lib.sh")),
            ("rm -rf ~/x\n. \"$(dirname \"$0\")/lib.sh\"", None),
            ("T=$(mktemp -d)\n. \"$(dirname \"$0\")/lib.sh\"", None),
            ("A=1 tmux ls\n. \"$(dirname \"$0\")/lib.sh\"", None),
            ("set -- a\n. \"$(dirname \"$0\")/lib.sh\"", None),
            ("set -e; cd /\n. \"$(dirname \"$0\")/lib.sh\"", None),
            (". \"$(dirname \"$0\")/lib.sh\" other-arguments", None),
            (". \"$UNKNOWN/lib.sh\"", None),
        ] {
            let found = first_sourced(text)
                .map(|path| path.replace(FILES_FOLDER, "FILE").replace(SCRIPTS_FOLDER, "SCRIPT"));
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }
}
