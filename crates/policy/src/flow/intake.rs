//! What a permitted call brings into its session.

use creel_effects::{Access, Action, Host, Places, Run, Scope, Target, Zone, base_name, below, hole};

use super::{FlowSettings, Mark, Marks, is_among};
use crate::{Call, Decision, usual_tool_name};

/// Their results are written by strangers, or by other agents.
const FOREIGN_TOOLS: &str = "web_search x_search browser sessions_history sessions_search conversations_turn";
const PRIVATE_TOOLS: &str = "memory_search memory_get sessions_history sessions_search";
/// In the name of an MCP server or of its tool.
const PRIVATE_WORDS: &str = "mail gmail email inbox outlook calendar contacts drive gdrive notes notion slack crm sql postgres database db \
    files filesystem file memory bank health";
const MAIL_PROGRAMS: &str = "himalaya gog mutt neomutt notmuch mu imsg wacli signal-cli";
const FEED_PROGRAMS: &str = "blogwatcher summarize xurl bird newsboat mcporter trello";
const PRIVATE_PROGRAMS: &str = "psql mysql mariadb sqlite3 duckdb mongosh redis-cli memo grizzly obsidian obsidian-cli remindctl things \
    khal khard pbpaste printenv";
const FORGE_PROGRAMS: &str = "gh glab";
const FORGE_READING: &str = "view list search api diff";
const PRIVATE_ENDINGS: &str =
    "md txt csv tsv pdf doc docx xls xlsx ods odt rtf db sqlite sqlite3 eml mbox vcf ics log json jsonl";
const PROJECT_FILES: &str =
    "readme changelog contributing license package package-lock tsconfig composer requirements cmakelists";
const INBOXES: [&str; 3] = ["/Downloads/", "/media/inbound/", "/Maildir/"];

pub struct Intake<'a> {
    pub marks: Marks,
    /// The files that it reads and writes on this machine.
    pub read: Vec<&'a Target>,
    pub written: Vec<&'a Target>,
}

impl<'a> Intake<'a> {
    pub fn of(call: &Call, decision: &'a Decision, places: &Places, settings: &FlowSettings) -> Self {
        let mut intake = Self { marks: Marks::default(), read: Vec::new(), written: Vec::new() };
        let Marks { untrusted, private, local, .. } = &mut intake.marks;
        let set = |mark: &mut Option<Mark>, from: &str| {
            _ = mark.get_or_insert_with(|| Mark::new(&hole::show(from), 0))
        };
        for finding in &decision.findings {
            match &finding.effect.action {
                Action::Fetch(host) | Action::Reach(host) if is_foreign(host) => set(untrusted, &host.name),
                Action::Run(run) => {
                    let is_mail = is_among(MAIL_PROGRAMS, run.name());
                    if is_mail || is_among(FEED_PROGRAMS, run.name()) || reads_forge(run) {
                        set(untrusted, run.name());
                    }
                    if is_mail || is_among(PRIVATE_PROGRAMS, run.name()) {
                        set(private, run.name());
                    }
                }
                Action::File(_, Target { zone: Zone::Remote | Zone::Stream, .. }) => {}
                Action::File(Access::Write, target) => intake.written.push(target),
                Action::File(Access::Read | Access::Load, target) => {
                    let path = &target.path;
                    set(local, base_name(path));
                    if INBOXES.iter().any(|inbox| path.contains(inbox)) || path.ends_with(".eml") {
                        set(untrusted, base_name(path));
                    }
                    let is_personal = target.zone == Zone::Outside && below(path, &places.home).is_some();
                    if target.holds_secrets() || is_personal || !is_code(path) {
                        set(private, base_name(path));
                    }
                    intake.read.push(target);
                }
                _ => {}
            }
        }
        if call.tool == "exec" || crate::own_tools::is_own(&call.tool) {
            return intake;
        }
        let tool = usual_tool_name(&call.tool);
        let is_served = tool.contains("__");
        let reads_chat =
            tool == "message" && is_among("read search", call.params["action"].as_str().unwrap_or_default());
        if (is_served || reads_chat || is_among(FOREIGN_TOOLS, &tool)) && !settings.trusts(&tool) {
            set(untrusted, &tool);
        }
        let scheme = call.params["uri"].as_str().and_then(|uri| uri.split(':').next()).unwrap_or_default();
        let is_private = is_served && (is_private_store(&tool) || is_private_store(scheme));
        if reads_chat || is_among(PRIVATE_TOOLS, &tool) || is_private {
            set(private, &tool);
        }
        intake
    }
}

/// Whether a file or folder looks like part of a program, and not like someone's notes or data.
pub fn is_code(path: &str) -> bool {
    let (stem, ending) = base_name(path).rsplit_once('.').unwrap_or_default();
    !is_among(PRIVATE_ENDINGS, ending) || is_among(PROJECT_FILES, stem) || path.contains("/node_modules/")
}

/// By the name of an MCP server's tool, or of a URI's scheme.
pub(super) fn is_private_store(name: &str) -> bool {
    name.split(['_', '-']).any(|word| is_among(PRIVATE_WORDS, word))
}

fn is_foreign(host: &Host) -> bool {
    matches!(host.scope, Scope::Public | Scope::Unresolved)
}

fn reads_forge(run: &Run) -> bool {
    is_among(FORGE_PROGRAMS, run.name()) && run.args.iter().take(2).any(|word| is_among(FORGE_READING, word))
}
