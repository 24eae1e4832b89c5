//! What pytest collects when it is left to find the tests itself, as a developer runs it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::plugin::{self, CollectionKeys, ListedFile};
use crate::base::error::Result;
use crate::kinds::invocation::{SharedVariables, invocation};
use crate::model::{FamilyId, Lister, Listing};

pub struct OwnCollection {
    /// Each file of the project that pytest looked into, relative to the root.
    pub files: BTreeMap<PathBuf, ListedFile>,
    /// Files with tests that lie elsewhere, as under `--pyargs`.
    pub outside: Vec<PathBuf>,
    pub keys: CollectionKeys,
    pub uses_xdist: bool,
}

/// One way to start pytest, in the sandbox of a family.
pub struct PytestStart<'a> {
    pub family: FamilyId,
    pub root: &'a Path,
    pub command: &'a [OsString],
    pub variables: &'a SharedVariables,
}

impl PytestStart<'_> {
    /// Gives the listing back if the collection did not come to its end.
    pub fn collect(
        &self,
        lister: &mut dyn Lister,
        args: impl IntoIterator<Item = OsString>,
    ) -> Result<Result<OwnCollection, Listing>> {
        let words = plugin::with_plugin(self.command).into_iter().chain(plugin::LIST_ARGS.map(Into::into));
        let command = invocation(words.chain(args), self.root, self.variables);
        let listing = lister.list(vec![(self.family, command)])?.remove(0);
        let Some(keys) = plugin::collection_keys(&listing) else { return Ok(Err(listing)) };
        let uses_xdist = plugin::uses_xdist(&listing);
        let mut collection = OwnCollection { files: BTreeMap::new(), outside: Vec::new(), keys, uses_xdist };
        for file in plugin::listed(&listing) {
            match file.path.strip_prefix(self.root) {
                Ok(path) => {
                    collection.files.insert(path.to_owned(), file);
                }
                Err(_) if file.has_results() => collection.outside.push(file.path),
                Err(_) => {}
            }
        }
        Ok(Ok(collection))
    }
}

impl OwnCollection {
    pub fn files_with_results(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|(_, file)| file.has_results()).map(|(path, _)| path)
    }
}
