//! `tripline init`.

use std::io::ErrorKind;

use super::{Invoked, print};
use crate::base::atomic;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::text::listed;
use crate::config::FILE_NAME;
use crate::kinds::init;

pub fn run(invoked: &Invoked) -> Result<u8> {
    let host = &invoked.host;
    let named = invoked.registry.as_ref().map_or_else(|| host.cwd.clone(), |path| host.cwd.join(path));
    let path = if named.is_dir() { named.join(FILE_NAME) } else { named };
    let root = path.parent().unwrap_or(&host.cwd);
    let shown = path.strip_prefix(&host.cwd).unwrap_or(&path).display();
    let exists =
        || Error::setup(format!("{shown} already exists")).help("edit it, or move it away to start again");
    if path.symlink_metadata().is_ok() {
        return Err(exists());
    }

    let drafts = init::draft_families(root, host)?;
    let families: Vec<_> =
        drafts.iter().filter(|draft| !draft.commented_out).map(|draft| &draft.name).collect();
    if families.is_empty() {
        return Err(Error::new(ErrorClass::NoTests, format!("found no tests in {}", root.display())).help(
            "run it at the project's top; `tripline exec -- COMMAND` guards any command without a registry",
        ));
    }
    match atomic::create(&path, init::render(&drafts).as_bytes()) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(exists()),
        written => written.context(|| format!("cannot write {shown}"))?,
    }
    print(format!("wrote {shown}, with: {}\nnext: tripline test\n", listed(families)))
}
