//! What every test gets without asking: directories of its own, and an environment built from an allow-list.

pub mod variables;
