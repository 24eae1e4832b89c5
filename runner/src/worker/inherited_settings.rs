//! The settings of a worker that a job could change, and that the next job would then inherit.
//!
//! `job.rs` compares them before and after. A worker whose settings have changed is not used again.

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

/// All that a test inherits, and that a test without the observer can change in its parent.
#[derive(PartialEq)]
pub struct InheritedSettings {
    limits: Vec<Rlimit>,
    priority: Option<i32>,
    #[cfg(target_os = "linux")]
    processors: Option<rustix::thread::CpuSet>,
    /// The content of the files in `/proc` that tell the other settings.
    proc_files: Vec<Option<Vec<u8>>>,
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
            proc_files: files.map(|file| std::fs::read(file).ok()).collect(),
        }
    }
}

/// What a folder passes on to the files that are made in it, or decides about them.
#[derive(PartialEq)]
pub struct FolderSettings {
    mode: u32,
    owner: u32,
    group: u32,
    /// The length of the names of its extended attributes, which shows a new default ACL.
    attribute_names_length: usize,
}

pub fn folder_settings(folder: &Path) -> Option<FolderSettings> {
    let metadata = folder.metadata().ok()?;
    Some(FolderSettings {
        mode: metadata.mode(),
        owner: metadata.uid(),
        group: metadata.gid(),
        attribute_names_length: rustix::fs::listxattr(folder, &mut [0_u8; 0]).unwrap_or(0),
    })
}
