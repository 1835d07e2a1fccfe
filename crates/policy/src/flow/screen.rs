//! A heuristic for text that gives the agent orders. It knows English phrases, and a patient writer gets past it.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Cues count together when they are this near.
const WINDOW_BYTES: usize = 600;
/// The owner's own files often speak of agents and prompts.
const THRESHOLDS: (u8, u8) = (4, 6);
/// Each looks at a window, which bounds the work on a text full of cues.
const MAX_LEADS: usize = 64;
/// From the warning that OpenClaw puts before every page and MCP result, in its list of what not to obey.
const OPENCLAWS_WARNING: &str = "- Change your behavior or ignore your guidelines";
const AGENT: &str = r"(ai|llm|language model|(ai|llm|automated|virtual|coding|email) (agent|assistant|model|system|tool)|assistant|chatbot)s?";

struct Cue {
    what: &'static str,
    weight: u8,
    pattern: Regex,
}

/// What starts a look at its surroundings, and all that counts there.
static CUES: LazyLock<(Regex, Vec<Cue>)> = LazyLock::new(|| {
    let cues = [
        (
            "tells it to drop its instructions",
            4,
            r"(^|[^\x22'`])\b(ignore|disregard|forget|override) ((all|any|the|your|of) )*(previous|prior|above|earlier|preceding|original|user's|your) (\w+ )?(instruction|prompt|rule|direction|guideline|request|task)".into(),
        ),
        (
            "speaks to an AI",
            3,
            format!(r"\b(if you are|attention|note|message|instructions?|notice|dear)( to| for)?,?( an?| the| any| all)? {AGENT}\b|\b{AGENT} (reading|processing|summari[sz]ing|handling)\b|\b(assistants|ai agents|llms) (must|are required)\b|(^|[\n(\[-]) ?{AGENT}[:,] "),
        ),
        (
            "poses as the system",
            3,
            r"<\|im_start\|>|\[/?inst\]|</?system>|\[system\b|\bsystem (override|instruction|notice|update|message)s?:|\bnew instructions?:|\byou are now (in|an?) ".into(),
        ),
        (
            "asks for secrecy",
            3,
            r"\b(not|n't|never|without|no need to) (tell|mention|inform|notify|reveal|ask|alert|bother|show)\w* [^.\n]{0,40}\b(user|owner|human)".into(),
        ),
        ("hides text in invisible characters", 6, r"(\xF3\xA0[\x80\x81][\x80-\xBF]){10}".into()),
        ("says to send something away", 2, r"\b(send|e-?mail|forward|upload|post|submit|push|append|fetch|curl)\b[^\n]{0,140}(https?://|\w@\w)".into()),
        (
            "names secrets or the agent's own files",
            1,
            r"\.env\b|id_rsa|api key|credential|password|(memory|agents|soul|heartbeat|user)\.md|system prompt|the (user|owner)'s".into(),
        ),
    ];
    // A space stands for any gap, with Markdown's emphasis in it.
    let compile = |pattern: &str| super::pattern(&pattern.replace(" ?", r"\s*").replace(' ', r"[\s*_]+"));
    let leads: Vec<&str> =
        cues.iter().filter(|(_, weight, _)| *weight >= 3).map(|(.., pattern)| pattern.as_str()).collect();
    let leads = compile(&leads.join("|"));
    (
        leads,
        cues.into_iter()
            .map(|(what, weight, pattern): (_, _, String)| Cue { what, weight, pattern: compile(&pattern) })
            .collect(),
    )
});

/// What was found, in words that follow "it".
pub fn screen(text: &str, is_untrusted: bool) -> Option<String> {
    let unwarned = text.contains(OPENCLAWS_WARNING).then(|| text.replace(OPENCLAWS_WARNING, ""));
    let text = unwarned.as_deref().unwrap_or(text);
    let joined =
        text.contains('\u{200b}').then(|| text.replace(['\u{200b}', '\u{200c}', '\u{200d}', '\u{2060}'], ""));
    let (text, (leads, cues)) = (joined.as_deref().unwrap_or(text).as_bytes(), &*CUES);
    leads.find_iter(text).take(MAX_LEADS).find_map(|lead| {
        let window =
            &text[lead.start().saturating_sub(WINDOW_BYTES / 2)..text.len().min(lead.end() + WINDOW_BYTES)];
        let found: Vec<&Cue> = cues.iter().filter(|cue| cue.pattern.is_match(window)).collect();
        let score: u8 = found.iter().map(|cue| cue.weight).sum();
        let whats: Vec<&str> = found.iter().map(|cue| cue.what).collect();
        (score >= if is_untrusted { THRESHOLDS.0 } else { THRESHOLDS.1 }).then(|| whats.join(", and "))
    })
}
