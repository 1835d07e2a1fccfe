//! What a tool call would do.
