//! Settings for single tests, read from `[[override]]` tables.
//!
//! As tests are listed, `project/overrides.rs` tells each which entries match it. [`Registry::settings_of`] then lays
//! those over the test's family, so that all other code reads one [`Family`] and never asks where a value came from.

use std::borrow::Cow;
use std::time::Duration;

use super::family_table::read_timeout;
use super::{
    Allow, EnvRules, Family, Located, Registry, RegistrySource, RegistryVersion, allow, env_table, wire,
};
use crate::base::error::Result;
use crate::model::{IdExpression, OverrideId, SettingsId, TestCase};

#[derive(Debug, Clone)]
pub struct Override {
    /// The line of its `match`.
    pub line: usize,
    /// The value of `match`, as it is written.
    pub text: String,
    pub expression: IdExpression,
    /// `Some(None)` never times out.
    pub timeout: Option<Option<Duration>>,
    pub retries: Option<u32>,
    pub lock: Option<String>,
    pub env: EnvRules,
    pub allow: Allow,
    /// Why the tests are in quarantine.
    pub quarantine: Option<String>,
}

impl Override {
    /// Whether its tests get other variables or permissions, so that they can share no process with other tests.
    pub fn changes_sandbox(&self) -> bool {
        self.env != EnvRules::default() || self.allow != Allow::default()
    }

    /// Whether it changes how its tests run, and not only what becomes of their failures.
    pub fn changes_attempts(&self) -> bool {
        self.changes_sandbox() || self.lock.is_some() || self.timeout.is_some()
    }

    fn apply_to(&self, family: &mut Family) {
        family.timeout = self.timeout.unwrap_or(family.timeout);
        family.retries = self.retries.unwrap_or(family.retries);
        family.locks.extend(self.lock.clone());
        family.env.add(&self.env);
        family.allow.add(&self.allow);
    }
}

impl Registry {
    /// The family with the overrides on top.
    pub fn settings_of(&self, id: &SettingsId) -> Cow<'_, Family> {
        let mut family = Cow::Borrowed(&self.families[id.family]);
        for index in &id.overrides {
            self.overrides[*index].apply_to(family.to_mut());
        }
        family
    }

    /// The entries that match the test, in the file's order.
    pub fn overrides_of<'a>(&'a self, test: &'a TestCase) -> impl DoubleEndedIterator<Item = &'a Override> {
        test.overrides.iter().map(|index| &self.overrides[*index])
    }

    /// The entries that match the id and change the sandbox, in the file's order.
    pub fn sandbox_overrides_for(&self, id: &str) -> Vec<OverrideId> {
        let applies = |entry: &Override| entry.changes_sandbox() && entry.expression.matches(id);
        (0..self.overrides.len()).filter(|index| applies(&self.overrides[*index])).collect()
    }

    /// Why the test is in quarantine, if it is.
    pub fn quarantine_of<'a>(&'a self, test: &'a TestCase) -> Option<&'a str> {
        self.overrides_of(test).rev().find_map(|entry| entry.quarantine.as_deref())
    }

    /// For each override that passes variables, a family that passes only those. Together with the real families,
    /// these pass all that any test can get of the caller's.
    pub fn families_passing_as_overrides(&self) -> Vec<Family> {
        let mut families = Vec::new();
        for entry in self.overrides.iter().filter(|entry| !entry.env.pass.is_empty()) {
            families.push(Family { env: entry.env.clone(), ..self.families[0].clone() });
        }
        families
    }
}

pub(super) fn build(
    source: &RegistrySource,
    table: &Located<wire::OverrideTable>,
    version: RegistryVersion,
) -> Result<Override> {
    let how_to_match = "write it as for -k, such as match = \"test_upload and not small\"";
    let Some(written) = &table.expression else {
        return Err(source.error(&table.span, "this override has no `match`").help(how_to_match));
    };
    let expression = match source.filled(written)?.parse() {
        Ok(expression) => expression,
        Err(fault) => {
            return Err(source.error(&written.span, format!("bad `match`: {fault}")).help(how_to_match));
        }
    };
    let entry = Override {
        line: source.line(&written.span),
        text: written.value.clone(),
        expression,
        timeout: table.timeout.as_ref().map(|limit| read_timeout(source, limit)).transpose()?,
        retries: table.retries,
        lock: source.optional_text(&table.lock)?,
        env: env_table::apply(source, &table.env, EnvRules::default(), version)?,
        allow: allow::read_allow(source, &table.allow)?,
        quarantine: source.optional_text(&table.quarantine)?,
    };
    if !entry.changes_attempts() && entry.retries.is_none() && entry.quarantine.is_none() {
        let help = "add `timeout`, `retries`, `lock`, `env`, `allow` or `quarantine`, or remove it";
        return Err(source.error(&written.span, "this override sets nothing").help(help));
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FamilyFlags;
    use crate::config::samples::{KINDS, check_refusal, parse};

    const HEAD: &str = "version = 2\n[family.a]\ntests = 'a'\n";

    fn resolved(flags: &FamilyFlags) -> Family {
        let text = format!(
            "{HEAD}lock = 'db'\nenv = {{ pass = ['KEY', 'URL'], set.A = '1' }}\nallow.write = 'x'\n\
             [[override]]\nmatch = 'a'\ntimeout = '1s'\nretries = 1\nlock = 'gpu'\nenv.set.A = '2'\n\
             [[override]]\nmatch = 'a'\ntimeout = '2s'\nallow.write = ['x', 'y']\nenv.pass = '!KE*'"
        );
        let registry = parse(&text).unwrap().with_flags(flags);
        registry.settings_of(&SettingsId { family: 0, overrides: vec![0, 1] }).into_owned()
    }

    #[test]
    fn a_later_value_wins_and_lists_add_up() {
        let family = resolved(&FamilyFlags::default());
        assert_eq!((family.timeout, family.retries), (Some(Duration::from_secs(2)), 1));
        assert_eq!(Vec::from_iter(&family.locks), ["db", "gpu"]);
        assert_eq!(family.allow.write, ["x", "y"]);
        assert_eq!(family.env.pass, ["URL", "!KE*"]);
        assert_eq!(family.env.set["A"], "2");
    }

    #[test]
    fn flags_outrank_every_entry() {
        let variables = vec![("KEY".into(), None), ("A".into(), None)];
        let family =
            resolved(&FamilyFlags { timeout: Some(None), retries: Some(0), variables, ..Default::default() });
        assert_eq!((family.timeout, family.retries), (None, 0));
        assert!(family.env.pass.contains(&"KEY".to_owned()) && family.env.set.is_empty());
    }

    #[test]
    fn a_faulty_entry_is_refused_at_its_line() {
        for (entry, line, said) in [
            ("retries = 1", 4, "has no `match`"),
            ("match = ' '\nretries = 1", 5, "cannot be empty"),
            ("match = 'a b'\nretries = 1", 5, "is missing before `b`"),
            ("match = 'a'", 5, "sets nothing"),
            ("match = 'a'\nenv = {}\nallow.write = []", 5, "sets nothing"),
            ("match = 'a'\nquarantine = ''", 6, "cannot be empty"),
            ("match = 'a'\nquarantine = true", 6, "write a string"),
            ("match = 'a'\ntimeout = 5", 6, "has no unit"),
            ("match = 'a'\nnetwork = 'host'", 6, "unknown key `network`"),
        ] {
            check_refusal(KINDS, &format!("{HEAD}[[override]]\n{entry}"), line, &[said]);
        }
        check_refusal(KINDS, &format!("{HEAD}[override]\nmatch = 'a'"), 4, &["[[override]]"]);
    }
}
