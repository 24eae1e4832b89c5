//! No flag is accepted and then ignored.
