//! The helper that `creel setup` declares.

use std::io::ErrorKind;
use std::{env, fs, path};

use anyhow::{Context, Result};
use creel_guard::{Home, replace_file};
use creel_policy::Settings;
use toml::{Table, Value};

use crate::openclaw::{LOCATION_VARIABLES, on_path};

/// Adds the OpenClaw on `PATH` to creel.toml, unless that has one. Tells whether it did.
pub fn declare_openclaw(home: &Home) -> Result<bool> {
    let (Some(program), file) = (on_path(), home.settings()) else { return Ok(false) };
    let text = match fs::read_to_string(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.with_context(|| format!("cannot read {}", file.display()))?,
    };
    // Settings that are broken are reported elsewhere.
    let Ok(settings) = text.parse::<Table>() else { return Ok(false) };
    let is_openclaw = |helper: &Value| {
        let is_named =
            |key| helper.get(key).and_then(Value::as_str).is_some_and(|name| name.ends_with("openclaw"));
        helper.get("host").is_none_or(|host| host.as_str() == Some("local"))
            && (is_named("role") || is_named("command"))
    };
    if settings.get("helper").and_then(Value::as_array).is_some_and(|helpers| helpers.iter().any(is_openclaw))
    {
        return Ok(false);
    }
    let program = Value::from(path::absolute(program)?.to_string_lossy().into_owned());
    let located = |name: &str| {
        let place = path::absolute(home.expand(env::var(name).ok()?.trim().as_ref())).ok()?;
        Some(format!("env.{name} = {}\n", Value::from(place.to_string_lossy().into_owned())))
    };
    let table = format!(
        "{}# Found by `creel setup`. `enabled = false` turns it off.\n[[helper]]\nrole = \"openclaw\"\n\
         description = \"OpenClaw on this machine, in a session of its own\"\ncommand = {program}\nargs = [\"acp\"]\n{}",
        if text.is_empty() { "" } else { "\n" },
        LOCATION_VARIABLES.into_iter().filter_map(located).collect::<String>()
    );
    let whole = [&*text, &table.replace('\n', if text.contains("\r\n") { "\r\n" } else { "\n" })].concat();
    if toml::from_str::<Settings>(&whole).is_err() {
        return Ok(false);
    }
    replace_file(&file, whole.as_bytes()).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(true)
}
