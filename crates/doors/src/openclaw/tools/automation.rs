//! Scheduled jobs. Their commands never reach the hook, so they are judged when the job is made.

use creel_effects::{Hazard, Launch, Step};
use serde_json::Value;

use super::{Params, launches};

/// OpenClaw accepts a job's keys flat, nested or wrapped, so the whole tree is searched.
pub(super) fn steps(value: &Value) -> Vec<Step> {
    let params = Params(value);
    let words = params.values(&["argv"]).filter_map(Value::as_array).map(|words| Launch {
        folder: params.texts(&["cwd"]).next().map(str::to_owned),
        env: params.environment(),
        ..Launch::of_words(words.iter().filter_map(Value::as_str))
    });
    let commands =
        launches(params).into_iter().chain(words).filter(|launch| !launch.command.trim().is_empty());
    let mut steps: Vec<Step> =
        commands.map(|launch| Step::Shell(Launch { remote: false, ..launch })).collect();
    if !steps.is_empty() {
        steps.push(Step::Hazard(Hazard::Persistence, "schedules a command"));
    }
    steps.extend(params.texts(&["script"]).map(|script| Step::JavaScript(script.into())));
    for to in params.texts(&["to"]).map(str::trim).filter(|to| !to.is_empty()) {
        steps.extend(to.contains("://").then(|| Step::Reach(to.into())));
        steps.push(Step::Send(
            creel_effects::Host::of(to)
                .filter(|_| to.contains("://"))
                .map_or_else(|| to.into(), |host| host.name),
        ));
    }
    let inner = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(value.as_array().into_iter().flatten());
    steps.extend(inner.flat_map(self::steps));
    steps
}
