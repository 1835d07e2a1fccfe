//! From a permit to its sandbox, and what that sandbox tells and asks while its command runs.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use creel_policy::confine::{
    Apart, Confinement, Denial, Enforced, Level, SandboxSettings, Skill, Start, Wanted,
};
use creel_policy::{Call, Restraint, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::disk::{agent_workspaces, git_folders};
use crate::egress::Upstream;
use crate::entries::kind;
use crate::fault::Result;
use crate::{Admission, Fault, Guard, Permit, Trace};

/// More would be no help to whoever reads them.
const MAX_HOLDS_PER_COMMAND: usize = 3;
const MAX_LISTED_PATHS: usize = 32;

/// What a machine can enforce, or why it can enforce nothing.
pub type Ability = std::result::Result<Enforced, String>;

/// An ability, after the settings for namespaces and Landlock under which it was found.
pub(crate) type Tried = ((bool, Option<u8>), Ability);

/// What the process that starts a command knows of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Starting {
    pub variables: BTreeMap<String, String>,
    pub is_gateway: bool,
    pub exposed: Vec<SocketAddr>,
}

/// Sent along with all that a sandbox says, so that a daemon which has restarted can still answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub call: Call,
    pub trace: Trace,
    pub overlay: String,
    /// The entry that permitted the call.
    pub decision: u64,
    /// The rules that asked about the call, and so need not ask about its children.
    approved: Vec<String>,
    pub(crate) upstream: Option<Upstream>,
    pub(crate) closed_ports: Vec<u16>,
    /// The sandbox, as the record tells it.
    shape: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// With none, the command runs as it is.
    pub confinement: Option<Confinement>,
    pub ticket: Ticket,
    /// Withheld variables that the call names. No kernel can report those.
    pub foreseen: Vec<Denial>,
    /// Why the settings on disk are not the ones that shaped it.
    pub problem: Option<String>,
}

impl Guard {
    /// Tried once, and again when the settings change.
    pub fn ability(&self) -> Ability {
        // An error here is the next call's to report.
        let _ = self.current_rules();
        let limits =
            self.settings(|settings| (settings.sandbox.namespaces, settings.sandbox.max_landlock_abi));
        let mut known = self.ability.lock();
        if known.as_ref().is_none_or(|(tried, _)| *tried != limits) {
            *known = Some((limits, self.settings(|settings| ability(&settings.sandbox))));
        }
        known.as_ref().map_or_else(|| Err(String::new()), |(_, found)| found.clone())
    }

    pub fn confines(&self, trace: &Trace) -> Result<bool> {
        self.rules_for(trace).map(|rules| rules.policy.confines())
    }

    /// Uses the permit up. `assigned` are the variables that the call itself set.
    pub fn confine(
        &self,
        permit: Permit,
        (mut call, trace): (Call, Trace),
        starting: &Starting,
        assigned: &[String],
        skills: &[Skill],
        daemon_port: Option<u16>,
    ) -> Result<Launch> {
        let Permit { decision, rules, .. } = &permit;
        // OpenClaw's own approval may have kept the command waiting since its check.
        call.restraint = self.restraint(call.session.as_deref());
        if let Some(restraint) = call.restraint.filter(|restraint| *restraint != Restraint::ReadOnly) {
            return Err(Fault::Restrained(restraint));
        }
        let confinement = ((rules.policy.confines() || call.restraint.is_some()) && !call.is_unconfined)
            .then(|| {
                let start = Start {
                    variables: &starting.variables,
                    assigned,
                    openings: &self.openings.approved(&call.workspace, &permit.rules),
                    skills,
                    git_folders: &[&call.workspace]
                        .into_iter()
                        .chain(&call.folder)
                        .flat_map(|folder| git_folders(folder, &rules.site.places.home))
                        .collect::<Vec<_>>(),
                    agent_workspaces: &agent_workspaces(&rules.site.places.clients),
                    is_gateway: starting.is_gateway,
                    exposed: &starting.exposed,
                    daemon_port,
                };
                rules.policy.confine(&call, decision, rules.site.machine(&self.lists), start)
            });
        let text = call.params.to_string();
        let is_named = |name: &&String| {
            text.contains(*name)
                || skills.iter().any(|skill| {
                    skill.variables.contains(name)
                        && skill
                            .programs
                            .iter()
                            .chain([&skill.folder])
                            .any(|own| own.len() > 4 && text.contains(own.as_str()))
                })
        };
        let foreseen = confinement
            .iter()
            .flat_map(|confinement| &confinement.withheld)
            .filter(|name| creel_policy::confine::is_gateways_secret(name))
            .filter(is_named);
        let foreseen = foreseen.map(|name| Denial::new(Wanted::Variable, name)).collect();
        let ticket = Ticket {
            overlay: trace.overlay.clone(),
            decision: permit.decision(),
            approved: decision
                .stops()
                .filter_map(|stop| Some(stop.ruling.as_ref()?.rule.to_string()))
                .collect(),
            upstream: Upstream::of(&starting.variables, assigned),
            closed_ports: confinement
                .as_ref()
                .map(|confinement| confinement.network.closed_ports.clone())
                .unwrap_or_default(),
            shape: confinement.as_ref().map(|confinement| shape(confinement, &permit)).unwrap_or_default(),
            call,
            trace,
        };
        if confinement.is_none() {
            let why = if rules.policy.confines() {
                self.ability().err()
            } else {
                Some("the settings turn the sandbox off".into())
            };
            self.note_sandbox(kind::SANDBOX, &ticket, json!({ "confined": false, "why": why }))?;
        }
        Ok(Launch { confinement, ticket, foreseen, problem: self.rules.last().problem.clone() })
    }

    /// Records what the kernel was made to enforce.
    pub fn entered(&self, mut ticket: Ticket, enforced: &Enforced, supervisor: u32) -> Result<()> {
        if let Some(sandbox) = creel_sandbox::Running::of(supervisor) {
            let session = &ticket.call.session;
            let stored = self.running.add(self.recorder(), sandbox.clone(), session.clone());
            // It may have started while the others were stopped.
            if self.restraint(session.as_deref()).is_some_and(Restraint::stops_commands) {
                sandbox.stop();
            }
            stored?;
        }
        let mut entry = ticket.shape.take();
        (entry["confined"], entry["enforced"], entry["gaps"]) =
            (json!(!enforced.means.is_empty()), json!(enforced.means), json!(enforced.gaps));
        self.note_sandbox(kind::SANDBOX, &ticket, entry)
    }

    pub fn denied(&self, ticket: &Ticket, denial: &Denial) -> Result<()> {
        self.note_sandbox(kind::DENIAL, ticket, json!(denial))
    }

    fn note_sandbox(
        &self,
        kind: &str,
        Ticket { call, trace, decision, .. }: &Ticket,
        mut entry: Value,
    ) -> Result<()> {
        let origin = json!({ "tool": call.tool, "session": call.session, "sender": call.sender, "call_id": trace.call_id, "decision": decision });
        origin.as_object().into_iter().flatten().for_each(|(name, value)| entry[name] = value.clone());
        Ok(self.note(kind, call.session.as_deref(), entry)?)
    }

    /// A command has failed after these denials. Raises a hold for each that an answer can open, and says how to go on.
    pub fn ask_about(&self, ticket: &Ticket, denials: &[Denial]) -> Result<Vec<String>> {
        let places = &self.rules.last().site.places;
        let mut asked: Vec<Denial> = Vec::new();
        for denial in
            denials.iter().filter(|denial| denial.can_be_opened()).map(|denial| denial.widened(places))
        {
            if !asked.contains(&denial) && asked.len() < MAX_HOLDS_PER_COMMAND {
                asked.push(denial);
            }
        }
        let advice = |denial: Denial| {
            let (mut call, trace) = ticket.asking(denial.clone());
            match self.admit(&mut call, &trace) {
                Admission::Held(hold) => Some(format!(
                    "If the work needs to {denial}, ask the owner to approve hold {0}, as with `creel approve {0}`, then run the command again. Do not try another way.",
                    hold.id
                )),
                Admission::Refusal(refusal) => Some(refusal.0),
                Admission::Permit(_) => None,
            }
        };
        Ok(asked.into_iter().filter_map(advice).collect())
    }

    /// Whether the rules that name programs let a process start this one with no more ado.
    pub fn lets_child_run(&self, ticket: &Ticket, call: &Call, trace: &Trace) -> Result<bool> {
        let decision = self.preview(call, trace)?;
        let is_approved = |rule: &str| ticket.approved.iter().any(|approved| approved == rule);
        Ok(decision.stops().all(|stop| {
            stop.ruling
                .as_ref()
                .is_some_and(|ruling| ruling.verdict == Verdict::Ask && is_approved(&ruling.rule))
        }))
    }
}

impl Ticket {
    /// The call by which its command asks for more.
    pub fn asking(&self, wants: Denial) -> (Call, Trace) {
        (
            Call { wants: Some(wants), ..self.call.clone() },
            Trace { overlay: self.overlay.clone(), ..self.trace.clone() },
        )
    }
}

/// As [`Guard::ability`], with no daemon.
pub fn ability(settings: &SandboxSettings) -> Ability {
    let trial = Confinement {
        uses_namespaces: settings.namespaces,
        max_landlock_abi: settings.max_landlock_abi,
        ..Confinement::default()
    };
    creel_sandbox::probe(&trial).map_err(|error| error.to_string())
}

/// How this sandbox differs from the usual one.
fn shape(confinement: &Confinement, permit: &Permit) -> Value {
    let named = |unconfined: bool| {
        let is_wanted = |apart: &&Apart| apart.grant.is_unconfined == unconfined;
        let mut names: Vec<&str> =
            confinement.apart.iter().filter(is_wanted).map(|apart| apart.program.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        Some(names).filter(|names| !names.is_empty())
    };
    let opened = permit.decision.stops().filter_map(|stop| match &stop.effect.action {
        creel_effects::Action::File(_, target) if confinement.files.level(&target.path) > Level::Hidden => {
            Some(stop.effect.action.object())
        }
        _ => None,
    });
    let opened: Vec<_> = opened.take(MAX_LISTED_PATHS).collect();
    json!({
        "profile": permit.rules.policy.settings.sandbox.profile,
        "network": if confinement.network.is_filtered { "filtered" } else { "open" },
        "apart": named(false),
        "unconfined": named(true),
        "opened": Some(opened).filter(|opened| !opened.is_empty()),
        "withheld": Some(&confinement.withheld).filter(|names| !names.is_empty()),
    })
}
