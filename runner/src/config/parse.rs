//! Turns the registry's text into a [`Registry`]. The first fault that is found ends the reading.

use std::path::Path;

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

use super::unattributed::UnattributedValue;
use super::values::entries;
use super::{
    EnvRules, KnownKinds, Protect, Registry, RegistrySource, RegistryVersion, env_table, family_table, keys,
    lane, overrides, session, wire,
};
use crate::base::digest::Digest;
use crate::base::error::Result;

impl Registry {
    /// Validates a registry's text. `path` names it in errors, and its folder becomes the root.
    pub fn parse(text: &str, path: &Path, kinds: &KnownKinds) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let source = RegistrySource::new(path, &text);
        let mut document = DeTable::parse(&text).map_err(|cause| source.syntax_error(&cause))?;
        // The version is checked first, since a newer file's keys would only be reported as unknown.
        let version = RegistryVersion::read(&source, document.get_ref())?;
        let mut kind_keys_by_family = keys::take_kind_keys(&source, document.get_mut(), kinds)?;
        if let Some(entry) = document.get_ref().get("override")
            && !entry.get_ref().is_array()
        {
            let error = source.error(&entry.span(), "`override` is a list of tables");
            return Err(error.help("start each with [[override]], in double brackets"));
        }
        let file = wire::RegistryFile::deserialize(Deserializer::from(document))
            .map_err(|cause| source.shape_error(&cause))?;

        let env = env_table::apply(&source, &file.env, EnvRules::default(), version)?;
        let mut families = Vec::new();
        for (name, table) in entries(&file.family) {
            let own_keys = kind_keys_by_family.remove(&name.value).unwrap_or_default();
            families.push(family_table::build(&source, name, table, own_keys, &env, version, kinds)?);
        }
        if families.is_empty() {
            let error = source.error(&(text.len()..text.len()), "the file ends without a family");
            return Err(error.help("add one, such as [family.unit] with tests = [\"tests/*.sh\"]"));
        }
        let protect = match &file.protect {
            Some(table) => Protect {
                paths: source.outside_paths(&table.paths)?,
                secrets: source.outside_paths(&table.secrets)?,
                tolerated: table.unattributed.as_ref().map(UnattributedValue::tolerated).unwrap_or_default(),
            },
            None => Protect::default(),
        };
        let discover = source.file_globs(&file.discover)?;
        let mut sessions = Vec::new();
        for (name, table) in entries(&file.session) {
            sessions.push(session::build(&source, name, table)?);
        }
        let mut overrides = Vec::new();
        for table in file.overrides.iter().flatten() {
            overrides.push(overrides::build(&source, table, version)?);
        }
        Ok(Self {
            env,
            path: path.to_owned(),
            root: path.parent().unwrap_or(path).to_owned(),
            discover,
            protect,
            sessions,
            lanes: lane::build_all(&source, &file.lane, &families)?,
            families,
            overrides,
            changed_ignore: source.file_globs(&file.changed_ignore)?,
            digest: Digest::default().text(&text).finish(),
            warnings: source.take_warnings(),
        })
    }
}
