//! Starts a stand-in's program: with its grant, back in the call's sandbox, or for a wrapped Gateway as a call of its own.

use std::ffi::{OsStr, OsString};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use creel_effects::{base_name, below};
use creel_policy::confine::Level;

use super::front::Caller;
use super::programs::Detour;
use super::spawn::{Manners, Process};
use super::stand_in::Introduction;
use super::supervisor::{Role, Supervisor};
use super::{PASSED, passing};
use crate::Environment;
use crate::environment::install_prefix;
use crate::steering::steers;

const WHOLE_PATH: &str = "CREEL_WHOLE_PATH";
const NARROW_PATH: &str = "CREEL_NARROW_PATH";

impl Supervisor {
    /// Whether the call, or an earlier one, may have written the file.
    pub(super) fn is_agents(&self, path: &str) -> bool {
        let files = &self.base.files;
        // A hook may not be changed, but it runs the workspace's code.
        let is_in = |folder: &String| below(path, folder).is_some() && files.level(folder) == Level::Write;
        path.is_empty() || files.level(path) == Level::Write || files.repositories.iter().any(is_in)
    }

    /// With no `detour`, a wrapped Gateway asks.
    pub(super) fn start_apart(
        self: Arc<Self>,
        line: UnixStream,
        detour: Option<Detour>,
        folder: OsString,
        manners: Manners,
    ) {
        let Ok((message, files)) = passing::receive(&line) else { return };
        let Ok(Introduction { argv, environment, numbers }) = serde_json::from_slice(&message) else {
            return;
        };
        let files =
            numbers.into_iter().zip(files).filter(|(number, _)| (0..1 << 16).contains(number)).collect();
        let environment = environment.into_iter().collect();
        let mut process = Process { program: None, argv, environment, folder: Some(folder), files, manners };
        let role = match (detour, &self.gateway) {
            (Some(detour), _) => self.prepare(&mut process, detour),
            (None, Some(gateway)) => {
                // What runs outside is Creel, which none of the Gateway's variables may steer.
                let passed = |(name, value): (OsString, OsString)| {
                    ([PASSED.as_ref(), &*name].join(OsStr::new("")), value)
                };
                process.environment = self.unconfined(process.environment).into_iter().map(passed).collect();
                process.argv = gateway.launcher.iter().cloned().chain(process.argv).collect();
                process.program = Some("/proc/self/exe".into());
                Role::Unconfined
            }
            (None, None) => return,
        };
        let caller = Arc::new(Caller::new(line));
        match self.start(process, role, &caller) {
            Ok(sandbox) => self.attend(&caller, sandbox),
            Err(error) => caller.fail(&error),
        }
    }

    fn prepare(&self, process: &mut Process, Detour { program, mut argv, grant, .. }: Detour) -> Role {
        // One file may be several programs, told apart by this word.
        let name = base_name(&program.to_string_lossy()).to_owned();
        if argv.first().is_none_or(|first| base_name(&first.to_string_lossy()) != name) {
            argv.splice(..argv.len().min(1), [program.clone()]);
        }
        let prefix = Path::new(&program).parent().and_then(|folder| install_prefix(folder, &self.owners));
        (process.program, process.argv) = (Some(program), argv);
        let environment = &mut process.environment;
        restore_path(environment);
        let Some(grant) = grant else { return Role::Returned };
        if grant.needs_guarding() {
            let folder = Path::new(process.folder.as_deref().unwrap_or_default());
            let module = process
                .argv
                .iter()
                .skip_while(|word| *word != "-m")
                .nth(1)
                .filter(|_| name.starts_with("python"));
            let module = module
                .map(|module| folder.join(module.to_string_lossy().split('.').next().unwrap_or_default()));
            let own_module =
                module.as_ref().filter(|module| module.exists() || module.with_extension("py").exists());
            if let Some(cause) =
                self.steering_variable(environment).or(own_module.map(|module| module.display().to_string()))
            {
                self.show(&format!(
                    "`{name}` runs without what it usually gets, since {cause} could make it run other code."
                ));
                return Role::Returned;
            }
            environment.extend(module.map(|_| ("PYTHONSAFEPATH".into(), "1".into())));
            let whole = environment.get(OsStr::new("PATH")).cloned().unwrap_or_default();
            let narrow = env::join_paths(env::split_paths(&whole).filter(|folder| self.is_owners(folder)))
                .unwrap_or_default();
            if narrow != whole {
                environment.extend([
                    (WHOLE_PATH.into(), whole),
                    (NARROW_PATH.into(), narrow.clone()),
                    ("PATH".into(), narrow),
                ]);
            }
        }
        for name in &grant.variables {
            if let Some(value) = self.owners.get(OsStr::new(name)) {
                process.environment.entry(name.into()).or_insert_with(|| value.clone());
            }
        }
        if grant.is_unconfined {
            process.environment = self.unconfined(std::mem::take(&mut process.environment));
            return Role::Unconfined;
        }
        Role::Granted { name, grant, prefix }
    }

    /// Puts back the variables that the sandbox changed.
    fn unconfined(&self, mut environment: Environment) -> Environment {
        for (name, ours) in self.confined(Environment::new(), &self.base) {
            if environment.get(&name) == Some(&ours) {
                match self.owners.get(&name) {
                    Some(value) => environment.insert(name, value.clone()),
                    None => environment.remove(&name),
                };
            }
        }
        environment
    }

    fn steering_variable(&self, environment: &Environment) -> Option<String> {
        let is_steering = |(name, value): &(&OsString, &OsString)| {
            let text = name.to_string_lossy();
            let is_owners = self.owners.get(*name) == Some(value)
                && !self.base.assigned.iter().any(|assigned| *assigned == text);
            !is_owners && steers(&text, value, |path| self.is_owners(path))
        };
        environment.iter().find(is_steering).map(|(name, _)| name.to_string_lossy().into_owned())
    }

    pub(super) fn is_owners(&self, path: &Path) -> bool {
        let is_theirs = |path: &Path| !self.is_agents(&creel_effects::normalise(&path.to_string_lossy()));
        // Below `/proc` a path means something else to each process.
        path.is_absolute()
            && !path.starts_with("/proc")
            && !path.starts_with("/dev/fd")
            && is_theirs(path)
            && fs::canonicalize(path).ok().is_none_or(|real| is_theirs(&real))
    }
}

/// A granted program's `PATH` has none of the agent's folders. A child that leaves it gets them back.
fn restore_path(environment: &mut Environment) {
    let [whole, narrow] = [WHOLE_PATH, NARROW_PATH].map(|name| environment.remove(OsStr::new(name)));
    if let (Some(whole), Some(narrow), Some(path)) = (whole, narrow, environment.get_mut(OsStr::new("PATH")))
    {
        *path =
            path.to_string_lossy().replacen(&*narrow.to_string_lossy(), &whole.to_string_lossy(), 1).into();
    }
}
