//! Tells from a variable, flag, header or field name whether its value is a secret.

/// Every secret name holds one of these.
pub(super) const KEYWORDS: &[&str] =
    &["pass", "pwd", "secret", "token", "key", "auth", "cookie", "credential", "_pat"];

pub(super) const AUTHORIZATION: &str = "authorization";
pub(super) const COOKIE: &str = "cookie";

/// The kind of secret that goes by this name. The last word decides: `token_file` is a file.
pub(super) fn secret_kind(name: &str) -> Option<&'static str> {
    let (rest, last) = split_last_word(name.trim_end_matches(|c: char| c.is_ascii_digit()));
    let (_, previous) = split_last_word(rest);
    let is = |word: &str, list: &[&str]| list.iter().any(|listed| word.eq_ignore_ascii_case(listed));
    let ends = |list: &[&str]| {
        let tail = |length| last.len().checked_sub(length).and_then(|start| last.get(start..));
        list.iter().any(|ending| tail(ending.len()).is_some_and(|tail| tail.eq_ignore_ascii_case(ending)))
    };
    let is_variable = !previous.is_empty() && !name.contains(|c: char| c.is_ascii_lowercase());
    if is(previous, SWITCHES) {
        None
    } else if ends(&["password", "passwd", "passphrase", "passcode", "sshpass"])
        || is(last, &["pwd"])
        || (is(last, &["pass"]) && (is_variable || is(previous, &["db", "smtp", "user", "admin", "proxy"])))
    {
        Some("password")
    } else if (ends(&["token"]) && !is(previous, PLAIN_TOKENS)) || (is_variable && is(last, &["pat"])) {
        Some("token")
    } else if ends(&["apikey", "secretkey", "accesskey", "privatekey", "authkey"])
        || (is(last, &["key"]) && (is(previous, SECRET_KEYS) || (is_variable && !is(previous, PLAIN_KEYS))))
    {
        Some("key")
    } else if ends(&["secret"])
        || is(last, &["credential", "credentials"])
        || (is(last, &["auth"]) && (is_variable || name == "_auth"))
        || name.eq_ignore_ascii_case("secret_key_base")
    {
        Some("secret")
    } else {
        [AUTHORIZATION, COOKIE].into_iter().find(|header| last.eq_ignore_ascii_case(header))
    }
}

/// Splits at the last `_`, `-`, `.`, space or camel-case hump.
fn split_last_word(name: &str) -> (&str, &str) {
    let name = name.trim_end_matches(['_', '-', '.', ' ']);
    let bytes = name.as_bytes();
    let starts_word = |&at: &usize| {
        matches!(bytes[at - 1], b'_' | b'-' | b'.' | b' ')
            || (bytes[at].is_ascii_uppercase()
                && (!bytes[at - 1].is_ascii_uppercase()
                    || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase)))
    };
    name.split_at((1..bytes.len()).rev().find(starts_word).unwrap_or(0))
}

/// `--no-password` and `hasToken` take no secret.
const SWITCHES: &[&str] =
    &["no", "with", "without", "ask", "has", "is", "use", "require", "show", "prompt", "skip"];

const PLAIN_TOKENS: &[&str] = &[
    "page",
    "next",
    "continuation",
    "sync",
    "max",
    "per",
    "first",
    "last",
    "stop",
    "eos",
    "bos",
    "pad",
    "unk",
    "cancellation",
];

const SECRET_KEYS: &[&str] = &[
    "api",
    "secret",
    "private",
    "access",
    "signing",
    "encryption",
    "master",
    "license",
    "auth",
    "client",
    "app",
    "account",
    "subscription",
    "service",
    "admin",
    "shared",
    "preshared",
];

const PLAIN_KEYS: &[&str] = &[
    "session",
    "public",
    "primary",
    "foreign",
    "cache",
    "sort",
    "partition",
    "idempotency",
    "object",
    "s3",
    "project",
    "issue",
];
