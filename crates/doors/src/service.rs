//! The user service that keeps the daemon running: systemd's on Linux, launchd's on macOS.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use creel_guard::{Home, replace_file};

const UNIT: &str = "creel.service";
const LABEL: &str = "creel";

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Systemd,
    Launchd,
}

pub struct Service<'a> {
    manager: Manager,
    home: &'a Home,
}

impl<'a> Service<'a> {
    pub fn of(home: &'a Home) -> Self {
        Self { manager: if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd }, home }
    }

    pub fn file(&self) -> PathBuf {
        match self.manager {
            Manager::Systemd => {
                let config =
                    env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
                config.unwrap_or_else(|| self.home.user.join(".config")).join("systemd/user").join(UNIT)
            }
            Manager::Launchd => self.home.user.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        }
    }

    /// Whether the file is there, and runs the daemon of this state folder.
    pub fn is_installed(&self) -> bool {
        fs::read_to_string(self.file()).is_ok_and(|text| text.contains(&self.home_setting()))
    }

    /// Whether this user has a service manager to talk to.
    pub fn is_available(&self) -> bool {
        match self.manager {
            Manager::Systemd => run("systemctl", &["--user", "show-environment"]).is_ok(),
            Manager::Launchd => run("launchctl", &["print", &domain()]).is_ok(),
        }
    }

    /// Tells whether anything changed. A service that cannot be enabled is taken out again.
    pub fn install(&self, binary: &Path) -> Result<bool> {
        let (file, text) = (self.file(), self.text(binary));
        if fs::read_to_string(&file).is_ok_and(|old| old == text) {
            return Ok(false);
        }
        replace_file(&file, text.as_bytes()).with_context(|| format!("cannot write {}", file.display()))?;
        let enabled = match self.manager {
            Manager::Systemd => run("systemctl", &["--user", "daemon-reload"])
                .and_then(|()| run("systemctl", &["--user", "enable", UNIT])),
            Manager::Launchd => {
                // It fails when nothing was loaded, which is the usual case.
                let _ = run("launchctl", &["bootout", &job()]);
                run("launchctl", &["bootstrap", &domain(), &file.to_string_lossy()])
            }
        };
        enabled.map(|()| true).inspect_err(|_| _ = fs::remove_file(&file))
    }

    pub fn start(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => run("systemctl", &["--user", "start", UNIT]),
            Manager::Launchd => run("launchctl", &["kickstart", &job()]),
        }
    }

    pub fn remove(&self) -> Result<()> {
        // The manager may be gone or may never have loaded it. The file is what brings it back.
        let _ = match self.manager {
            Manager::Systemd => run("systemctl", &["--user", "disable", "--now", UNIT]),
            Manager::Launchd => run("launchctl", &["bootout", &job()]),
        };
        fs::remove_file(self.file()).with_context(|| format!("cannot remove {}", self.file().display()))
    }

    fn home_setting(&self) -> String {
        self.setting("CREEL_HOME", &self.home.folder.to_string_lossy())
    }

    fn setting(&self, name: &str, value: &str) -> String {
        match self.manager {
            Manager::Systemd => format!("Environment=\"{name}={}\"\n", unit_text(value)),
            Manager::Launchd => format!("<key>{name}</key><string>{}</string>", xml_text(value)),
        }
    }

    fn text(&self, binary: &Path) -> String {
        let others: String =
            passed_on(&["PATH"]).iter().map(|(name, value)| self.setting(name, value)).collect();
        let (binary, environment) = (binary.to_string_lossy(), self.home_setting() + &others);
        match self.manager {
            // By default systemd signals the devices' links along with the daemon, which needs them to turn things
            // off, and may stop the daemon when one of its children runs out of memory.
            Manager::Systemd => format!(
                "[Unit]\nDescription=Creel, the guard for OpenClaw\nBefore=openclaw-gateway.service\n\n\
                 [Service]\nExecStart=\"{}\" serve\n{environment}Restart=on-failure\nRestartSec=1\n\
                 KillMode=mixed\nOOMPolicy=continue\n\n\
                 [Install]\nWantedBy=default.target\n",
                unit_text(&binary),
            ),
            // launchd throttles any other type of process, and every call waits for this one.
            Manager::Launchd => format!(
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n\
                 <key>Label</key><string>{LABEL}</string>\n\
                 <key>ProgramArguments</key><array><string>{}</string><string>serve</string></array>\n\
                 <key>EnvironmentVariables</key><dict>{environment}</dict>\n\
                 <key>StandardErrorPath</key><string>{}</string>\n\
                 <key>ProcessType</key><string>Interactive</string>\n\
                 <key>RunAtLoad</key><true/>\n<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>\n\
                 </dict>\n</plist>\n",
                xml_text(&binary),
                xml_text(&self.home.daemon_log().to_string_lossy()),
            ),
        }
    }
}

/// All that the daemon takes from the environment of whoever starts it, with `more`. A Gateway's holds its keys.
pub fn passed_on(more: &[&str]) -> BTreeMap<String, String> {
    const NAMES: [&str; 7] = [
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "NO_PROXY",
        "OPENCLAW_NIX_MODE",
        "OPENCLAW_CONFIG_READONLY",
    ];
    let names = NAMES
        .iter()
        .chain(&crate::openclaw::LOCATION_VARIABLES)
        .chain(more)
        .flat_map(|name| [name.to_string(), name.to_lowercase()]);
    names.filter_map(|name| Some((env::var(&name).ok()?, name))).map(|(value, name)| (name, value)).collect()
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn job() -> String {
    format!("{}/{LABEL}", domain())
}

fn unit_text(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%")
}

fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn run(program: &str, args: &[&str]) -> Result<()> {
    let output = Command::new(program)
        .args(args)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "`{program} {}` failed: {}",
        args.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_stay_text() {
        let home = Home { folder: "/h/50% \"a\" <b>&".into(), user: "/h".into() };
        let text = |manager| Service { manager, home: &home }.text(Path::new("/h/my bin/creel"));
        assert!(text(Manager::Systemd).contains(
            "ExecStart=\"/h/my bin/creel\" serve\nEnvironment=\"CREEL_HOME=/h/50%% \\\"a\\\" <b>&\"\n"
        ));
        assert!(
            text(Manager::Launchd)
                .contains("<key>CREEL_HOME</key><string>/h/50% \"a\" &lt;b&gt;&amp;</string>")
        );
    }
}
