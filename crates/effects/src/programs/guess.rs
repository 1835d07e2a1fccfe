//! A reading of commands that nothing describes, from the conventions that most programs share.

use super::Arguments;
use crate::analysis::Analysis;
use crate::paths::{base_name, below};
use crate::shell::Stream;
use crate::{Access, Class, Hazard, Zone, hole};

/// `gcloud beta container node-pools delete` has its verb this far in.
const MAX_VERB_POSITION: usize = 6;
const DESTROYING: [&str; 14] = [
    "delete",
    "destroy",
    "drop",
    "purge",
    "terminate",
    "wipe",
    "truncate",
    "erase",
    "teardown",
    "nuke",
    "obliterate",
    "deprovision",
    "flushall",
    "deregister",
];
/// These destroy something only after a noun: alone, they usually act on a local package.
const DESTROYING_A_NOUN: [&str; 8] = ["empty", "remove", "rm", "del", "prune", "flush", "reset", "revoke"];
const DESTROYING_OPTIONS: [&str; 8] = [
    "--destroy",
    "--wipe",
    "--purge",
    "--erase",
    "--delete-all",
    "--drop-all",
    "--drop-database",
    "--factory-reset",
];
/// A program with one of these in its name takes words to look for.
const SEARCHING: [&str; 8] = ["search", "find", "grep", "lookup", "query", "test", "tests", "runtests"];
/// After one of these, the words are data.
const HARMLESS: [&str; 24] = [
    "list",
    "ls",
    "get",
    "show",
    "describe",
    "help",
    "search",
    "view",
    "status",
    "explain",
    "create",
    "new",
    "add",
    "generate",
    "install",
    "uninstall",
    "test",
    "grep",
    "find",
    "docs",
    "send",
    "ask",
    "say",
    "completion",
];
/// What a tool keeps on this machine and can make again.
const LOCAL_NOUNS: [&str; 22] = [
    "cache",
    "caches",
    "config",
    "plugin",
    "plugins",
    "extension",
    "package",
    "packages",
    "alias",
    "hook",
    "hooks",
    "context",
    "profile",
    "dependency",
    "deps",
    "toolchain",
    "tool",
    "temp",
    "tmp",
    "label",
    "tag",
    "lock",
];
const DATA_NOUNS: [&str; 8] =
    ["db", "database", "databases", "table", "tables", "schema", "collection", "index"];
const REHEARSALS: [&str; 7] =
    ["--dry-run", "--dryrun", "--what-if", "--preview", "--simulate", "--noop", "--help"];
/// With a value, these name a host and a file.
const REHEARSALS_IF_BARE: [&str; 2] = ["-h", "--plan"];
/// A verb after one of these is not its value.
const CONFIRMING: [&str; 6] = ["-f", "--auto-approve", "--assume-yes", "--confirm", "--noconfirm", "--all"];
/// Parts of the names of options whose file a program uses itself.
const LOADING_OPTIONS: [&str; 7] = ["key", "cert", "cred", "ident", "env", "config", "token"];
/// A wrapper that Creel does not know is still caught when it is given one of these.
const WRAPPED: [&str; 4] = ["sudo", "sh", "bash", "zsh"];

impl Analysis<'_> {
    pub(super) fn undescribed(&mut self, program: &str, args: &[String], input: &Stream) {
        let arguments = self.setting.catalog.read("", args);
        // A project's own script is the project's business, and is read when it can be.
        let is_in = |folder: &String| *folder != self.setting.places.home && below(program, folder).is_some();
        let is_installed = !program.contains('/')
            || program.starts_with(['/', '@']) && !self.workspaces.iter().any(is_in)
            || ["/.bin/", "venv/bin/"].iter().any(|folder| program.contains(folder));
        if is_installed && !words_of(base_name(program)).iter().any(|word| SEARCHING.contains(&word.as_str()))
        {
            self.guess_from_verbs(&arguments);
            if let Some(option) =
                DESTROYING_OPTIONS.iter().find(|option| arguments.has(option) && !is_rehearsal(&arguments))
            {
                self.hazard(
                    Hazard::DestroyResource,
                    format!("seems to destroy something: it has the option `{option}`"),
                );
            }
            if args.first().is_some_and(|verb| verb == "publish") && !is_rehearsal(&arguments) {
                self.hazard(Hazard::Publish, "seems to publish something: its subcommand says so");
            }
        }
        let starts_command = |(at, arg): &(usize, &String)| {
            let next = args.get(at + 1).map_or("", String::as_str);
            *at > 0 && args[at - 1] == "--" && self.is_known_program(base_name(arg))
                || WRAPPED.contains(&arg.as_str())
                    && (next == "-c" || *arg == "sudo" && self.is_known_program(next))
                || *arg == "rm" && next.starts_with('-') && next.contains(['r', 'R'])
        };
        let own = args.iter().enumerate().find(starts_command).map_or(args.len(), |(at, _)| at);
        self.guess_from_values(&args[..own]);
        self.subshell(|this| {
            this.context.lenient = true;
            this.run(args[own..].to_vec(), input)
        });
    }

    pub(super) fn guess_from_values(&mut self, args: &[String]) {
        for (at, arg) in args.iter().enumerate() {
            let (option, value) =
                arg.split_once('=').unwrap_or((at.checked_sub(1).map_or("", |before| &args[before]), arg));
            self.guess_from_value(option, value);
        }
    }

    /// Notes a URL, or a path. The program loads it; a credential from elsewhere it may also print or send.
    fn guess_from_value(&mut self, option: &str, value: &str) {
        if value.contains(char::is_whitespace) || !value.contains(['/', '.']) {
            return;
        }
        if value.contains("://") {
            self.reach(value);
        } else if let Some(target) = self.target(Access::Read, value.trim_start_matches('@'), false) {
            let own = matches!(target.zone, Zone::Workspace | Zone::Temp | Zone::Unresolved)
                && target.alias.is_none();
            let loads = own
                || option == "-i"
                || option.starts_with('-') && LOADING_OPTIONS.iter().any(|part| option.contains(part));
            let is_secret = target.guarded || target.class == Some(Class::Credential);
            if is_secret || value.contains('/') || value.ends_with(char::is_alphabetic) {
                self.emit_file(if loads || !is_secret { Access::Load } else { Access::Read }, target);
            }
        }
    }

    pub(super) fn guess_from_verbs(&mut self, arguments: &Arguments<'_>) {
        if is_rehearsal(arguments) {
            return;
        }
        let mut nouns: Vec<String> = Vec::new();
        // A last word after an option is that option's value, as in `-k delete`.
        let is_confirmed =
            |word| CONFIRMING.iter().any(|option| arguments.possible_values(option).any(|next| next == word));
        let words = arguments
            .words
            .split_last()
            .filter(|(last, _)| last.doubtful && !is_confirmed(last.text))
            .map_or(&arguments.words[..], |(_, words)| words);
        for word in words.iter().take(MAX_VERB_POSITION) {
            let parts = words_of(word.text);
            let is_name = word.text.chars().all(|c| c.is_ascii_alphanumeric() || ":-_".contains(c));
            if !is_name || HARMLESS.contains(&parts[0].as_str()) && !word.text.contains(':') {
                if word.doubtful {
                    continue;
                }
                return;
            }
            let has_noun = !nouns.is_empty() || parts.len() > 1;
            let destroys = |verb: &&String| {
                DESTROYING.contains(&verb.as_str()) || has_noun && DESTROYING_A_NOUN.contains(&verb.as_str())
            };
            let batch = parts.get(1).filter(|_| parts[0] == "batch");
            if let Some(verb) = parts.first().into_iter().chain(parts.last()).chain(batch).find(destroys) {
                let is_among = |list: &[&str]| {
                    nouns.last().into_iter().chain(&parts).any(|noun| list.contains(&noun.as_str()))
                };
                if !is_among(&LOCAL_NOUNS) || nouns.is_empty() && parts.len() == 1 {
                    let hazard =
                        if is_among(&DATA_NOUNS) { Hazard::DestroyData } else { Hazard::DestroyResource };
                    self.hazard(
                        hazard,
                        format!("seems to destroy something: its subcommand says `{}`", hole::show(verb)),
                    );
                }
                return;
            }
            if !word.doubtful {
                nouns.extend(parts);
            }
        }
    }
}

fn is_rehearsal(arguments: &Arguments<'_>) -> bool {
    let is_no_value = |word: &str| word.starts_with('-') || word == "true" || DESTROYING.contains(&word);
    let is_bare = |option: &&str| arguments.has(option) && arguments.possible_values(option).all(is_no_value);
    REHEARSALS.iter().any(|option| arguments.has(option)) || REHEARSALS_IF_BARE.iter().any(is_bare)
}

/// The lower-case words of `db:drop`, `delete-cluster` or `DeleteStack`. There is always one.
fn words_of(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut after_lower = false;
    for c in name.chars().take(128) {
        if ":-_".contains(c) || after_lower && c.is_ascii_uppercase() {
            words.push(String::new());
        }
        words
            .last_mut()
            .into_iter()
            .filter(|_| !":-_".contains(c))
            .for_each(|word| word.push(c.to_ascii_lowercase()));
        after_lower = c.is_ascii_lowercase();
    }
    words
}
