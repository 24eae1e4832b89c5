//! Gives a family's tests CARGO_HOME or takes it away, by the rules in [`cargo_home`].

use std::ffi::OsStr;
use std::path::Path;

use super::{FamilyEnvironment, VariableSource};
use crate::base::host::Host;
use crate::config::Family;
use crate::policy::cargo_home::{self, VARIABLE};

impl FamilyEnvironment {
    pub(super) fn add_default_cargo_home(&mut self, host: &Host, family: &Family) {
        if let Some(folder) = cargo_home::by_default(host, family) {
            self.add(VariableSource::Default, [(VARIABLE.into(), folder.into())]);
        }
    }

    /// The user's CARGO_HOME, if the tests get it though nobody has asked for that.
    pub fn default_cargo_home(&self) -> Option<&Path> {
        match self.values.get(OsStr::new(VARIABLE))? {
            (folder, VariableSource::Default) if !self.templates.contains_key(VARIABLE) => {
                Some(folder.as_ref())
            }
            _ => None,
        }
    }

    /// Call this where the layers cannot hide secrets, as on a host with no layer. Cargo must not act with the user's
    /// login there, nor replace the user's programs.
    pub fn restrain_cargo(&mut self) {
        let Some(folder) = self.default_cargo_home() else { return };
        if cargo_home::has_credentials(folder) {
            self.values.remove(OsStr::new(VARIABLE));
        } else {
            self.templates.entry("CARGO_INSTALL_ROOT".to_owned()).or_insert("${HOME}/.cargo".to_owned());
        }
    }
}
