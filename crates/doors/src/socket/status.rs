//! What the daemon says of itself.

use std::sync::Arc;

use super::{DaemonStatus, Door};
use crate::credentials::stray_tables;
use crate::{binary, intaris};

impl Door {
    pub(crate) fn status(self: &Arc<Self>) -> DaemonStatus {
        let stored = self
            .guard
            .rules()
            .and_then(|rules| Ok((rules, self.guard.alarms()?, self.guard.recorder().health()?)));
        let record_problem = stored.as_ref().err().map(ToString::to_string);
        let ((rules, settings_problem), alarms, ()) = stored.unwrap_or_default();
        self.follow_listen();
        self.follow_notifiers();
        self.follow_servers();
        // A record that cannot be written is reported above.
        let _ = self.follow_hub();
        let notifiers = self.notifiers.status(&self.guard);
        let http = self.http.lock();
        let http = http.as_ref().map(|(_, server)| server.as_ref());
        DaemonStatus {
            pid: std::process::id(),
            build: self.build.clone(),
            url: http.and_then(Result::ok).map(|server| format!("http://{}", server.address)),
            http_problem: http.and_then(Result::err).cloned(),
            mode: self.guard.settings(|settings| settings.mode),
            profile: self.guard.settings(|settings| settings.sandbox.profile),
            is_filtered: self.guard.settings(|settings| settings.sandbox.is_filtered()),
            ability: self.guard.ability(),
            rules,
            settings_problem,
            record_problem,
            lists: self.guard.lists(),
            holds: self.guard.holds().len(),
            alarms,
            notifiers,
            notes: [
                self.version_notes(),
                self.proxy.notes(self),
                self.guard.settings(|settings| stray_tables(&self.home, settings)),
            ]
            .concat(),
            reviewer: self.guard.reviewer_status(),
            watch: self.watch_status(),
            hub: self.hub_status(),
            containments: self.guard.containments(),
            intaris_sessions: intaris::open_sessions(self),
            device_notes: self.device_statuses().iter().flat_map(|device| device.notes()).collect(),
            remotes: self.remotes.status(),
            checked_in: self.checked_in.lock().iter().map(|(pid, _)| *pid).collect(),
        }
    }

    fn version_notes(&self) -> Vec<String> {
        let checked_in = self.checked_in.lock().clone();
        let outdated =
            checked_in.iter().find(|(pid, _)| !checked_in.contains(&(*pid, true))).map(|(pid, _)| {
                format!("the Gateway (process {pid}) runs the plugin of another version of Creel; restart it")
            });
        let replaced = (binary::build() != self.build).then(|| {
            format!("{} was replaced after the daemon started; run `creel setup`", binary::path().display())
        });
        replaced.into_iter().chain(outdated).collect()
    }
}
