//! Tools that run an actuator.

use creel_policy::device::Kind;
use serde_json::{Map, Value, json};

use super::{Answer, Use, actuator_of, time};
use crate::devices::commands::{Command, Reply, Sent, Unsent};
use crate::devices::{entry, episode, number};

impl Use<'_> {
    pub(super) fn act(self) -> Answer {
        let Self { live, tool, call, permit, .. } = self;
        let actuator = actuator_of(live, tool)?;
        let (mut fields, mut cuts) =
            (tool.sent(&call.params), Vec::from_iter(permit.adjusted().map(str::to_owned)));
        let mut seconds =
            if tool.kind == Kind::Off { 0.0 } else { tool.seconds.unwrap_or(actuator.max_seconds) };
        if let Some(name) = &tool.amount {
            let (amount, rate) =
                (call.params[name].as_f64().unwrap_or_default(), live.device.rates.get(&actuator.name));
            let rate = rate.copied().filter(|_| actuator.meters.is_some()).unwrap_or(1.0);
            if amount <= 0.0 {
                return Err(Unsent::Refused(format!("`{name}` must be more than 0.")).into());
            }
            seconds = amount / rate;
            if seconds > actuator.max_seconds {
                let (most, longest) = (number(actuator.max_seconds * rate), actuator.max_seconds);
                cuts.push(format!(
                    "{name} was cut to {most}: the {} runs for {longest} s at most.",
                    actuator.name
                ));
                fields.insert(name.clone(), most);
            }
        }
        let seconds = seconds.min(actuator.max_seconds);
        let Sent { id, reply } = self.send(Command { actuator, fields: fields.clone(), seconds })?;
        let described = fields.iter().map(|(name, value)| {
            format!(", {name} {}", value.as_str().map_or(value.to_string(), str::to_owned))
        });
        let (mut text, mut result) =
            (tool.name.clone() + &described.collect::<String>(), Value::from(fields));
        (result["id"], result["seconds"], result["at"]) =
            (id.into(), number(seconds), time(live.now_ms()).into());
        (result["adjusted"], result["acknowledged"]) =
            ((!cuts.is_empty()).into(), matches!(reply, Reply::Acknowledged(_)).into());
        if !cuts.is_empty() {
            result["adjustment"] = cuts.join(" ").into();
        }
        result["applied"] = match reply {
            Reply::Acknowledged(_) | Reply::NotExpected => true.into(),
            Reply::Failed(_) => false.into(),
            Reply::Silent => Value::Null,
        };
        if let Some(error) = reply.trouble(&actuator.name) {
            text += if matches!(reply, Reply::Silent) { ", not acknowledged" } else { ", failed" };
            (result["ok"], result["error"]) = (false.into(), format!("{error} It counts as spent.").into());
            result["advice"] = "Do not send it again. Look at the readings later, and tell the owner.".into();
        }
        let reason = Some(self.text("reason")).filter(|reason| !reason.is_empty());
        self.door.chronicle_call(
            episode::ACTION,
            call,
            text + &reason.map(|reason| format!(": {reason}")).unwrap_or_default(),
        );
        Ok(result)
    }

    /// Also tells the record what went out, and what came of it.
    pub(super) fn send(self, command: Command<'_>) -> Result<Sent, Unsent> {
        let (actuator, fields, seconds): (_, Map<_, _>, _) =
            (command.actuator, command.fields.clone(), command.seconds);
        let sent = self.live.command(command)?;
        let body = json!({
            "action": "command", "device": self.name(), "decision": self.permit.decision(), "tool": self.call.tool,
            "sender": self.call.sender, "id": sent.id, "actuator": actuator.name, "params": fields, "seconds": number(seconds),
            "acknowledged": matches!(sent.reply, Reply::Acknowledged(_)), "error": sent.reply.trouble(&actuator.name),
        });
        // Its decision is on disk already.
        let _ = self.door.guard.recorder().commit_later(entry(self.call.session.as_deref(), body));
        Ok(sent)
    }
}

impl Reply {
    pub(super) fn trouble(&self, actuator: &str) -> Option<String> {
        match self {
            Self::Acknowledged(_) | Self::NotExpected => None,
            Self::Failed(why) => Some(format!("The {actuator} reports: {}.", why.trim_end_matches('.'))),
            Self::Silent => {
                Some(format!("The {actuator} did not acknowledge the command, and may or may not have run."))
            }
        }
    }
}
