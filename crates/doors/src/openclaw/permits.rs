//! The permits of `exec` calls that have not started yet. When OpenClaw starts one, it no longer knows the call.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use creel_guard::{Permit, Trace};
use creel_policy::Call;
use parking_lot::Mutex;

use super::tools::{Params, launches};

/// More than wait at once. Those of commands that ran in a container are never used.
const MAX_PERMITS: usize = 64;
/// OpenClaw's own approval may come half an hour later.
const LIFE: Duration = Duration::from_hours(1);
/// Linux starts no command that is longer.
const MAX_COMMAND_BYTES: usize = 128 << 10;
const PATH_PREFIX: &str =
    r#"export PATH="${OPENCLAW_PREPEND_PATH}${PATH:+:$PATH}"; unset OPENCLAW_PREPEND_PATH; "#;

#[derive(Default)]
pub(crate) struct Permits {
    waiting: Mutex<VecDeque<Waiting>>,
    last_workspace: Mutex<Option<String>>,
}

/// A command's session, as far as OpenClaw tells, and its working folder.
type Whence<'a> = (Option<&'a str>, &'a str);

pub(crate) struct Waiting {
    pub(crate) permit: Permit,
    pub(crate) call: Call,
    pub(crate) trace: Trace,
    command: String,
    /// Where it is to start, if the call says.
    folder: String,
    since: Instant,
}

/// The variables that the call sets for its command.
pub(crate) fn assigned(call: &Call) -> Vec<String> {
    Params(&call.params).environment().into_keys().collect()
}

impl Permits {
    pub(crate) fn keep(&self, permit: Permit, call: Call, trace: Trace) {
        let Some(launch) =
            launches(Params(&call.params)).pop().filter(|launch| launch.command.len() <= MAX_COMMAND_BYTES)
        else {
            return;
        };
        let own = call.folder.as_ref().unwrap_or(&call.workspace);
        let folder =
            std::path::Path::new(own).join(launch.folder.unwrap_or_default()).to_string_lossy().into_owned();
        *self.last_workspace.lock() = Some(call.workspace.clone());
        let mut waiting = self.waiting.lock();
        waiting.push_back(Waiting {
            permit,
            call,
            trace,
            command: launch.command.trim().into(),
            folder,
            since: Instant::now(),
        });
        if waiting.len() > MAX_PERMITS {
            waiting.pop_front();
        }
    }

    /// The permit for exactly this command. Of several, the latest that comes from the same place.
    pub(crate) fn take(&self, command: &str, whence: Whence<'_>) -> Option<Waiting> {
        self.take_by(whence, |waiting| waiting.command == command.trim())
    }

    /// The permit that a command most likely has, when OpenClaw has rewritten it by its allow list.
    pub(crate) fn take_likely(&self, command: &str, whence: Whence<'_>) -> Option<Waiting> {
        let words = |text: &str| {
            text.split(|c: char| !c.is_alphanumeric())
                .filter(|word| !word.is_empty())
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let given = words(command);
        self.take_by(whence, |waiting| {
            let mut given = given.iter();
            words(&waiting.command).iter().all(|word| given.any(|own| own == word))
        })
    }

    fn take_by(&self, (session, folder): Whence<'_>, fits: impl Fn(&Waiting) -> bool) -> Option<Waiting> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|waiting| waiting.since.elapsed() < LIFE);
        let fitting: Vec<usize> = (0..waiting.len()).filter(|index| fits(&waiting[*index])).collect();
        let nearness = |index: &usize| {
            let other = &waiting[*index];
            (other.call.session.as_deref() == session, creel_guard::real(other.folder.as_ref()) == folder)
        };
        let index = if let [only] = fitting[..] { only } else { fitting.into_iter().max_by_key(nearness)? };
        waiting.remove(index)
    }

    /// For a command that comes with no permit.
    pub(crate) fn last_workspace(&self) -> Option<String> {
        self.last_workspace.lock().clone()
    }

    /// The call has ended, so its permit is of no more use.
    pub(crate) fn discard(&self, decision: u64) {
        self.waiting.lock().retain(|waiting| waiting.permit.decision() != decision);
    }
}

/// The call's own command, out of the lines that OpenClaw puts around it.
pub(crate) fn unwrapped(text: &str) -> String {
    let evaluated = || {
        let (head, quoted) = text.strip_prefix("if [ -r '")?.split_once("\neval '")?;
        let mut lines = head.lines();
        let is_setup = lines.next()?.ends_with(".sh'; fi")
            && lines.all(|line| line.starts_with("export ") || line.starts_with("unset "));
        let pieces: Vec<&str> = quoted.strip_suffix('\'')?.split(r"'\''").collect();
        (is_setup && pieces.iter().all(|piece| !piece.contains('\''))).then(|| pieces.join("'"))
    };
    let command = evaluated().unwrap_or_else(|| text.to_owned());
    command.strip_prefix(PATH_PREFIX).map(str::to_owned).unwrap_or(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openclaws_own_lines_are_taken_off() {
        let head = "if [ -r '/s/a.sh' ]; then . '/s/a.sh'; fi\nexport PATH='/bin'\nunset GOPATH\n";
        assert_eq!(
            unwrapped(&format!("{head}eval '{PATH_PREFIX}echo '\\''a\neval '\\''b'")),
            "echo 'a\neval 'b"
        );
        assert_eq!(unwrapped(&format!("{PATH_PREFIX}ls")), "ls");
        for other in
            [format!("{head}make\neval 'ls'"), format!("{head}eval 'ls'; make ''"), "eval 'ls'".to_owned()]
        {
            assert_eq!(unwrapped(&other), other);
        }
    }
}
