//! The one sandbox that a call gets on macOS, which cannot start a program apart.

use std::env;
use std::ffi::OsStr;
use std::path::Path;

use creel_policy::confine::{Apart, Confinement, Enforced, Files, Level};

use super::profile;
use crate::{Environment, Error};

pub(super) struct Plan {
    /// With none, the call runs in no sandbox.
    pub(super) confinement: Option<Confinement>,
    pub(super) enforced: Enforced,
}

impl Plan {
    pub(super) fn of(call: &Confinement, environment: &Environment) -> Result<Self, Error> {
        let limits =
            [("memory", call.limits.memory.is_some()), ("processes", call.limits.processes.is_some())];
        if let Some((key, _)) = limits.iter().find(|(_, is_set)| *is_set) {
            let why = format!("macOS has none for a command as a whole; remove `{key}` from [sandbox]");
            return Err(Error::Unenforceable(format!("a limit on {key}: {why}")));
        }
        let programs = with_helpers(&call.apart);
        let mut confinement = call.clone();
        let mut gaps = Vec::new();
        for Apart { program, grant, .. } in programs {
            let name = &program.name;
            if !call.may_share_grants {
                gaps.push(format!("{name} gets nothing extra, as it cannot start apart; run it alone"));
            } else if grant.is_unconfined {
                let gaps = vec![format!("the whole call runs unconfined, as {name} cannot start apart")];
                return Ok(Self { confinement: None, enforced: Enforced { means: Vec::new(), gaps } });
            } else {
                confinement = confinement.with(grant, prefix(name, environment, &call.files).as_deref());
                gaps.push(format!("the whole call gets what {name} needs, as it cannot start apart"));
            }
        }
        gaps.sort();
        gaps.dedup();
        gaps.extend(profile::gaps(&confinement));
        Ok(Self {
            confinement: Some(confinement),
            enforced: Enforced { means: vec!["Seatbelt".into()], gaps },
        })
    }
}

fn with_helpers(programs: &[Apart]) -> Vec<&Apart> {
    programs.iter().flat_map(|apart| [vec![apart], with_helpers(&apart.grant.apart)].concat()).collect()
}

/// The folder above the `bin` that holds a program, unless that is home or the call can write there.
fn prefix(name: &str, environment: &Environment, files: &Files) -> Option<String> {
    let mut folders = env::split_paths(environment.get(OsStr::new("PATH"))?);
    let folder = folders.find(|folder| folder.join(name).is_file())?;
    let real = folder.canonicalize().ok()?;
    let is_fixed = |folder: &Path| folder.to_str().is_some_and(|path| files.level(path) < Level::Write);
    let is_installed = folder.is_absolute() && is_fixed(&folder) && is_fixed(&real);
    crate::environment::install_prefix(&real, environment).filter(|_| is_installed)
}
