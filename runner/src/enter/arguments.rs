//! Splits a command's words into values, each with the option that it may belong to.
//!
//! Only the command knows which of its options take a value. So the word after an option counts as perhaps its value.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Argument<'a> {
    /// With its dashes. It is empty if no option stands before the value.
    pub option: &'a str,
    pub value: &'a OsStr,
    /// Whether it is written `--option=value`, and so is surely no operand.
    pub is_attached: bool,
}

pub fn arguments(words: &[OsString]) -> Vec<Argument<'_>> {
    let mut arguments = Vec::new();
    let mut last_option = "";
    for word in words {
        let bytes = word.as_bytes();
        let option = std::mem::take(&mut last_option);
        // pytest's `-o KEY=VALUE` stands for an option.
        let is_setting = option == "-o" && bytes.contains(&b'=');
        if !bytes.starts_with(b"-") && !is_setting {
            arguments.push(Argument { option, value: word, is_attached: false });
        } else if let Some(equals) = memchr::memchr(b'=', bytes) {
            let option = str::from_utf8(&bytes[..equals]).unwrap_or_default();
            arguments.push(Argument {
                option,
                value: OsStr::from_bytes(&bytes[equals + 1..]),
                is_attached: true,
            });
        } else {
            last_option = word.to_str().unwrap_or_default();
        }
    }
    arguments
}
