//! What a command line adds to the keys of every family, for one run.

use super::{EnvRules, Registry};
use crate::model::template;

#[derive(Debug, Default)]
pub struct Additions {
    pub args: Vec<String>,
    /// Each name, with its value or else the caller's.
    pub variables: Vec<(String, Option<String>)>,
}

impl Registry {
    /// Its digest stays that of the file.
    pub fn with(mut self, additions: &Additions) -> Self {
        additions.add_to(&mut self.env);
        for family in &mut self.families {
            family.args.extend(additions.args.iter().cloned());
            additions.add_to(&mut family.env);
        }
        self
    }
}

impl Additions {
    fn add_to(&self, env: &mut EnvRules) {
        for (name, value) in &self.variables {
            match value {
                Some(value) => _ = env.set.insert(name.clone(), template::literal(value)),
                None => {
                    env.set.remove(name);
                    env.pass.push(name.clone());
                }
            }
        }
    }
}
