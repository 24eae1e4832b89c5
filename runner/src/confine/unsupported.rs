//! The layers on a system that has none: each refuses, and the portable guards go on alone.

use super::{Confinement, Refusal};
use crate::model::Layer;

fn refuse<T>(layer: Layer) -> Result<T, Refusal> {
    Err(Refusal::of(layer, "it needs Linux on x86-64 or AArch64"))
}

pub mod namespaces {
    use super::*;

    pub fn enter(_: &Confinement) -> Result<(), Refusal> {
        refuse(Layer::Namespaces)
    }

    pub fn furnish(_: &Confinement, _folder: &std::path::Path, _serial: u32) -> Result<(), Refusal> {
        refuse(Layer::Namespaces)
    }
}

pub mod landlock {
    use super::*;

    pub fn abi() -> Result<i32, Refusal> {
        refuse(Layer::Landlock)
    }

    pub fn restrict_thread(_: &Confinement) -> Result<(), Refusal> {
        refuse(Layer::Landlock)
    }
}

pub mod observer {
    use super::*;
    use crate::confine::{Evidence, Subject};

    pub enum Filter {}
    pub enum Observer {}

    pub fn filter_thread(_: &Confinement) -> Result<Filter, Refusal> {
        refuse(Layer::Observer)
    }

    pub fn roll_call() {}

    impl Observer {
        pub fn start(_: &Confinement, filter: Filter) -> Result<Self, Refusal> {
            match filter {}
        }

        pub fn begin(&self, _: Subject) {
            match *self {}
        }

        pub fn end(&self) -> Evidence {
            match *self {}
        }

        pub fn traces(&self) -> bool {
            match *self {}
        }

        pub fn attach(&self, _pid: i32) -> std::io::Result<()> {
            match *self {}
        }

        pub fn resume(&self, _pid: i32, _status: i32) {
            match *self {}
        }
    }
}
