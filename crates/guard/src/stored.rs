//! The daemon's state, as it is read when the daemon starts.

use creel_store::{Recorder, Result};
use serde::de::DeserializeOwned;

/// The values of a space, by their keys.
pub fn all<T: DeserializeOwned, C: FromIterator<(String, T)>>(recorder: &Recorder, space: &str) -> Result<C> {
    let stored = recorder.state(space)?.into_iter();
    Ok(stored.filter_map(|(key, value)| Some((key, serde_json::from_str(&value).ok()?))).collect())
}
