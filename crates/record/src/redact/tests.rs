use std::borrow::Cow;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regex::{Captures, Regex};
use serde_json::json;

use super::rules::RULES;
use super::{redact_json, redact_text};

/// Builds a sample's tokens, so that none is in the source. Gives the text and what it should become.
fn expand(sample: &str, kind: &str) -> (String, String) {
    let filled = Regex::new("\\{([0-9]+)([UH]?)\\}").unwrap().replace_all(sample, |found: &Captures| {
        let alphabet = match &found[2] {
            "U" => "Q7ZK2MX",
            "H" => "3fa90c7",
            _ => "aB3xK9mQz7R",
        };
        alphabet.chars().cycle().take(found[1].parse().unwrap()).collect::<String>()
    });
    let redacted = Regex::new("«[^»]*»").unwrap().replace_all(&filled, format!("[redacted:{kind}]"));
    (filled.replace(['«', '»'], ""), redacted.into_owned())
}

fn check(kind: &str, samples: &[&str]) {
    for sample in samples {
        let (text, expected) = expand(sample, kind);
        assert_eq!(redact_text(&text), expected, "{text}");
        assert_eq!(redact_text(&expected), expected, "a second pass changed it");
    }
}

#[test]
fn every_rule_redacts_its_samples() {
    for rule in RULES {
        assert!(rule.samples.iter().any(|sample| sample.contains('«')), "{} needs a sample", rule.kind);
        check(rule.kind, rule.samples);
    }
}

#[test]
fn values_of_secret_names_are_redacted() {
    check(
        "password",
        &[
            "PGPASSWORD=«p@ss!1» psql",
            "export DB_PASS='«correct horse battery»'",
            "app --password «hunter2» --verbose",
            "app --db-password=\"«two words»\" x",
            r#"curl -d '{"user": "me", "password": "«a b,c»"}' example.com"#,
            r#"curl -d "{\"password\":\"«hunter2»\"}" example.com"#,
            "db:\n  password: «swordfish»\n  port: 5",
            "Server=db;Pwd=«x9»;Database=app",
            "it's password='«pässwörd»'",
            "config['password'] = '«x9»'",
        ],
    );
    check(
        "token",
        &[
            "GITHUB_TOKEN=«{40H}» gh pr list",
            "openclaw gateway --token «{48H}»",
            "https://example.com/cb?access_token=«{20}»&state=1",
            "//registry.example.com/:_authToken=«{20}»",
            "{ botToken: \"«{20}»\", maxTokens: 5 }",
            "curl -H 'PRIVATE-TOKEN:«{20}»' example.com",
        ],
    );
    check(
        "key",
        &[
            "AWS_SECRET_ACCESS_KEY=«/{39}»",
            "curl -H \"X-Api-Key: «{20}»\"",
            "api_key = «{20}»",
            "STRIPE_KEY=«{9}»",
        ],
    );
    check("secret", &["client_secret=«{20}»&grant_type=x", "SECRET_KEY_BASE=«{64H}»"]);
    check(
        "authorization",
        &[
            "curl -H 'Authorization: Basic «{12}==»' example.com",
            r#"{"authorization": "token «{12}»"}"#,
            "Authorization: «{20}»",
        ],
    );
    check(
        "cookie",
        &[
            "curl -H 'Cookie: sid=«{20}»; theme=«dark»' example.com",
            "curl --cookie \"sid=«{20}»\" example.com",
        ],
    );
}

#[test]
fn ordinary_text_is_untouched() {
    for text in [
        "git checkout 3fa90c73fa90c73fa90c73fa90c73fa90c73fa90 && cargo test",
        "sessionKey=agent:main:main maxTokens=4096 max_tokens: 100 nextPageToken=abc123",
        "TOKEN_FILE=secrets/token SSH_KEY=~/.ssh/id_ed25519 PWD=/home/me",
        "docker login --password-stdin example.com; psql --no-password app; mysql -u root -p app",
        "let token = lexer.next_token(); if token == other { secret = self.secret; }",
        "def login(password: str, api_key=None): token = os.environ['TOKEN']",
        "The password is wrong. My token is expired, and the secret is that there is none.",
        "the token: it expires daily",
        "docker run -u 1000:1000 -v secret:/run/secret vault-token:1.2",
        "pip install scikit-learn task-abcdefghijklmnopqrstuvwxyz http://localhost:8080/a@b",
        "ssh -p 2222 host 'sort --key=2 keys.txt' # author: Me",
        "tests pass: 10",
    ] {
        assert!(matches!(redact_text(text), Cow::Borrowed(_)), "{}", redact_text(text));
    }
}

#[test]
fn live_shell_stays_in_sight() {
    check(
        "password",
        &[
            "PASSWORD=$(cat file) run",
            "PASSWORD=\"`reboot`\" run",
            "PASSWORD=«abc»$REST; reboot",
            "PASSWORD= reboot",
            "PASSWORD=«abc»|reboot",
            "eval PASSWORD='«abc» reboot'",
            "run --password '«abc»;reboot'",
            "run --password \"«abc» $(reboot)\"",
            "echo \"password=\"; reboot; echo \"x\"",
            "rm \"password=\"src lib\"\"",
            "rm --password '«abc» /home'",
            "echo password:\nreboot",
            "echo ${PASSWORD:-x} $PASSWORD:x",
            "curl -u me:$PASS https://me:${PASS}@example.com",
            "curl https://me:«abc»@example.com/a@b",
        ],
    );
    check("cookie", &["echo Cookie: a=«b»; reboot"]);
    check("token", &["curl -H \"Authorization: Bearer $TOKEN\" x", "echo $ghp_{36} ${ghp_{36}}"]);
    check(
        "private-key",
        &[
            "echo -----BEGIN PRIVATE KEY-----\n«{64}»\n/sbin/reboot\n-----END PRIVATE KEY-----",
            "-----BEGIN PRIVATE KEY-----\n$(reboot)",
        ],
    );
}

#[test]
fn every_value_in_a_file_of_secrets_goes() {
    let file = "db=«abc»\nexport Phrase=\"«two words»\"\nPIN='«1234»'\nEMPTY=\nrun --mode=fast A=«b» 'C=«d» reboot'\nE=\"«f» $(reboot)\"";
    let plain = file.replace(['«', '»'], "");
    let kept = file.split('«').map(|piece| piece.rsplit('»').next().unwrap());
    assert_eq!(super::redact_settings(&plain), kept.collect::<Vec<_>>().join("[redacted:setting]"));
}

#[test]
fn json_keys_and_flags_name_their_values() {
    let mut call = json!({
        "gatewayToken": "abc", "sessionKey": "agent:main:main", "maxTokens": 5, "key": "Enter", "tokenHash": "3fa9",
        "env": { "DB_PASSWORD": "p&ss;w0rd", "MAPS_KEY": "abc", "PATH": "/bin", "TOKEN": "$(reboot)", "SSH_KEY": "/k" },
        "headers": [{ "name": "X-Api-Key", "value": "abc" }, { "Authorization": "Bearer abc", "Cookie": "a=b; c=d" }],
        "argv": ["login", "--token", "abc", "next"], "password": 1234, "secret": "abc; reboot", "command": "TOKEN=abc run",
    });
    let expected = json!({
        "gatewayToken": "[redacted:token]", "sessionKey": "agent:main:main", "maxTokens": 5, "key": "Enter", "tokenHash": "3fa9",
        "env": { "DB_PASSWORD": "[redacted:password]", "MAPS_KEY": "[redacted:key]", "PATH": "/bin", "TOKEN": "$(reboot)", "SSH_KEY": "/k" },
        "headers": [
            { "name": "X-Api-Key", "value": "[redacted:key]" },
            { "Authorization": "Bearer [redacted:authorization]", "Cookie": "a=[redacted:cookie]; c=[redacted:cookie]" },
        ],
        "argv": ["login", "--token", "[redacted:token]", "next"], "password": "[redacted:password]",
        "secret": "[redacted:secret]; reboot", "command": "TOKEN=[redacted:token] run",
    });
    for _ in 0..2 {
        redact_json(&mut call);
        assert_eq!(call, expected);
    }
}

const PIECES: &[&str] = &[
    "password",
    "TOKEN",
    "--token",
    "Cookie: ",
    "Authorization: ",
    "Bearer ",
    "curl -u a:",
    "mysql -p",
    "https://a:",
    "@",
    "my password is ",
    "?key=",
    "-----BEGIN PRIVATE KEY-----",
    "=",
    ":",
    " ",
    " ",
    "\"",
    "'",
    "\\",
    "abc9",
    "é",
    "—",
    ".",
    "$VAR",
    "$(",
    ")",
    "`",
    ";",
    "|",
    "&",
    ">",
    "<",
    "\n",
    "{",
    "]",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_mix_loses_a_shell_character(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..12)) {
        let text = pieces.concat();
        let live = |text: &str| (text.matches(|c| "$()`;|&<>\n\"'\\".contains(c)).collect::<String>(), text.matches("$VAR").count());
        prop_assert_eq!(live(&redact_text(&text)), live(&text));
        redact_json(&mut json!({ "password": text, "cookie": text, &text: "x" }));
    }
}
