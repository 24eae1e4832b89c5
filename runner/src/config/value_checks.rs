//! Validates the values that several keys share: names, text, commands, globs and paths.
//!
//! Each method takes a value as it is written, and returns either its working form or an error that underlines it. A
//! key that is missing gives an empty list or `None`. The kinds use these methods for their own keys too.

use super::{ListValue, Located, Pattern, RegistrySource, TextSpan, items};
use crate::base::error::Result;
use crate::base::glob;

const LONGEST_GLOB: usize = 1024;
const MOST_ALTERNATIONS: usize = 16;
const LONGEST_NAME: usize = 100;

impl RegistrySource<'_> {
    /// The name of a family or a lane, which must work as an argument and as a line of a listing.
    pub fn name(&self, name: &Located<String>) -> Result<String> {
        let fault = if name.is_empty() || name.trim() != name.as_str() {
            "be empty, or start or end with a space".to_owned()
        } else if name.starts_with('-') {
            "start with `-`".to_owned()
        } else if name.contains(char::is_control) {
            "hold control characters".to_owned()
        } else if name.chars().count() > LONGEST_NAME {
            format!("be longer than {LONGEST_NAME} characters")
        } else {
            return Ok(name.value.clone());
        };
        Err(self
            .error(&name.span, format!("a name cannot {fault}"))
            .help("choose one like `unit` or `real-herdr`"))
    }

    /// Text that is not blank, and that a program can be given.
    pub fn filled(&self, text: &Located<String>) -> Result<String> {
        if text.trim().is_empty() {
            return Err(self.error(&text.span, "this cannot be empty").help("fill it in, or remove it"));
        }
        self.without_nul(text, text)
    }

    pub fn optional_text(&self, value: &Option<Located<String>>) -> Result<Option<String>> {
        value.as_ref().map(|text| self.filled(text)).transpose()
    }

    /// A list of words, or one string that is split as a shell would.
    pub fn words(&self, list: &Option<ListValue<String>>) -> Result<Vec<String>> {
        let Some(list) = list else { return Ok(Vec::new()) };
        let mut written = Vec::new();
        for word in &list.items {
            written.push(self.without_nul(word, word)?);
        }
        match written.as_slice() {
            [line] if list.is_bare => self.split_into_words(line, &list.span),
            _ => Ok(written),
        }
    }

    fn split_into_words(&self, line: &str, span: &TextSpan) -> Result<Vec<String>> {
        if line.contains(['|', '&', ';', '<', '>', '$', '`']) {
            let error =
                self.error(span, "no shell reads this line, so its operators and variables would not work");
            return Err(error.help("write a list of words; for a shell, [\"sh\", \"-c\", \"LINE\"]"));
        }
        shlex::split(line).ok_or_else(|| {
            self.error(span, "this line has an unclosed quote").help("close it, or write a list of words")
        })
    }

    /// [Words](Self::words) that start with a program, or none if the key is missing.
    pub fn command(&self, list: &Option<ListValue<String>>) -> Result<Vec<String>> {
        let words = self.words(list)?;
        if let Some(list) = list
            && words.first().is_none_or(String::is_empty)
        {
            return Err(self
                .error(&list.span, "this names no program")
                .help("write it like [\"bash\", \"-eu\"]"));
        }
        Ok(words)
    }

    /// Refuses a NUL, which no argument or variable can hold. `place` is what the error underlines.
    pub fn without_nul<T>(&self, text: &str, place: &Located<T>) -> Result<String> {
        if text.contains('\0') {
            return Err(self.error(&place.span, "this cannot hold a NUL character").help("remove it"));
        }
        Ok(text.to_owned())
    }

    /// Checks that `text` is a glob. It is all or part of what is written at `place`.
    pub fn glob(&self, text: &str, place: &Located<String>) -> Result<Pattern> {
        self.filled(place)?;
        // Size is limited, since a large glob can pass the check below and still be too much for the matcher.
        if text.len() > LONGEST_GLOB || text.matches('{').count() > MOST_ALTERNATIONS {
            let limits =
                format!("the limits are {LONGEST_GLOB} bytes and {MOST_ALTERNATIONS} pairs of braces");
            return Err(self.error(&place.span, "this glob is too large").help(limits));
        }
        match glob::over_names(text) {
            Ok(_) => Ok(Pattern { text: text.to_owned(), line: self.line(&place.span) }),
            Err(cause) => Err(self
                .error(&place.span, format!("bad glob `{text}`: {}", cause.kind()))
                .help("to match one of `*?[{` itself, put it in brackets, as in `[[]`")),
        }
    }

    /// Globs over names that are not paths.
    pub fn globs(&self, list: &Option<ListValue<String>>) -> Result<Vec<Pattern>> {
        items(list).map(|text| self.glob(text, text)).collect()
    }

    /// Globs over the project's files.
    pub fn file_globs(&self, list: &Option<ListValue<String>>) -> Result<Vec<Pattern>> {
        items(list).map(|text| self.file_glob(text)).collect()
    }

    /// Checks a glob over the project's files, and tidies it: `./a//b` becomes `a/b`, and `a/` becomes `a/**`.
    fn file_glob(&self, written: &Located<String>) -> Result<Pattern> {
        let text = written.trim();
        let refuse = |why: &str, help: &str| Err(self.error(&written.span, why).help(help));
        if text.starts_with('/') || text.starts_with("~/") {
            return refuse("this glob is an absolute path", "write it relative to the registry's folder");
        }
        if text.starts_with('!') {
            return refuse("a glob over files cannot start with `!`", "leave tests out with `exclude`");
        }
        if has_backslash_separator(text) {
            return refuse("this glob has a backslash between folders", "write paths with `/`");
        }
        let mut parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.ends_with('/') || parts.is_empty() {
            parts.push("**");
        }
        self.glob(&parts.join("/"), written)
    }

    /// Paths or globs that may lie anywhere, kept as written.
    pub fn outside_paths(&self, list: &Option<ListValue<String>>) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for path in items(list) {
            let names_a_user = path.starts_with('~') && path.split('/').next() != Some("~");
            if path.starts_with('$') || names_a_user {
                let error = self.error(&path.span, "variables and `~user` are not expanded in paths");
                return Err(error.help("write `~/` for your home, or the full path"));
            }
            paths.push(self.glob(path, path)?.text);
        }
        Ok(paths)
    }

    /// Globs over variable names, where a leading `!` makes an exception.
    pub fn variable_globs(&self, list: &Option<ListValue<String>>) -> Result<Vec<String>> {
        let mut globs = Vec::new();
        for written in items(list) {
            let glob = written.strip_prefix('!').unwrap_or(written);
            if glob.is_empty() || glob.contains(['=', '$', ' ']) {
                let error = self.error(&written.span, "this is not the name of a variable");
                return Err(error
                    .help("write one name or glob a string, such as \"MYAPP_*\"; values go in `env.set`"));
            }
            self.glob(glob, written)?;
            globs.push(written.value.clone());
        }
        Ok(globs)
    }
}

/// Whether a backslash seems to stand between folders, as on Windows, and not to escape a character.
fn has_backslash_separator(glob: &str) -> bool {
    let mut after_backslashes = glob.split('\\').skip(1);
    after_backslashes.any(|rest| rest.starts_with(|next: char| next.is_alphanumeric() || next == '*'))
}
