//! The ways into the guard.
