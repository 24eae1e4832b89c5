//! What a job may leave in its worker for the next one. A worker that has any of it is not used again.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{Pid, Resource, Rlimit};

use crate::confine::Confinement;
use crate::model::Layer;

#[rustfmt::skip]
const LIMITS: &[Resource] = &[
    Resource::Cpu, Resource::Fsize, Resource::Data, Resource::Stack, Resource::Core, Resource::Nproc,
    Resource::Nofile, Resource::Memlock, Resource::As,
];

/// All that a test inherits, and that one without the observer can change in its parent.
#[derive(PartialEq)]
pub struct InheritedSettings {
    limits: Vec<Rlimit>,
    priority: Option<i32>,
    #[cfg(target_os = "linux")]
    processors: Option<rustix::thread::CpuSet>,
    /// The files that tell the rest.
    described: Vec<Option<Vec<u8>>>,
}

impl InheritedSettings {
    /// `launcher` is the thread that starts the tests.
    pub fn read(launcher: Option<Pid>, confinement: &Confinement) -> Self {
        let layers = confinement.enforcement.layers;
        let can_mount = layers.contains(Layer::Namespaces) && !layers.contains(Layer::Landlock);
        let files =
            ["/proc/self/oom_score_adj"].into_iter().chain(can_mount.then_some("/proc/self/mountinfo"));
        Self {
            limits: LIMITS.iter().map(|limit| rustix::process::getrlimit(*limit)).collect(),
            priority: rustix::process::getpriority_process(launcher).ok(),
            #[cfg(target_os = "linux")]
            processors: rustix::thread::sched_getaffinity(launcher).ok(),
            described: files.map(|file| std::fs::read(file).ok()).collect(),
        }
    }
}

/// The mode and owners of a folder, and the length of the names of its attributes, such as a default ACL.
pub type FolderSettings = (u32, u32, u32, usize);

pub fn folder_settings(folder: &Path) -> Option<FolderSettings> {
    let found = folder.metadata().ok()?;
    Some((found.mode(), found.uid(), found.gid(), rustix::fs::listxattr(folder, &mut [0_u8; 0]).unwrap_or(0)))
}
