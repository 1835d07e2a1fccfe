//! Real bash as the judge of syntax. It reads the text and runs none of it.

use std::io::{self, Write};
use std::process::{Command, Stdio};

/// Whether `bash -n -O extglob` finds no mistake in `text`.
pub(crate) fn accepts(text: &str) -> io::Result<bool> {
    let mut bash = Command::new("bash")
        .args(["-n", "-O", "extglob"])
        .env_remove("BASH_ENV")
        .env("LC_ALL", "C")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    bash.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(text.as_bytes())?;
    let output = bash.wait_with_output()?;
    // Bash reports a mistake in `[[ … ]]` and stops reading, yet exits with 0.
    let complaints = String::from_utf8_lossy(&output.stderr);
    let complained = complaints.lines().any(|line| line.starts_with("bash: ") && !line.contains("warning:"));
    Ok(output.status.success() && !complained)
}
