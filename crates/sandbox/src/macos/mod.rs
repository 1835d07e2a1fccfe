//! The sandbox on macOS: a Seatbelt profile for `sandbox-exec`.
//!
//! All but the launch builds and is tested on every platform.

mod child;
mod files;
#[cfg(target_os = "macos")]
mod launch;
mod pattern;
mod plan;
mod profile;
mod sbpl;
#[cfg(test)]
mod tests;

#[cfg(target_os = "macos")]
pub use self::launch::{probe, run};
