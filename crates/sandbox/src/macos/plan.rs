//! The one sandbox that a call gets on macOS, which cannot start a program apart.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use creel_policy::confine::{Apart, Confinement, Enforced, Files, Level};

use super::profile;
use crate::steering::steers;
use crate::{Environment, Error};

/// These choose a program, which on Linux would go back to the call's sandbox.
const CHOOSING: [&str; 4] = ["PATH", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS"];

pub(super) struct Plan {
    /// With none, the call runs in no sandbox.
    pub(super) confinement: Option<Confinement>,
    pub(super) enforced: Enforced,
}

impl Plan {
    pub(super) fn of(
        call: &Confinement,
        argv: &[OsString],
        environment: &Environment,
    ) -> Result<Self, Error> {
        let limits =
            [("memory", call.limits.memory.is_some()), ("processes", call.limits.processes.is_some())];
        if let Some((key, _)) = limits.iter().find(|(_, is_set)| *is_set) {
            let why = format!("macOS has none for a command as a whole; remove `{key}` from [sandbox]");
            return Err(Error::Unenforceable(format!("a limit on {key}: {why}")));
        }
        let programs = with_helpers(&call.apart);
        let mut confinement = call.clone();
        let mut gaps = Vec::new();
        let cause = steering_variable(call, argv, environment).or_else(|| agents_program(call, environment));
        for Apart { program, grant, .. } in programs {
            let name = &program.name;
            if let Some(cause) = &cause {
                gaps.push(format!("{name} gets nothing extra, since {cause} could make it run other code"));
            } else if !call.may_share_grants {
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

/// One that the call sets, or that its text seems to: no program's start can be watched here.
fn steering_variable(call: &Confinement, argv: &[OsString], environment: &Environment) -> Option<String> {
    let text = argv.join(OsStr::new(" ")).to_string_lossy().replace(['"', '\'', '\\'], "");
    let written = text
        .split(|c: char| c.is_whitespace() || ";&|(`".contains(c))
        .filter_map(|word| word.split_once('='));
    let written = written.map(|(name, value)| (name.trim_end_matches('+'), OsStr::new(value)));
    let given =
        call.assigned.iter().filter_map(|name| Some((name.as_str(), &**environment.get(OsStr::new(name))?)));
    let is_steering = |(name, value): &(&str, &OsStr)| {
        CHOOSING.contains(name) || steers(name, value, |path| is_owners(path, &call.files))
    };
    written.chain(given).find(is_steering).map(|(name, _)| name.to_owned())
}

/// Where the search for a program with a grant reaches a file that the call can write.
fn agents_program(call: &Confinement, environment: &Environment) -> Option<String> {
    let folders = environment.get(OsStr::new("PATH"))?;
    call.apart.iter().find_map(|Apart { program, .. }| {
        let mut places = env::split_paths(folders).map(|folder| folder.join(&program.name));
        let first = places.find(|file| file.is_file() || !is_owners(file, &call.files))?;
        (!is_owners(&first, &call.files)).then(|| first.display().to_string())
    })
}

fn is_owners(path: &Path, files: &Files) -> bool {
    let is_fixed = |path: &Path| path.to_str().is_some_and(|path| files.level(path) < Level::Write);
    let real = path.ancestors().find_map(|existing| existing.canonicalize().ok());
    path.is_absolute() && is_fixed(path) && real.is_none_or(|real| is_fixed(&real))
}

/// The folder above the `bin` that holds a program, unless that is home or the call can write there.
fn prefix(name: &str, environment: &Environment, files: &Files) -> Option<String> {
    let mut folders = env::split_paths(environment.get(OsStr::new("PATH"))?);
    let folder = folders.find(|folder| folder.join(name).is_file())?;
    crate::environment::install_prefix(&folder.canonicalize().ok()?, environment)
        .filter(|_| is_owners(&folder, files))
}
