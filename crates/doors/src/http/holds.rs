//! What only the record has of a hold.

use creel_guard::{Hold, kind};
use creel_store::{Filter, Reader, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::socket::Door;

/// Takes parameters that were too large for the hold from its decision's entry.
pub(crate) fn made_whole(door: &Door, mut hold: Hold) -> Result<Hold> {
    if hold.params.is_none() {
        let decision: Option<Value> = latest_about(door, kind::DECISION, &hold.id)?;
        hold.params = decision.and_then(|mut body| Some(body.get_mut("params")?.take()));
    }
    Ok(hold)
}

/// The body of the hold's last entry of that kind.
pub(crate) fn latest_about<T: DeserializeOwned>(door: &Door, kind: &str, hold: &str) -> Result<Option<T>> {
    let (kinds, fields) = (vec![kind.into()], vec![("hold".into(), hold.into())]);
    let filter = Filter { kinds, fields, last: Some(1), ..Filter::default() };
    let entry = Reader::open(&door.home.folder)?.entries(&filter)?.next().transpose()?;
    Ok(entry.and_then(|entry| serde_json::from_str(entry.body()?).ok()))
}
