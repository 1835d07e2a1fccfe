//! `creel log`

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use creel_guard::{Home, Review, kind, summary};
use creel_policy::confine::Denial;
use creel_policy::gates::Passage;
use creel_record::{Entry, export};
use creel_store::{Error, Filter};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::args::Log;
use crate::record::reader;
use crate::terminal::{local_time, shortened, visible, warn, write_json_text};

const FOLLOW_PAUSE: Duration = Duration::from_millis(200);
const MAX_SHOWN_CHARS: usize = 200;

pub(crate) fn run(home: &Home, arguments: &Log, json: bool) -> Result<()> {
    let reader = loop {
        match reader(home) {
            Err(Error::NoRecord(_)) if arguments.follow => thread::sleep(FOLLOW_PAUSE),
            Err(error @ Error::NoRecord(_)) => {
                warn(&error.to_string());
                return Ok(());
            }
            reader => break reader?,
        }
    };
    let mut filter = filter(arguments);
    let mut out = BufWriter::new(io::stdout().lock());
    let mut observing = HashMap::new();
    let mut observes = |policy: &str| {
        *observing.entry(policy.to_owned()).or_insert_with(|| {
            let fields =
                [("policy", policy), ("mode", "observe")].map(|(name, value)| (name.into(), value.into()));
            let filter =
                Filter { kinds: vec![kind::POLICY.into()], fields: fields.into(), ..Filter::default() };
            reader.entries(&filter).is_ok_and(|mut found| found.next().is_some())
        })
    };
    loop {
        let mut entries = reader.entries(&filter)?;
        for entry in &mut entries {
            if json {
                let mut line = Vec::new();
                export::write_entry(&mut line, &entry?)?;
                write_json_text(&mut out, String::from_utf8_lossy(&line).trim_end())?;
            } else {
                writeln!(out, "{}", visible(&describe(&entry?, &mut observes)))?;
            }
        }
        out.flush()?;
        if !arguments.follow {
            return Ok(());
        }
        (filter.after, filter.last) = (Some(entries.last_seq()), None);
        thread::sleep(FOLLOW_PAUSE);
    }
}

fn filter(arguments: &Log) -> Filter {
    let verdict = arguments.verdict.as_deref().map(str::to_lowercase);
    let Log { tool, rule, agent, sender, channel, hold, .. } = arguments;
    let fields = [
        ("verdict", &verdict),
        ("tool", tool),
        ("rule", rule),
        ("agent", agent),
        ("sender", sender),
        ("channel", channel),
        ("hold", hold),
    ];
    Filter {
        kinds: arguments.kind.iter().map(|kind| kind.to_lowercase()).collect(),
        session: arguments.session.clone(),
        since_ms: arguments.since,
        until_ms: arguments.until,
        fields: fields
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value.clone()?)))
            .collect(),
        text: arguments.text.clone().or_else(|| arguments.search.clone()),
        after: None,
        last: arguments.last,
    }
}

/// `observes` tells whether the policy with a hash is in observe mode.
fn describe(entry: &Entry, observes: &mut impl FnMut(&str) -> bool) -> String {
    let body: Value = entry.body().and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default();
    let text = |name: &str| shortened(body[name].as_str().unwrap_or_default(), MAX_SHOWN_CHARS).into_owned();
    let labelled = |label: &str, name: &str| match &body[name] {
        Value::Null => String::new(),
        Value::String(_) => format!(" {label} {}", text(name)),
        other => format!(" {label} {other}"),
    };
    let denial = |value: &Value| {
        Denial::deserialize(value)
            .ok()
            .map(|denial| shortened(&denial.to_string(), MAX_SHOWN_CHARS).into_owned())
    };
    let call = || {
        let wants = denial(&body["wants"]).map(|wants| format!("to {wants}, for ")).unwrap_or_default();
        let cut = Passage::deserialize(&body["gates"]).ok().and_then(|passage| passage.adjusted());
        let cut = cut.map(|cut| format!(" ({cut})")).unwrap_or_default();
        format!("{wants}{} {}{cut}", text("tool"), shortened(&summary(&body["params"]), MAX_SHOWN_CHARS))
    };
    let list = |label: &str, name: &str| {
        let items: Vec<&str> =
            body[name].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        if items.is_empty() { String::new() } else { format!("{label} {}", items.join(", ")) }
    };
    let details = match &*entry.kind {
        _ if body.is_null() => "(erased)".to_owned(),
        kind::DECISION if body["rule"] == "ordinary" => format!("allow {}", call()),
        kind::DECISION => {
            let is_unasked =
                body["result"] == "permitted" && body["verdict"] != "allow" && body["hold"].is_null();
            let result = match is_unasked {
                true if observes(&text("policy")) => "only observed".into(),
                // As a scheduled command was, when its job was made.
                true => "agreed to earlier".into(),
                false => text("result"),
            };
            format!(
                "{} [{}, {result}{}] {}",
                text("verdict"),
                text("rule"),
                labelled("under hold", "hold"),
                call()
            )
        }
        kind::SANDBOX if body["confined"] == true => {
            let lists = [
                (" confined by", "enforced"),
                ("; opened", "opened"),
                ("; apart", "apart"),
                ("; UNCONFINED", "unconfined"),
            ];
            format!("entry {}{}", body["decision"], lists.map(|(label, name)| list(label, name)).concat())
        }
        kind::SANDBOX => format!("entry {} ran UNCONFINED{}", body["decision"], labelled("as", "why")),
        kind::DENIAL => {
            format!("entry {} was not let {}", body["decision"], denial(&body).unwrap_or_default())
        }
        kind::OUTCOME => {
            let ended = if body["success"] == true { "succeeded" } else { "failed" };
            let took = body["duration_ms"].as_f64().map(|ms| format!(" in {ms:.0} ms")).unwrap_or_default();
            format!(
                "{}{} {ended}{took}{}",
                text("tool"),
                labelled("of entry", "decision"),
                labelled("with", "error")
            )
        }
        kind::ANSWER => format!(
            "hold {} {}{}{}",
            text("hold"),
            text("answer"),
            labelled("by", "by"),
            labelled("with the note", "note")
        ),
        kind::REVIEW => {
            let opinion = Review::deserialize(&body["review"]).map(|review| format!(" {review}"));
            let subject =
                [labelled("hold", "hold"), labelled("entry", "decision"), labelled("by", "model")].concat();
            format!(
                "{}{subject}{}",
                text("purpose"),
                opinion.unwrap_or_else(|_| labelled("failed:", "problem"))
            )
        }
        kind::PROMPT | kind::REPLY | kind::CHECKPOINT | kind::SUMMARY | kind::NARRATIVE => {
            format!("{}: {}", text("session"), text("text"))
        }
        kind::OUTPUT if body["withheld"] == true => {
            format!("{} of entry {} (withheld)", text("tool"), body["decision"])
        }
        kind::OUTPUT => format!("{} of entry {}: {}", text("tool"), body["decision"], text("text")),
        kind::MESSAGE => {
            format!("{} from {} to {} is {}", text("id"), text("from"), text("to"), text("state"))
        }
        kind::GATE if body["action"] == "declare" => {
            let has_gone = body["gates"].is_null();
            format!(
                "the device {} {}",
                text("device"),
                if has_gone { "has gone" } else { "brings its gates" }
            )
        }
        kind::DEVICE if body["action"] == "command" => {
            let (seconds, error) = (&body["seconds"], text("error"));
            format!("{} of {} for {seconds} s, {} {error}", text("actuator"), text("device"), body["params"])
        }
        kind::DEVICE => {
            format!("{} {}{} {}", text("action"), text("device"), labelled("by", "by"), text("reason"))
        }
        kind::TASK => {
            let more = [("under hold", "hold"), ("by", "by"), ("as", "error"), ("with", "text")];
            let more = more.map(|(label, name)| labelled(label, name)).concat();
            let state =
                serde_json::from_value(body["state"].clone()).map_or("", creel_guard::TaskState::told);
            format!("{} for {}@{} {state}{more}", text("task"), text("role"), text("host"))
        }
        kind::END => "the conversation is over".into(),
        kind::SPAWN => format!("{}{}", text("session"), labelled("from", "parent")),
        kind::ALARM if body["dismissed_by"].is_null() => format!("a call {}: {}", text("cause"), call()),
        kind::ALARM => format!("dismissed by {}", text("dismissed_by")),
        kind::POLICY if body["rejected"].is_null() => {
            format!("{} in mode {}", shortened(&text("policy"), 12), text("mode"))
        }
        kind::POLICY => format!("rejected {}", text("rejected")),
        kind::SCRIPT => text("text"),
        kind::RESTORE => format!("an earlier copy{}", labelled("from", "backup")),
        kind::KEY => text("key"),
        _ => shortened(&body.to_string(), MAX_SHOWN_CHARS).into_owned(),
    };
    let time = Timestamp::from_millisecond(entry.time_ms).map(local_time).unwrap_or_default();
    format!("{:>6}  {time}  {:8}  {details}", entry.seq, entry.kind)
}
