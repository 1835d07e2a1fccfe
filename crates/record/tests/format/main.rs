//! The format, held against other implementations and against a frozen export.

mod frozen;
mod peers;
