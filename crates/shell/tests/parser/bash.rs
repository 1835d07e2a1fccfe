//! Real bash as the judge of syntax. It reads the text and runs none of it.

use std::io::{self, Write};
use std::process::{Command, Stdio};

/// After some mistakes in `[[ … ]]` and `for (( … ))` bash stops reading, yet exits with 0.
/// With `-v` it echoes each line that it reads, so this one shows that it got to the end.
const LAST_LINE: &str = "# the end";

/// Whether `bash -n -O extglob` finds no mistake in `text`.
pub(crate) fn accepts(text: &str) -> io::Result<bool> {
    let mut bash = Command::new("bash")
        .args(["-n", "-v", "-O", "extglob"])
        .env_remove("BASH_ENV")
        .env("LC_ALL", "C")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let input = format!("{text}\n\n{LAST_LINE}\n");
    bash.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(input.as_bytes())?;
    let output = bash.wait_with_output()?;
    let echo = String::from_utf8_lossy(&output.stderr);
    let complained = echo.lines().any(|line| line.starts_with("bash: ") && !line.contains("warning:"));
    Ok(output.status.success() && !complained && echo.contains(LAST_LINE))
}
