//! A system with no supervisor has no stand-ins, and cannot tell a confined process from another.

use std::ffi::OsString;

use crate::{Ending, Error};

pub fn is_confined(_: u32) -> bool {
    false
}

pub fn is_supervisor(_: u32) -> bool {
    false
}

pub fn is_stand_in() -> bool {
    false
}

pub fn stand_in(_: Vec<OsString>) -> Option<Result<Ending, Error>> {
    None
}
