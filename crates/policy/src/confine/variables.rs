//! The variables that a call's sandbox withholds and sets.

use std::collections::BTreeMap;

use creel_effects::{Run, below, hole, real_path};

use super::Wanted;
use super::needs::Need;
use super::profile::Builder;

/// The ways out of a sandbox that a variable leads to.
const WAYS_OUT: [&str; 4] = ["SSH_AUTH_SOCK", "TMUX", "TMUX_PANE", "STY"];
/// OpenClaw itself, the providers of its models and searches, and its chat channels.
const GATEWAYS: &str = "OPENCLAW CLAWDBOT AI_GATEWAY ANTHROPIC ARCEEAI AWS_BEARER AZURE_OPENAI AZURE_SPEECH BASETEN BRAVE \
    BYTEPLUS CEREBRAS CHUTES CLAUDE CLAWROUTER CLICKCLACK CLOUDFLARE_AI CODEX COHERE COMFY COPILOT DASHSCOPE DEEPGRAM DEEPINFRA \
    DEEPSEEK DISCORD_BOT ELEVENLABS EXA FAL FEATHERLESS FIRECRAWL FIREWORKS FISH GEMINI GMI GOOGLE_API GOOGLE_GENERATIVE GRADIUM \
    GROQ INWORLD IRC KILOCODE KIMI LINE_CHANNEL LITELLM LLMMAN LM_API LONGCAT MATRIX MATTERMOST_BOT MINIMAX MISTRAL MODELSTUDIO \
    MODEL_API MOONSHOT MSTEAMS NEXTCLOUD_TALK NOVITA NVIDIA_API OLLAMA OPENAI OPENCODE OPENROUTER PARALLEL_API PERPLEXITY PIXVERSE \
    QIANFAN QQBOT QWEN RUNWAY RUNWAYML SENSEAUDIO SGLANG SLACK STEPFUN SYNOLOGY_CHAT SYNTHETIC TAVILY TELEGRAM_BOT TOGETHER \
    TOKENHUB TOKENPLAN VENICE VLLM VOLCANO_ENGINE VOLCENGINE VYDRA XAI XIAOMI XI_API ZAI ZALO_BOT Z_AI";
const SECRET_WORDS: [&str; 5] = ["KEY", "KEYS", "TOKEN", "SECRET", "PASSWORD"];
/// A skill that lists one of these does not make every use of it the skill's.
const GENERAL: [&str; 9] = ["curl", "wget", "jq", "node", "python", "python3", "uv", "bash", "sh"];

/// What one of a client's skills declares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Skill {
    /// Free of links.
    pub folder: String,
    pub programs: Vec<String>,
    pub variables: Vec<String>,
}

pub fn is_gateways_secret(name: &str) -> bool {
    let has_start = |start: &str| name.strip_prefix(start).is_some_and(|rest| rest.starts_with('_'));
    name.split('_').any(|word| SECRET_WORDS.contains(&word)) && GATEWAYS.split_whitespace().any(has_start)
}

impl<'a> Builder<'a> {
    pub(super) fn withheld(self, shared: &[&'static Need]) -> Vec<String> {
        let settings = &self.policy.settings.sandbox;
        let fits = |patterns: &[String], name: &str| patterns.iter().any(|pattern| hole::fits(pattern, name));
        let is_given = |name: &str| {
            fits(&settings.pass_variables, name)
                || self.start.assigned.iter().any(|assigned| assigned == name)
                || self.opened(Wanted::Variable).any(|opened| opened == name)
                || shared.iter().any(|need| fits(&need.variables, name))
        };
        let is_kept = |name: &str| {
            !self.start.is_gateway
                && (WAYS_OUT.contains(&name) || is_gateways_secret(name))
                && !is_given(name)
        };
        self.start
            .variables
            .keys()
            .filter(|name| fits(&settings.hide_variables, name) || is_kept(name))
            .cloned()
            .collect()
    }

    /// What the skills declare that `run` is a script or a program of. A skill that the agent may have written gets none.
    pub(super) fn skills_variables(self, run: &Run) -> impl Iterator<Item = &'a String> {
        let script = run.program.starts_with('/').then(|| real_path(&run.program, self.machine.facts));
        let program = Some(run.program.clone()).filter(|program| !GENERAL.contains(&program.as_str()));
        let is_used = move |skill: &&Skill| match &script {
            Some(script) => below(script, &skill.folder).is_some(),
            None => program.as_ref().is_some_and(|program| skill.programs.contains(program)),
        };
        let is_owners = move |skill: &&Skill| {
            self.workspaces.iter().all(|workspace| below(&skill.folder, workspace).is_none())
        };
        self.start.skills.iter().filter(is_used).filter(is_owners).flat_map(|skill| &skill.variables)
    }

    /// Terminal servers get another folder than the owner's, and so are started inside the sandbox.
    pub(super) fn variables(self) -> BTreeMap<String, String> {
        let screens = format!("/var/tmp/creel-screen-{}", self.owners_variable("USER").unwrap_or_default());
        [("TMUX_TMPDIR".into(), "/var/tmp".into()), ("SCREENDIR".into(), screens)].into()
    }
}
