//! Checks of the values that several keys share: names, text, commands, globs and paths.

use super::RegistryVersion;
use super::values::entries;
use super::{EnvRules, ListValue, Located, Pattern, RegistrySource, items, wire};
use crate::base::error::Result;
use crate::base::glob;
use crate::model::template::{self, BadTemplate};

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

    /// Text that says something, and that a program can be given.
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
        let written =
            list.items.iter().map(|word| self.without_nul(word, word)).collect::<Result<Vec<_>>>()?;
        match &written[..] {
            [line] if list.is_bare && line.contains(['|', '&', ';', '<', '>', '$', '`']) => Err(self
                .error(&list.span, "no shell reads this line, so its operators and variables would not work")
                .help("write a list of words; for a shell, [\"sh\", \"-c\", \"LINE\"]")),
            [line] if list.is_bare => shlex::split(line).ok_or_else(|| {
                self.error(&list.span, "this line has an unclosed quote")
                    .help("close it, or write a list of words")
            }),
            _ => Ok(written),
        }
    }

    /// [Words](Self::words) that start with a program, or none if the key is missing.
    pub fn command(&self, list: &Option<ListValue<String>>) -> Result<Vec<String>> {
        let words = self.words(list)?;
        match list {
            Some(list) if words.first().is_none_or(String::is_empty) => {
                Err(self.error(&list.span, "this names no program").help("write it like [\"bash\", \"-eu\"]"))
            }
            _ => Ok(words),
        }
    }

    pub fn without_nul<T>(&self, text: &str, place: &Located<T>) -> Result<String> {
        if text.contains('\0') {
            return Err(self.error(&place.span, "this cannot hold a NUL character").help("remove it"));
        }
        Ok(text.to_owned())
    }

    /// Checks `text`, which is all or part of what is written at `place`.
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

    fn file_glob(&self, written: &Located<String>) -> Result<Pattern> {
        let text = written.trim();
        let refuse = |why: &str, help: &str| Err(self.error(&written.span, why).help(help));
        if text.starts_with('/') || text.starts_with("~/") {
            return refuse("this glob is an absolute path", "write it relative to the registry's folder");
        }
        if text.starts_with('!') {
            return refuse("a glob over files cannot start with `!`", "leave tests out with `exclude`");
        }
        let separates = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || c == '*');
        if text.split('\\').skip(1).any(separates) {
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
        let check = |path: &Located<String>| {
            if path.starts_with('$') || (path.starts_with('~') && path.split('/').next() != Some("~")) {
                let error = self.error(&path.span, "variables and `~user` are not expanded in paths");
                return Err(error.help("write `~/` for your home, or the full path"));
            }
            Ok(self.glob(path, path)?.text)
        };
        items(list).map(check).collect()
    }

    /// Globs over variable names, where a leading `!` makes an exception.
    pub fn variable_globs(&self, list: &Option<ListValue<String>>) -> Result<Vec<String>> {
        let check = |name: &Located<String>| {
            let glob = name.strip_prefix('!').unwrap_or(name);
            if glob.is_empty() || glob.contains(['=', '$', ' ']) {
                let error = self.error(&name.span, "this is not the name of a variable");
                return Err(error
                    .help("write one name or glob a string, such as \"MYAPP_*\"; values go in `env.set`"));
            }
            self.glob(glob, name).map(|_| name.value.clone())
        };
        items(list).map(check).collect()
    }

    /// `rules`, with an `env` table on top.
    pub(super) fn env(
        &self,
        table: &Option<wire::EnvTable>,
        mut rules: EnvRules,
        version: RegistryVersion,
    ) -> Result<EnvRules> {
        let Some(table) = table else { return Ok(rules) };
        rules.pass.extend(self.variable_globs(&table.pass)?);
        for (name, value) in entries(&table.set) {
            if name.is_empty() || name.contains(['=', '\0']) {
                let error = self.error(&name.span, "this is not the name of a variable");
                return Err(error.help("write it like set = { TZ = \"UTC\" }"));
            }
            let text = self.without_nul(&value.0, value)?;
            rules.set.insert(name.value.clone(), version.to_template(text));
        }
        let Err((name, why)) = template::expand(&rules.set, &|name| Some(name.into())) else {
            return Ok(rules);
        };
        let written = entries(&table.set).find(|(it, _)| **it == name).or(entries(&table.set).next());
        let (why, help) = match why {
            BadTemplate::Malformed => ("has a `${` that is no `${NAME}`", "write `$${` for a plain `${`"),
            BadTemplate::Circular => (
                "leads into a circle of values that name each other, or through more than 32",
                "spell one of them out",
            ),
            BadTemplate::TooLong => ("grows too long", "the limit is 128 KiB"),
        };
        let span = written.map_or(0..0, |(_, value)| value.span.clone());
        Err(self.error(&span, format!("the value of {name} {why}")).help(help))
    }
}
