//! The definitions of a server's tools that its owner has accepted. No other text about a tool reaches a model.

use std::collections::{BTreeMap, HashSet};

use creel_guard::{Admission, Guard, HoldProgress, Trace};
use creel_policy::Call;
use creel_policy::flow::{screen, texts_of};
use creel_policy::mcp::{ServerSettings, TOOLS_CHANGED};
use creel_store::{Batch, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

const SPACE: &str = "mcp-pin";
/// Of one server. Further ones are left out.
const MAX_TOOLS: usize = 1000;

/// The keys are offered names. It is stored, so fields may be added but not changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Pins {
    /// In the server's order. `None` until it has first listed them.
    pub(super) listed: Option<Vec<String>>,
    /// It keeps those that are gone, so that none comes back as another.
    pub(super) accepted: BTreeMap<String, Value>,
    /// What is listed and not accepted.
    pub(super) changed: BTreeMap<String, Value>,
    /// The hold that asks about those.
    pub(super) hold: Option<String>,
    pub(super) is_denied: bool,
}

impl Pins {
    pub(super) fn read(guard: &Guard, server: &str) -> Result<Self> {
        let stored = guard.recorder().state(SPACE)?.into_iter().find(|(name, _)| name == server);
        // Damaged pins accept nothing.
        let damaged = |_| Self { listed: Some(Vec::new()), ..Self::default() };
        Ok(stored.map(|(_, pins)| serde_json::from_str(&pins).unwrap_or_else(damaged)).unwrap_or_default())
    }

    pub(super) fn store(&self, guard: &Guard, server: &str) -> Result<()> {
        let mut batch = Batch::new();
        batch.put(SPACE, server, json!(self).to_string());
        guard.recorder().commit(batch).map(drop)
    }

    /// Each under its offered name, in its accepted form.
    pub(super) fn offered(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.listed.iter().flatten().filter_map(|name| self.accepted.get_key_value(name))
    }

    /// Takes in what the server lists now. Its first list is accepted, but for what reads like an injection.
    pub(super) fn compare(
        &mut self,
        guard: &Guard,
        settings: &ServerSettings,
        tools: Vec<Value>,
    ) -> Result<()> {
        let is_first = self.listed.is_none();
        let (mut listed, mut changed, mut taken) = (Vec::new(), BTreeMap::new(), HashSet::new());
        for mut tool in tools.into_iter().take(MAX_TOOLS) {
            let name = tool["name"].as_str().map(|own| settings.offered_name(own));
            // Rules and clients ignore letter case.
            let Some(name) = name.filter(|name| taken.insert(name.to_ascii_lowercase())) else { continue };
            tool.sort_all_objects();
            if is_first && screen(&texts_of(&tool).join("\n"), true).is_none() {
                self.accepted.insert(name.clone(), tool);
            } else if self.accepted.get(&name) != Some(&tool) {
                changed.insert(name.clone(), tool);
            }
            listed.push(name);
        }
        if changed != self.changed {
            self.hold.take().map_or(Ok(()), |moot| guard.withdraw(&moot))?;
            self.is_denied = false;
        }
        (self.listed, self.changed) = (Some(listed), changed);
        Ok(())
    }

    /// Asks about the changes, unless that is being done or was denied, and takes up an answer.
    pub(super) fn settle(&mut self, guard: &Guard, server: &str, workspace: String) {
        let progress = self.hold.as_ref().map_or(HoldProgress::Over, |id| guard.hold_progress(id));
        if self.changed.is_empty() || self.is_denied || matches!(progress, HoldProgress::Waiting) {
            return;
        }
        let params = json!({ "server": server, "diff": self.diff() });
        let mut call = Call { tool: TOOLS_CHANGED.into(), params, workspace, ..Call::default() };
        self.hold = match guard.admit(&mut call, &Trace::default()) {
            Admission::Held(hold) => Some(hold.id),
            Admission::Permit(_) => {
                self.accepted.append(&mut self.changed);
                None
            }
            Admission::Refusal(_) => {
                self.is_denied = matches!(progress, HoldProgress::Answered(answer) if !answer.approved);
                None
            }
        };
    }

    /// Every line of each definition, since an approval is for this text.
    fn diff(&self) -> String {
        let mut diff = String::new();
        for (name, new) in &self.changed {
            let old = self.accepted.get(name).map(|old| format!("{old:#}\n"));
            diff += &format!("*** {name} is {}\n", if old.is_some() { "changed" } else { "new" });
            let (old, new) = (old.unwrap_or_default(), format!("{new:#}\n"));
            let patience = std::time::Duration::from_secs(1);
            for change in TextDiff::configure().timeout(patience).diff_lines(&old, &new).iter_all_changes() {
                let sign = match change.tag() {
                    ChangeTag::Equal => " ",
                    ChangeTag::Insert => "+",
                    ChangeTag::Delete => "-",
                };
                diff.extend([sign, change.value()]);
            }
        }
        diff
    }
}
