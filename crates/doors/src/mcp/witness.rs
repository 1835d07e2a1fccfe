//! `creel-witness`: what the guard would say, and what it has recorded of the caller.

use anyhow::{Context, Result};
use creel_guard::{Hold, Trace, kind};
use creel_policy::flow::texts_of;
use creel_policy::{Call, Finding};
use creel_record::redact_text;
use creel_store::{Paging, Reader};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::tool::{Arguments, BEFORE, LIMIT, Server, Tool, optional, required};
use super::viewer::{MAX_TEXT_CHARS, Seen};
use super::{Viewer, Vouched};
use crate::words::shortened;

const MAX_STOPS: usize = 10;

pub(super) const SERVER: Server = Server {
    name: "creel-witness",
    path: "/mcp/witness",
    about: "Creel checks and records every tool call on this machine. Ask it before a risky call, or after one is held.",
    tools: &[
        Tool {
            name: "check_call",
            title: "Would this call be allowed?",
            about: "Gives Creel's verdict on a tool call (allow, ask or deny), with the rule, why, and what to do instead. \
                    The call is not run, recorded or held. Names at most 10 of the parts that would stop it.",
            parameters: &[
                required("tool", "string", "The tool's name, such as `exec` or `write`."),
                required("params", "object", r#"Its parameters, such as {"command": "git push"}."#),
                optional(
                    "workspace",
                    "string",
                    "The workspace's full path, for a caller that Creel does not guard.",
                ),
            ],
            run: check_call,
        },
        Tool {
            name: "hold_status",
            title: "The state of my holds",
            about: "Tells whether a held call of this conversation is still held, or approved, denied or expired. \
                    With no `id` it lists those that still wait.",
            parameters: &[optional("id", "string", "The id that the refusal gave."), LIMIT],
            run: holds,
        },
        Tool {
            name: "session_record",
            title: "My session's record",
            about: "Lists this session's prompts, calls, verdicts and outcomes, newest first. Texts are cut at 600 characters.",
            parameters: &[LIMIT, BEFORE],
            run: |viewer, arguments| {
                viewer.ensure_known()?;
                let session =
                    viewer.session().context("the caller is no session; use `conversation_timeline`")?;
                viewer.timeline(session, arguments)
            },
        },
        Tool {
            name: "prove_entry",
            title: "A proof for an entry",
            about: "Gives an RFC 9162 inclusion proof for an entry of this conversation, under a signed checkpoint.",
            parameters: &[required("entry", "integer", "Its number, as `session_record` gives it.")],
            run: prove_entry,
        },
    ],
};

fn check_call(viewer: &Viewer<'_>, arguments: &Arguments<'_>) -> Result<Value> {
    let (door, tool, params) =
        (viewer.door, arguments.text("tool").into(), arguments.value("params").clone());
    let (call, trace) = match viewer.vouched {
        Some(Vouched { call, trace, .. }) => (Call { tool, params, ..call.clone() }, trace.clone()),
        None => {
            let workspace = crate::http::workspace(door, arguments.text("workspace"));
            let workspace = workspace.context("give the workspace as a full path, such as ~/project")?;
            (Call { tool, params, workspace, ..Call::default() }, Trace::default())
        }
    };
    let mut call = Call { is_unconfined: call.is_local_exec() && door.guard.ability().is_err(), ..call };
    door.complete(&mut call);
    let decision = door.guard.foresee(call, &trace)?;
    // An effect's words and a decision's reason may come out of a file, so only the caller's own words go back.
    let texts = texts_of(arguments.value("params"));
    let stop = |Finding { effect, ruling }: &Finding| {
        let is_callers = effect.script.is_none() && texts.iter().any(|text| text.contains(&*effect.source));
        let part =
            Some(shortened(&effect.source, MAX_TEXT_CHARS)).filter(|part| is_callers && !part.is_empty());
        json!({ "effect": effect.action.kind(), "rule": ruling.as_ref().map(|ruling| &*ruling.rule), "part": part })
    };
    let ruling = &decision.ruling;
    Ok(json!({
        "verdict": ruling.verdict,
        "rule": &*ruling.rule,
        "why": redact_text(&ruling.why),
        "instead": redact_text(&ruling.instead),
        "stops": decision.stops().take(MAX_STOPS).map(stop).collect::<Vec<_>>(),
        "mode": door.guard.settings(|settings| settings.mode),
    }))
}

fn holds(viewer: &Viewer<'_>, arguments: &Arguments<'_>) -> Result<Value> {
    viewer.ensure_known()?;
    let holds = match arguments.text("id") {
        "" => viewer
            .door
            .guard
            .holds()
            .iter()
            .filter_map(|hold| standing(viewer, hold))
            .take(arguments.limit())
            .collect(),
        id => vec![
            hold_status(viewer, id)?
                .context("this conversation has no such hold; leave `id` out to list them")?,
        ],
    };
    Ok(json!({ "holds": holds }))
}

/// `None` unless it is the caller's.
pub(crate) fn hold_status(viewer: &Viewer<'_>, id: &str) -> Result<Option<Value>> {
    if let Some(hold) = viewer.door.guard.hold_with_answer(id) {
        return Ok(standing(viewer, &hold));
    }
    let ended = |Seen { body, root, .. }: &Seen| {
        (body["hold"] == id && viewer.owns(root))
            .then(|| json!({ "id": id, "state": body["answer"], "rule": body["rule"], "note": body["note"] }))
    };
    let mut found =
        viewer.gather(Paging::first(1), |paging| viewer.index().latest(kind::ANSWER, paging), ended)?;
    Ok(found.pop().map(|(_, status)| status))
}

fn standing(viewer: &Viewer<'_>, hold: &Hold) -> Option<Value> {
    viewer.root(hold.session.as_ref()?).ok()?.filter(|root| viewer.owns(root))?;
    let (state, next) = match hold.answer.as_ref().map(|answer| answer.approved) {
        None => ("held", "Go on with other work. You will be told of the answer."),
        Some(true) => ("approved", "Send the identical call again before this expires."),
        Some(false) => ("denied", "Do not send it again, or try the same thing another way."),
    };
    let (Hold { id, tool, rule, expires, .. }, note) =
        (hold, hold.answer.as_ref().map(|answer| &answer.note));
    Some(
        json!({ "id": id, "state": state, "tool": tool, "rule": rule, "expires": expires, "note": note, "next": next }),
    )
}

fn prove_entry(viewer: &Viewer<'_>, arguments: &Arguments<'_>) -> Result<Value> {
    const UNKNOWN: &str = "this conversation has no such entry; `session_record` gives their numbers";
    /// Each reads through the whole record.
    static PROVING: Mutex<()> = Mutex::new(());
    viewer.ensure_known()?;
    let seq = arguments.number("entry").unwrap_or_default();
    let seen = viewer.see(viewer.index().entry(seq)?.context(UNKNOWN)?)?;
    let Seen { entry, .. } = seen.filter(|seen| viewer.owns(&seen.root)).context(UNKNOWN)?;
    let (_proving, reader) = (PROVING.lock(), Reader::open(&viewer.door.home.folder)?);
    let proof = reader.prove(seq)?.context(UNKNOWN)?;
    Ok(json!({
        "entry": seq,
        "kind": entry.kind,
        "envelope": hex::encode(proof.envelope),
        "leaf_hash": hex::encode(entry.leaf_hash),
        "path": proof.path.iter().map(hex::encode).collect::<Vec<_>>(),
        "size": proof.head.checkpoint().size,
        "checkpoint": proof.head.to_string(),
        "key": reader.public_key()?.to_string(),
    }))
}
