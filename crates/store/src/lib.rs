//! The record and the daemon's state, on disk.
