//! Signs that something ran unchecked. Each stands until the owner dismisses it.

use creel_policy::Call;
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::entries::{body, kind};

const SPACE: &str = "alarm";

/// The latest alarm of one cause. It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alarm {
    pub time: Timestamp,
    /// Words that follow "a call".
    pub cause: String,
    pub tool: String,
}

pub(crate) fn raise(recorder: &Recorder, cause: &str, call: &Call) -> Result<()> {
    let mut entry = json!(call);
    entry["cause"] = cause.into();
    let alarm = Alarm { time: Timestamp::now(), cause: cause.into(), tool: call.tool.clone() };
    let mut batch = Batch::new();
    batch.entry(kind::ALARM, call.session.as_deref(), body(entry)).put(
        SPACE,
        cause,
        json!(alarm).to_string(),
    );
    recorder.commit(batch).map(drop)
}

pub(crate) fn standing(recorder: &Recorder) -> Result<Vec<Alarm>> {
    // One that cannot be read still stands.
    let bare = |cause| Alarm { time: Timestamp::UNIX_EPOCH, cause, tool: String::new() };
    Ok(recorder
        .state(SPACE)?
        .into_iter()
        .map(|(cause, alarm)| serde_json::from_str(&alarm).unwrap_or_else(|_| bare(cause)))
        .collect())
}

pub(crate) fn dismiss(recorder: &Recorder, by: &str) -> Result<usize> {
    let standing = recorder.state(SPACE)?;
    let mut batch = Batch::new();
    for (cause, _) in &standing {
        batch
            .entry(kind::ALARM, None, body(json!({ "cause": cause, "dismissed_by": by })))
            .delete(SPACE, cause);
    }
    recorder.commit(batch).map(|_| standing.len())
}
