//! The parser through its public interface.

mod bash;
mod commands;
mod generated;
mod limits;
mod outline;
mod snippets;
mod words;
