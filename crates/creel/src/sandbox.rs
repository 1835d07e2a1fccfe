//! `creel sandbox`

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};
use creel_doors::socket::Request;
use creel_guard::{Home, Opening};
use serde_json::json;

use crate::terminal::{local_time, say, write_json};
use crate::{check, control};

pub(crate) fn list(home: &Home, json: bool) -> Result<()> {
    let openings: Vec<Opening> = control::ask_or_default(home, Request::Openings)?;
    if json {
        return Ok(openings.iter().try_for_each(|opening| write_json(&mut io::stdout(), opening))?);
    }
    for Opening { id, time, workspace, denial, approved, .. } in &openings {
        say!(
            "{id}  {}  commands in {workspace} may{} {denial}",
            local_time(*time),
            if *approved { "" } else { " not" }
        );
    }
    say!(
        "{}",
        if openings.is_empty() {
            "No answer is remembered."
        } else {
            "`creel sandbox forget ID` takes one back."
        }
    );
    Ok(())
}

pub(crate) fn forget(home: &Home, id: String) -> Result<()> {
    let forgotten: Option<Opening> =
        control::ask(home, Request::Forget { id: id.clone(), by: control::user_name() })?;
    let Opening { denial, .. } = forgotten
        .with_context(|| format!("no answer `{id}` is remembered; `creel sandbox` lists those that are"))?;
    say!("Forgotten. A command that fails to {denial} raises a hold again.");
    Ok(())
}

pub(crate) fn show_ability(home: &Home, json: bool) -> Result<ExitCode> {
    let enforced =
        creel_guard::ability(&check::open(home)?.settings().sandbox).map_err(anyhow::Error::msg)?;
    if json {
        write_json(&mut io::stdout(), &json!(enforced))?;
    } else {
        enforced.means.iter().try_for_each(|means| -> Result<()> { Ok(say!("Enforced by   {means}")) })?;
        enforced.gaps.iter().try_for_each(|gap| -> Result<()> { Ok(say!("Not enforced  {gap}")) })?;
    }
    Ok(ExitCode::SUCCESS)
}
