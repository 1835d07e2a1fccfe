//! What one text may cost.

/// The longest text: more than a model writes in one call, with room for a 10 MB here-document.
pub const MAX_BYTES: usize = 16 << 20;

/// How deep commands and expansions may nest. It keeps parsing, walking and dropping the tree
/// within a 2 MiB stack.
pub const MAX_DEPTH: usize = 64;

/// How many commands, words and pieces of words a text may hold, which bounds the tree's memory.
/// A megabyte of short commands fits.
pub const MAX_STEPS: usize = 1_500_000;

/// How many bytes may be read again. Here-documents, backticks and arithmetic are read once more for
/// each level that they nest, and this keeps depth from multiplying the cost of a long text.
pub const MAX_REREAD_BYTES: usize = 2 * MAX_BYTES;
