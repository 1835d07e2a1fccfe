//! The `command` and `ssh` keys.

use creel_effects::Launch;
use creel_policy::Verdict;

use super::{Compiler, except, owned};
use crate::fence::keys::{self, Key};

/// What `command.useDefaults` denies. `mkfs` stands for `mkfs.ext4` and its kin too.
const DEFAULTS: &[&str] = &[
    "shutdown",
    "reboot",
    "halt",
    "poweroff",
    "init 0",
    "init 6",
    "systemctl poweroff",
    "systemctl reboot",
    "systemctl halt",
    "insmod",
    "rmmod",
    "modprobe",
    "kexec",
    "mkfs",
    "fdisk",
    "parted",
    "dd if=*",
    "docker run -v /:/*",
    "docker run --privileged",
    "chroot",
    "unshare",
    "nsenter",
];

impl Compiler<'_> {
    pub(super) fn commands(&mut self) {
        let (allowed, denied) = (self.patterns(keys::ALLOW_COMMANDS), self.patterns(keys::DENY_COMMANDS));
        let defaults =
            owned(if self.settings.choice(keys::USE_DEFAULTS) == Some(false) { &[] } else { DEFAULTS });
        let here = ("where", &owned(&["!ssh"])[..]);
        self.deny("command-deny", keys::DENY_COMMANDS, &[("command", &except(&denied, &allowed)), here]);
        self.deny("command-defaults", keys::USE_DEFAULTS, &[("command", &except(&defaults, &allowed)), here]);
        let allowed = self.if_trusted(keys::ALLOW_COMMANDS, allowed);
        self.allow("command-allow", keys::ALLOW_COMMANDS, &[("command", &allowed), here]);
        self.ssh(&[denied, defaults].concat());
    }

    fn ssh(&mut self, denied_here: &[String]) {
        let (allowed, denied) = (self.list(keys::SSH_ALLOWED_HOSTS), self.list(keys::SSH_DENIED_HOSTS));
        if allowed.is_empty() && denied.is_empty() {
            return;
        }
        let (ssh, local, any) = (owned(&["ssh"]), owned(&["local"]), owned(&["*"]));
        let (client, here, there) = (("command", &ssh[..]), ("where", &local[..]), ("where", &ssh[..]));
        self.deny("ssh-denied-host", keys::SSH_DENIED_HOSTS, &[client, here, ("host", &denied)]);
        if !allowed.is_empty() {
            let others = except(&any, &allowed);
            self.deny_unlisted("ssh-other-host", keys::SSH_ALLOWED_HOSTS, &[client, here, ("host", &others)]);
        }
        if self.settings.is_on(keys::SSH_INHERIT_DENY) {
            let reason = "Fence's `ssh.inheritDeny` denies there what is denied here.";
            self.rule("ssh-inherited", Verdict::Deny, reason, &[("command", denied_here), there]);
        }
        let denied = self.patterns(keys::SSH_DENIED_COMMANDS);
        self.deny("ssh-denied-command", keys::SSH_DENIED_COMMANDS, &[("command", &denied), there]);
        if !self.settings.is_on(keys::SSH_ALL_COMMANDS) {
            let others = except(&any, &self.patterns(keys::SSH_ALLOWED_COMMANDS));
            self.deny_unlisted(
                "ssh-other-command",
                keys::SSH_ALLOWED_COMMANDS,
                &[("command", &others), there],
            );
        }
    }

    fn patterns(&mut self, key: Key) -> Vec<String> {
        let is_operator = |word: &str| ["|", "||", "&&", ";", ">", ">>"].contains(&word);
        let each = self.settings.texts(key).map(|rule| {
            if rule.split_whitespace().any(is_operator) {
                self.warnings.push(format!(
                    "`{rule}` in `{}` matches nothing, since each command is judged alone; list one program's words",
                    key.name
                ));
            }
            pattern(rule)
        });
        each.collect()
    }
}

/// Fence takes a rule's words as they stand, so all that a shell would act on is quoted.
fn pattern(rule: &str) -> String {
    let each = words(rule).into_iter().enumerate().map(|(position, mut word)| {
        if position > 0 && word.ends_with('=') {
            word.push('*');
        }
        // The command's `~` is expanded before it is compared, so the pattern's must be too.
        let is_plain =
            |c: char| c.is_ascii_alphanumeric() || "-_./:*~".contains(c) || c == '=' && position > 0;
        match word.chars().all(is_plain) && !word.is_empty() {
            true => word,
            false => Launch::of_words([word.as_str()]).command.to_string(),
        }
    });
    each.collect::<Vec<_>>().join(" ")
}

/// Splits at spaces outside quotes.
fn words(rule: &str) -> Vec<String> {
    let mut quote = None;
    let mut words = vec![String::new()];
    // Text that is pasted from a page may have non-breaking spaces.
    for c in rule.chars().map(|c| if c.is_whitespace() { ' ' } else { c }) {
        match (quote, c, words.last_mut()) {
            (None, '\'' | '"', _) => quote = Some(c),
            (Some(open), ..) if open == c => quote = None,
            (None, ' ', Some(word)) if word.is_empty() => {}
            (None, ' ', _) => words.push(String::new()),
            (.., word) => word.into_iter().for_each(|word| word.push(c)),
        }
    }
    words
}
