//! Which files share a fork server.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::family_command::FamilyCommand;
use super::guess;
use super::plugin::MOST_FILES_AT_ONCE;
use crate::model::ServerCommand;

/// One pytest reads one configuration, so a folder with its own gets a server of its own.
pub fn by_file(
    root: &Path,
    files: &[PathBuf],
    command: &FamilyCommand,
) -> HashMap<PathBuf, Arc<ServerCommand>> {
    let (mut is_configured, mut groups) = (HashMap::new(), HashMap::<_, Vec<&PathBuf>>::new());
    for file in files {
        let has_own = |folder: &&Path| {
            *is_configured
                .entry(folder.to_path_buf())
                .or_insert_with(|| guess::has_configuration(&root.join(folder)))
        };
        groups.entry(file.ancestors().skip(1).find(has_own)).or_default().push(file);
    }
    let mut servers = HashMap::new();
    for files in groups.values().flat_map(|files| files.chunks(MOST_FILES_AT_ONCE)) {
        let server = Arc::new(command.server());
        servers.extend(files.iter().map(|file| (file.to_path_buf(), Arc::clone(&server))));
    }
    servers
}

/// Has each server load those of its files that pass the test, whichever tests are to run.
pub fn load_always(servers: &HashMap<PathBuf, Arc<ServerCommand>>, is_loadable: impl Fn(&Path) -> bool) {
    let mut by_server = HashMap::<usize, (&ServerCommand, Vec<PathBuf>)>::new();
    for (file, server) in servers.iter().filter(|(file, _)| is_loadable(file)) {
        by_server.entry(server.id).or_insert((server, Vec::new())).1.push(file.clone());
    }
    for (server, files) in by_server.into_values() {
        server.listed_files.get_or_init(|| files);
    }
}
