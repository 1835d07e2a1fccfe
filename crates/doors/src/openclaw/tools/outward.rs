//! The tools that face other people and their pages.

use creel_effects::{Access, Hazard, Step};

use super::path::{file, media};
use super::{MEDIA_KEYS, Params};

pub(super) fn browser(params: Params<'_>) -> Vec<Step> {
    let action = params.word("action");
    let mut steps: Vec<Step> = params
        .texts(&["targetUrl", "url"])
        .filter(|url| url.contains([':', '.']) && !url.starts_with(['/', '*']))
        .map(|url| Step::Reach(url.trim().into()))
        .collect();
    steps.extend(params.texts(&["paths"]).flat_map(|path| file(Access::Read, path)));
    let access = if action == "upload" { Access::Read } else { Access::Write };
    steps.extend(params.texts(&["path"]).flat_map(|path| file(access, path)));
    match action.as_str() {
        "upload" => steps.push(Step::Send("the open page".into())),
        "importprofile" => {
            steps.push(Step::Hazard(Hazard::RevealSecret, "takes over the logins of the owner's own browser"))
        }
        _ => {}
    }
    steps.extend(params.nested(&["request", "actions"]).flat_map(browser));
    steps
}

pub(super) fn message(params: Params<'_>, action: &str) -> Vec<Step> {
    let sources = [params]
        .into_iter()
        .chain(params.nested(&["attachments"]))
        .flat_map(|params| params.texts(&MEDIA_KEYS));
    let mut steps: Vec<Step> =
        sources.chain(params.texts(&["attachments"])).flat_map(|source| media(source, Step::Reach)).collect();
    // OpenClaw attaches the file that such a line of the text names.
    let lines = params.texts(&["message", "text", "caption"]).flat_map(str::lines);
    steps.extend(
        lines
            .filter_map(|line| line.trim().strip_prefix("MEDIA:"))
            .flat_map(|source| media(source.trim_matches([' ', '"', '`']), Step::Reach)),
    );
    if ["channel-delete", "category-delete", "topic-delete", "ban", "kick", "removeparticipant", "leavegroup"]
        .contains(&action)
    {
        steps.push(Step::Hazard(Hazard::DestroyResource, "removes a channel or a member"));
    } else if !["read", "search", "reactions", "permissions"].contains(&action)
        && !action.contains("list")
        && !action.ends_with("info")
    {
        let mut targets =
            params.texts(&["target", "targets", "to", "conversationRef", "sessionKey"]).peekable();
        let own = targets.peek().is_none().then_some("this conversation");
        steps.extend(targets.chain(own).map(|target| Step::Send(target.trim().into())));
    }
    steps
}
