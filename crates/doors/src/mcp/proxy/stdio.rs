//! A server that is a command. Creel's launcher stands in its place, and runs it in a sandbox.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::{env, io};

use creel_guard::{Home, real};
use creel_policy::mcp::ServerSettings;
use creel_sandbox::{PASSED, Running};

use super::credentials::Credentials;
use super::inbox::Inbox;
use super::wire::MAX_MESSAGE_BYTES;
use crate::launch::{SERVER, Served};
use crate::process::piped::{Parent, Piped};
use crate::{binary, process};

pub(super) struct Process {
    inbox: Arc<Inbox>,
    child: Piped,
}

pub(super) fn workspace(home: &Home, settings: &ServerSettings) -> PathBuf {
    settings.folder.as_ref().map_or_else(|| home.usual_workspace(), |folder| home.expand(folder.as_ref()))
}

impl Process {
    pub(super) fn start(
        home: &Home,
        settings: &ServerSettings,
        credentials: &Credentials,
        inbox: Arc<Inbox>,
    ) -> io::Result<Arc<Self>> {
        Piped::start(launcher(home, settings, credentials)?, |child| Self { inbox, child })
    }

    /// After a failure the inbox ends.
    pub(super) fn send(&self, message: String) {
        if self.child.send(message).is_err() {
            self.reject("has stopped reading its input");
        }
    }

    fn reject(&self, why: &str) {
        self.inbox.end(why);
        self.stop();
    }
}

impl Parent for Process {
    const MAX_MESSAGE_BYTES: usize = MAX_MESSAGE_BYTES;

    fn receive(&self, line: Option<&str>) {
        let Some(line) = line else {
            return self.reject(&format!("sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20));
        };
        if let Some(response) = self.inbox.receive(line) {
            self.child.send_unless_busy(response);
        }
    }

    fn log(&self, line: Option<&str>) {
        self.inbox.log(line.unwrap_or("[a long line]"));
    }

    fn stop(&self) -> Option<ExitStatus> {
        self.child.stop(|pid| {
            let sandboxes: Vec<_> = process::children(pid).into_iter().filter_map(Running::of).collect();
            move || sandboxes.iter().for_each(|sandbox| _ = sandbox.stop())
        })
    }

    fn exited(&self, status: Option<ExitStatus>) {
        self.inbox.end(&status.map_or("has ended".into(), |status| format!("has ended ({status})")));
    }
}

fn launcher(home: &Home, settings: &ServerSettings, credentials: &Credentials) -> io::Result<Command> {
    let (workspace, declared) = (workspace(home, settings), settings.env.iter().chain(&credentials.env));
    let served = Served {
        folder: home.folder.clone(),
        user: home.user.clone(),
        workspace: real(&workspace),
        declared: declared.clone().map(|(name, _)| name.clone()).collect(),
    };
    // Programs load code from the folder that they start in, and the agent writes to its workspace.
    let is_apart = settings.folder.is_none() && (!credentials.env.is_empty() || !workspace.is_dir());
    if !is_apart && !workspace.is_dir() {
        return Err(io::Error::other("its `folder` does not exist"));
    }
    let usual = [("HOME", Some(home.user.clone().into())), ("PATH", env::var_os("PATH"))];
    let usual = usual.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let variables = usual.chain(declared.map(|(name, value)| (name.as_str(), OsString::from(value))));
    let mut command = Command::new(binary::path());
    command
        .args([SERVER, &serde_json::json!(served).to_string()])
        .args(settings.command.iter().chain(&settings.args).map(|word| match word.starts_with("~/") {
            true => home.expand(word.as_ref()),
            false => word.into(),
        }))
        .env_clear()
        .envs(variables.map(|(name, value)| (format!("{PASSED}{name}"), value)))
        .current_dir(if is_apart { Path::new("/") } else { &workspace })
        .process_group(0);
    Ok(command)
}
