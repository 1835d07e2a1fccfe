//! Which model the brain asks, and what to do when that fails.

use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use creel_guard::{ChatEndpoint, ChatError, ChatRequest};
use creel_policy::{REVIEWER_AGENT, ReviewerSettings};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::openclaw::Wiring;
use crate::socket::Door;

const USUAL_GATEWAY: &str = "http://127.0.0.1:18789";
/// A reasoning model spends most of these before it answers.
const MAX_REPLY_TOKENS: u64 = 4000;

/// What a run's flags and variables say. The settings fill in the rest.
#[derive(Default, Serialize, Deserialize)]
pub struct ModelChoice {
    pub url: Option<String>,
    pub model: Option<String>,
    pub gateway_url: Option<String>,
    pub gateway_token: Option<String>,
}

impl ModelChoice {
    /// With the Gateway that this process's variables name.
    pub fn new(url: Option<String>, model: Option<String>) -> Self {
        let variable = |name| {
            std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let gateway_token =
            variable("OPENCLAW_GATEWAY_TOKEN").or_else(|| variable("OPENCLAW_GATEWAY_PASSWORD"));
        Self { url, model, gateway_url: variable("OPENCLAW_URL"), gateway_token }
    }
}

impl Door {
    /// Each request is a session of its own at a Gateway, since it carries the whole conversation.
    pub(super) fn ask_brain(
        &self,
        choice: &ModelChoice,
        messages: &[Value],
        tools: &[Value],
    ) -> Result<Value> {
        let endpoint = self.brain_endpoint(choice)?;
        let deadline = Instant::now() + self.guard.settings(|settings| settings.brain.timeout);
        let request = ChatRequest { messages, tools, format: None, max_tokens: MAX_REPLY_TOKENS };
        let reply =
            endpoint.complete(request, deadline).map_err(|error| anyhow!(explain(&endpoint, &error)))?;
        anyhow::ensure!(
            !reply.is_cut,
            "the model's answer was cut off at {MAX_REPLY_TOKENS} tokens; give it a narrower goal"
        );
        Ok(reply.message)
    }

    /// A key goes only to the place that it was given for.
    fn brain_endpoint(&self, choice: &ModelChoice) -> Result<ChatEndpoint> {
        let (brain, reviewer) =
            self.guard.settings(|settings| (settings.brain.clone(), settings.reviewer.clone()));
        let (model, key) = (choice.model.clone().or(brain.model), self.model_key("brain")?);
        let at = |url, model, key| {
            let endpoint =
                self.endpoint_with(&ReviewerSettings { url, model, ..ReviewerSettings::default() }, key);
            endpoint.map_err(|error| {
                anyhow!(
                    format!("{error:#}")
                        .replace("creel reviewer", "creel brain")
                        .replace("[reviewer]", "[brain]")
                )
            })
        };
        if let Some(url) = choice.url.as_deref().map(base).or(brain.url.clone()) {
            let key = key.filter(|_| brain.url.is_none_or(|own| own == url));
            let model =
                model.context("an endpoint needs a model; give `--model`, or `model` under `[brain]`")?;
            return at(Some(url), Some(model), key);
        }
        let token = choice.gateway_token.clone().or(key);
        let is_unwired =
            || token.is_some() && reviewer.url.is_none() && Wiring::read(&self.home).found().is_empty();
        if let Some(url) = choice.gateway_url.as_deref().or_else(|| is_unwired().then_some(USUAL_GATEWAY)) {
            // OpenClaw's own clients write the address of its WebSocket.
            let url = base(&url.strip_prefix("ws").map_or(url.into(), |rest| format!("http{rest}")));
            let url = format!("{}/v1", url.trim_end_matches("/v1"));
            let mut endpoint = at(Some(url), Some(format!("openclaw/{REVIEWER_AGENT}")), token)
                .context("OPENCLAW_URL cannot be used")?;
            endpoint.headers.extend(model.map(|model| ("x-openclaw-model", model)));
            return Ok(endpoint);
        }
        let reviewers = self.model_key("reviewer")?;
        let key = if reviewer.url.is_some() { reviewers } else { token.or(reviewers) };
        at(reviewer.url, model.or(reviewer.model), key)
    }
}

fn base(url: &str) -> String {
    url.trim_end_matches('/').trim_end_matches("/chat/completions").into()
}

fn explain(endpoint: &ChatEndpoint, error: &ChatError) -> String {
    let (url, is_gateway) = (&endpoint.url, endpoint.model.starts_with("openclaw/"));
    let gateway = format!("the OpenClaw Gateway at {}", url.trim_end_matches("/v1"));
    match error {
        ChatError::Timeout => format!("{url} {error}; raise `timeout` under `[brain]` in creel.toml"),
        ChatError::Status { status: 401 | 403, .. } if !is_gateway => {
            format!("{url} {error}, which is `key` under `[brain]` in credentials.toml")
        }
        _ if !is_gateway => format!("{url} {error}"),
        ChatError::Unreachable(cause) => {
            format!(
                "cannot reach {gateway} ({cause}); start it with `openclaw gateway start`, or correct OPENCLAW_URL"
            )
        }
        ChatError::Status { status: 401 | 403, .. } => {
            let what = if endpoint.key.is_some() { "refuses the token" } else { "wants a token" };
            format!(
                "{gateway} {what}; set OPENCLAW_GATEWAY_TOKEN to `gateway.auth.token` from its openclaw.json"
            )
        }
        ChatError::Status { status: 404 | 405, .. } => format!(
            "{gateway} has chat completions off; run `creel brain setup` on its machine, which turns on \
             `gateway.http.endpoints.chatCompletions.enabled`"
        ),
        ChatError::Status { status: 400, said } if said.contains(REVIEWER_AGENT) => {
            format!(
                "{gateway} lacks the agent `{REVIEWER_AGENT}`, which has no tools; run `creel brain setup` on its machine"
            )
        }
        ChatError::Status { status: 500.., .. } => {
            format!("{gateway} {error}; `openclaw logs` shows why its model failed")
        }
        _ => format!("{gateway} {error}"),
    }
}
