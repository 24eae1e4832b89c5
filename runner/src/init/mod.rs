//! `tripline init`.

use std::io::ErrorKind;

use crate::base::atomic;
use crate::base::error::{Context, Error, ErrorClass, Result, exit};
use crate::base::text::listed;
use crate::cli::{Invoked, print};
use crate::config::FILE_NAME;
use crate::engine::RunOptions;
use crate::kinds::init;
use crate::project::Project;
use crate::sys::signals;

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

    let trial = init::trial_registry(root)?;
    let mut project = Project::new(host, &trial, RunOptions::default());
    let draft = init::draft(&trial, host, &mut project);
    // A trip is told after the registry is written, since that is where it can be allowed.
    let (draft, guarded) = match draft {
        Ok(draft) => (draft, project.close(Ok(()))),
        Err(error) => return project.close(Err(error)),
    };
    if let Some(signal) = signals::interruption() {
        return guarded.and(Err(Error::new(ErrorClass::Interrupted { signal }, "interrupted")));
    }
    let omissions: String = draft.omissions.iter().map(|what| format!("left out: {what}\n")).collect();
    let families: Vec<_> =
        draft.families.iter().filter(|draft| !draft.commented_out).map(|draft| &draft.name).collect();
    if families.is_empty() {
        print(omissions)?;
        guarded?;
        return Err(Error::new(ErrorClass::NoTests, format!("found no tests in {}", root.display())).help(
            "run it at the project's top; `tripline exec -- COMMAND` guards any command without a registry",
        ));
    }
    match atomic::create(&path, init::render(&draft.families).as_bytes()) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(exists()),
        written => written.context(|| format!("cannot write {shown}"))?,
    }
    print(format!("wrote {shown}, with: {}\n{omissions}next: tripline test\n", listed(families)))?;
    guarded.map(|()| exit::PASSED)
}
