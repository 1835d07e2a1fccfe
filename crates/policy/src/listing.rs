//! The user's rules as they are written, for showing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::Verdict;

#[derive(Debug, Serialize)]
pub struct ListedRule {
    pub name: String,
    pub verdict: Verdict,
    pub reason: Option<String>,
    /// Where its name stands in the file.
    pub line: usize,
    /// Its other keys with their values in TOML, without the examples.
    pub keys: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
struct Tables {
    rule: Vec<Table>,
}

type Table = BTreeMap<String, Spanned<toml::Value>>;

/// `settings` is the text of a `creel.toml` that has loaded.
pub fn list_rules(settings: &str) -> Vec<ListedRule> {
    let breaks: Vec<usize> = settings.match_indices('\n').map(|(at, _)| at).collect();
    let listed = |mut table: Table| {
        let name = table.remove("name")?;
        let mut take = |key: &str| table.remove(key).map(Spanned::into_inner);
        let _examples = (take("matches"), take("misses"));
        Some(ListedRule {
            line: breaks.partition_point(|at| *at < name.span().start) + 1,
            name: name.into_inner().try_into().ok()?,
            verdict: take("verdict")?.try_into().ok()?,
            reason: take("reason").and_then(|reason| reason.try_into().ok()),
            keys: table.into_iter().map(|(key, value)| (key, value.get_ref().to_string())).collect(),
        })
    };
    toml::from_str::<Tables>(settings).unwrap_or_default().rule.into_iter().filter_map(listed).collect()
}
