//! Variables by which a caller could make a program run the caller's code.

use std::env;
use std::ffi::OsStr;
use std::path::Path;

use creel_effects::hole;

const STEERING: [&str; 29] = [
    "LD_*",
    "DYLD_*",
    "GCONV_PATH",
    "BASH_ENV",
    "ENV",
    "BASH_FUNC_*",
    // With `xtrace` in it, bash expands `PS4`.
    "SHELLOPTS",
    "ZDOTDIR",
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "NODE_OPTIONS",
    "NODE_PATH",
    "PERL5*",
    "RUBYOPT",
    "RUBYLIB",
    "HOME",
    "XDG_CONFIG_*",
    "XDG_DATA_*",
    "GIT_EXEC_PATH",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "OPENSSL_*",
    "*CONFIG",
    "*_CONFIG_DIR",
    "*_CONFIG_FILE",
    "SSH_ASKPASS",
    "SSH_SK_*",
];

/// `is_owners` tells a path that the caller cannot write.
pub(crate) fn steers(name: &str, value: &OsStr, is_owners: impl Fn(&Path) -> bool) -> bool {
    let text = value.to_string_lossy();
    let is_harmless = || {
        value.is_empty()
            || hole::fits("--max-old-space-size=*", &text) && !text.contains(' ')
            || env::split_paths(value).all(|path| is_owners(&path))
    };
    STEERING.iter().any(|pattern| hole::fits_exactly(pattern, name)) && !is_harmless()
}
