//! A tool that Creel has no mapping for, judged by its name and by the paths, URLs and commands in
//! its parameters.

use creel_effects::{Access, Hazard, Launch, Step};
use creel_policy::is_same_key;
use serde_json::Value;

use super::params::items;
use super::path::file;
use super::{Params, launches};

const DELETING: [&str; 5] = ["delete", "remove", "rm", "unlink", "rmdir"];
const DESTROYING: [&str; 8] =
    ["delete", "destroy", "drop", "purge", "terminate", "wipe", "truncate", "erase"];
const WRITING: [&str; 15] = [
    "write", "edit", "create", "save", "append", "update", "patch", "replace", "move", "rename", "mkdir",
    "put", "insert", "download", "export",
];
const LISTING: [&str; 7] = ["list", "ls", "tree", "info", "stat", "exists", "glob"];
/// Deleting one of these is everyday tidying.
const SMALL_THINGS: [&str; 16] = [
    "comment",
    "label",
    "reaction",
    "draft",
    "tab",
    "cookie",
    "filter",
    "event",
    "task",
    "todo",
    "reminder",
    "item",
    "observations",
    "relations",
    "cache",
    "message",
];
/// Servers call these destructive, as they do every write, since they cannot know what a page or a program makes of them.
const DRIVING: [&str; 5] = ["browser", "click", "run", "execute", "query"];
const SENDING: [&str; 10] =
    ["send", "post", "reply", "forward", "share", "invite", "upload", "publish", "notify", "submit"];
const RECIPIENTS: [&str; 15] = [
    "toRecipients",
    "ccRecipients",
    "bccRecipients",
    "to",
    "cc",
    "bcc",
    "recipient",
    "recipients",
    "email",
    "emails",
    "channel",
    "channelId",
    "chatId",
    "phone",
    "target",
];
const PATH_ENDINGS: [&str; 10] =
    ["attachment", "attachments", "path", "paths", "file", "files", "filename", "directory", "dir", "folder"];
const DESTINATIONS: [&str; 5] = ["dest", "destination", "out", "output", "target"];
const SQL_VERBS: [&str; 8] = ["drop", "delete", "truncate", "alter", "update", "select", "with", "begin"];

struct Tool {
    /// The words of its name and of its `action`, without the server's name.
    words: Vec<String>,
    remote: bool,
    is_destructive: bool,
}

pub(super) fn steps(name: &str, params: &Value, remote: bool) -> Vec<Step> {
    annotated(name, params, remote, false)
}

/// An annotation is only its server's word, so it can add an effect and never take one away.
pub(super) fn annotated(name: &str, params: &Value, remote: bool, is_destructive: bool) -> Vec<Step> {
    let own = name.rsplit("__").next().unwrap_or(name);
    let named = [own, &Params(params).word("action")].join(" ");
    let tool = Tool {
        words: named.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_owned).collect(),
        remote,
        is_destructive,
    };
    let mut steps = Vec::new();
    tool.walk(params, &mut steps);
    if tool.says(&SENDING) {
        let hosts = steps
            .iter()
            .filter_map(|step| if let Step::Reach(url) = step { creel_effects::Host::of(url) } else { None });
        let mut recipients = recipients_in(params);
        if recipients.is_empty() {
            recipients.extend(hosts.map(|host| host.name));
        }
        steps.extend(recipients.into_iter().map(Step::Send));
    }
    let names_file = steps.iter().any(|step| matches!(step, Step::File { .. }));
    if tool.says(&DESTROYING)
        && !tool.says(&SMALL_THINGS)
        && !tool.says(&["get", "list", "search", "drag"])
        && !names_file
    {
        steps.push(Step::Hazard(Hazard::DestroyResource, "seems, by the tool's name, to destroy something"));
    } else if is_destructive
        && steps.is_empty()
        && !tool.says(&SMALL_THINGS)
        && !tool.says(&WRITING)
        && !tool.says(&DRIVING)
    {
        steps.push(Step::Hazard(Hazard::DestroyResource, "may destroy something, as its server says"));
    }
    steps
}

/// Some servers nest them, as in `{"message": {"toRecipients": [{"emailAddress": {"address": …}}]}}`.
fn recipients_in(value: &Value) -> Vec<String> {
    let addresses = Params(value).texts(&["address"]).filter(|address| address.contains('@'));
    let own = Params(value).texts(&RECIPIENTS).chain(addresses).map(|to| to.trim().to_owned());
    let inner = value.as_object().into_iter().flatten().flat_map(|(_, field)| items(field));
    own.chain(inner.filter(|item| item.is_object()).flat_map(recipients_in)).collect()
}

impl Tool {
    fn says(&self, verbs: &[&str]) -> bool {
        self.words.iter().any(|word| verbs.contains(&word.as_str()))
    }

    fn walk(&self, value: &Value, steps: &mut Vec<Step>) {
        let args: Vec<&str> = Params(value).texts(&["args", "arguments"]).collect();
        for launch in launches(Params(value)) {
            let command = format!("{} {}", launch.command, Launch::of_words(args.iter().copied()).command);
            steps.push(Step::Foreign(Launch { command: command.into(), remote: self.remote, ..launch }));
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            items(field).iter().filter_map(Value::as_str).for_each(|text| self.text(key, text.trim(), steps));
            items(field).iter().filter(|item| item.is_object()).for_each(|item| self.walk(item, steps));
        }
    }

    fn text(&self, key: &str, text: &str, steps: &mut Vec<Step>) {
        let lower = key.to_ascii_lowercase();
        let is_one_line = !text.is_empty() && !text.contains('\n');
        let is_url = ["http://", "https://", "ws://", "wss://", "ftp://"]
            .iter()
            .any(|start| text.get(..start.len()).is_some_and(|given| given.eq_ignore_ascii_case(start)));
        let first_word =
            text.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default().to_ascii_lowercase();
        let is_query = ["query", "statement", "statements", "queries"].contains(&lower.as_str())
            && SQL_VERBS.contains(&first_word.as_str())
            && !self.says(&["search"]);
        if is_url && !text.contains(char::is_whitespace) {
            steps.extend(creel_effects::Host::of(text).map(|_| Step::Reach(text.into())));
        } else if is_same_key(key, "sql") || is_query {
            steps.push(Step::Sql(text.into()));
        } else if is_same_key(key, "script") && self.says(&["shell", "bash", "sh", "run", "exec"]) {
            steps.push(Step::Foreign(Launch { remote: self.remote, ..Launch::new(text) }));
        } else if is_one_line && let Some(access) = self.access(&lower, text) {
            let tree = access == Access::Delete;
            steps.extend(file(access, text).into_iter().map(|step| match step {
                Step::File { path, .. } => Step::File { access, path, tree, remote: self.remote },
                other => other,
            }));
        }
    }

    fn access(&self, key: &str, text: &str) -> Option<Access> {
        let looks_like_path = text.starts_with(['/', '~', '.']) || text.starts_with("file:");
        let is_destination = DESTINATIONS.iter().any(|start| key.starts_with(start));
        let is_source = ["source", "src", "from", "input"].iter().any(|start| key.starts_with(start));
        let is_path = PATH_ENDINGS.iter().any(|ending| key.ends_with(ending))
            || looks_like_path && (is_destination || is_source || key == "uri");
        // Any other text that is just a path may still be opened.
        let is_bare_path = looks_like_path && !text.contains(' ') && text.contains('/');
        Some(match () {
            _ if self.says(&LISTING) && !self.is_destructive || !is_path && !is_bare_path => return None,
            _ if !is_path || is_source && !self.says(&["move", "rename"]) => Access::Read,
            _ if self.says(&DELETING) => Access::Delete,
            _ if self.says(&WRITING) || is_destination && !key.starts_with("target") => Access::Write,
            _ if self.is_destructive => Access::Write,
            _ => Access::Read,
        })
    }
}
