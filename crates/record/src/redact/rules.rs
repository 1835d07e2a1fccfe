//! Secrets that are known by their own shape, or by the words before them.

pub(super) struct Rule {
    pub(super) kind: &'static str,
    /// The pattern runs only on text that holds one of these, in any case.
    pub(super) keywords: &'static [&'static str],
    pub(super) pattern: &'static str,
    pub(super) shape: Shape,
    /// `«…»` marks the secret, and `{N}` stands for N letters and digits (`{NU}` capitals, `{NH}` hex).
    #[cfg_attr(not(test), expect(dead_code))]
    pub(super) samples: &'static [&'static str],
}

/// Where the secret lies, given a match.
pub(super) enum Shape {
    /// The match itself.
    Token,
    /// The shell argument that follows, quoted or not.
    Argument,
    /// The rest of the word.
    Word,
    /// The next word of a sentence.
    Prose,
    /// What follows, up to a URL's host.
    UrlPassword,
    /// The lines of base64 that follow.
    Pem,
}

type Words = &'static [&'static str];

const fn token(kind: &'static str, keywords: Words, pattern: &'static str, samples: Words) -> Rule {
    after(Shape::Token, kind, keywords, pattern, samples)
}

const fn after(
    shape: Shape,
    kind: &'static str,
    keywords: Words,
    pattern: &'static str,
    samples: Words,
) -> Rule {
    Rule { kind, keywords, pattern, shape, samples }
}

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    token("anthropic-key", &["sk-ant-"], r"sk-ant-[a-z]{2,8}\d\d-[\w-]{20,}", &["«sk-ant-api03-{90}»", "«sk-ant-oat01-{60}»"]),
    token("openrouter-key", &["sk-or-"], r"sk-or-v1-[0-9a-f]{32,}", &["«sk-or-v1-{64H}»"]),
    token("openai-key", &["sk-"], r"\bsk-(?:(?:proj|svcacct|admin)-[\w-]{20,}|[[:alnum:]]{20,})", &["«sk-proj-{40}_{40}»", "use «sk-{48}»."]),
    token("groq-key", &["gsk_"], r"gsk_[[:alnum:]]{40,}", &["«gsk_{52}»"]),
    token("xai-key", &["xai-"], r"\bxai-[[:alnum:]]{40,}", &["«xai-{80}»"]),
    token("perplexity-key", &["pplx-"], r"pplx-[[:alnum:]]{40,}", &["«pplx-{48}»"]),
    token("nvidia-key", &["nvapi-"], r"nvapi-[\w-]{40,}", &["«nvapi-{64}»"]),
    token("tavily-key", &["tvly-"], r"tvly-(?:dev-|prod-)?[[:alnum:]]{24,}", &["«tvly-dev-{32}»"]),
    token("huggingface-token", &["hf_"], r"\bhf_[[:alnum:]]{30,}", &["«hf_{34}»"]),
    token("replicate-token", &["r8_"], r"\br8_[[:alnum:]]{30,}", &["«r8_{37}»"]),
    token("github-token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], r"gh[pousr]_[[:alnum:]]{20,}|github_pat_\w{22,}",
        &["git clone https://«ghp_{36}»@example.com/a", "«github_pat_{22}_{59}»"]),
    token("gitlab-token", &["glpat-", "glrt-", "gldt-", "glptt-"], r"gl(?:pat|rt|dt|ptt)-[\w-]{20,}(?:\.\w+)*", &["«glpat-{20}»"]),
    token("aws-key", &["akia", "asia"], r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b", &["«AKIA{16U}»"]),
    token("google-key", &["aiza", "ya29.", "gocspx-"], r"AIza[\w-]{35,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",
        &["«AIza{35}»", "«ya29.{80}»", "«GOCSPX-{28}»"]),
    token("stripe-key", &["k_live_", "k_test_", "whsec_"], r"\b[sr]k_(?:live|test)_[[:alnum:]]{16,}|whsec_[[:alnum:]+/]{24,}={0,2}",
        &["«sk_live_{24}»", "«whsec_{32}»", "«whsec_{9}+{9}/{23}=»"]),
    token("npm-token", &["npm_"], r"npm_[[:alnum:]]{36,}", &["«npm_{36}»"]),
    token("pypi-token", &["pypi-age"], r"pypi-AgE[\w-]{50,}", &["«pypi-AgE{80}»"]),
    token("docker-token", &["dckr_"], r"dckr_[po]at_[\w-]{20,}", &["«dckr_pat_{27}»"]),
    token("digitalocean-token", &["_v1_"], r"do[por]_v1_[0-9a-f]{64}", &["«dop_v1_{64H}»"]),
    token("sendgrid-key", &["sg."], r"\bSG\.[\w-]{22}\.[\w-]{43,}", &["«SG.{22}.{43}»"]),
    token("shopify-token", &["shpat_", "shpss_", "shpca_"], r"shp(?:at|ss|ca)_[[:xdigit:]]{32}", &["«shpat_{32H}»"]),
    token("tailscale-key", &["tskey-"], r"tskey-[a-z]+-[[:alnum:]-]{20,}", &["«tskey-auth-{12}-{32}»"]),
    token("vault-token", &["hvs.", "hvb."], r"\bhv[sb]\.[\w-]{24,}", &["«hvs.{90}»"]),
    token("notion-token", &["ntn_"], r"\bntn_[[:alnum:]]{40,}", &["«ntn_{46}»"]),
    token("linear-key", &["lin_api_"], r"lin_api_[[:alnum:]]{32,}", &["«lin_api_{40}»"]),
    token("atlassian-token", &["atatt3"], r"ATATT3[\w=-]{50,}", &["«ATATT3{180}»"]),
    token("age-key", &["age-secret-key-"], r"AGE-SECRET-KEY-1[A-Z0-9]{58}", &["«AGE-SECRET-KEY-1{58U}»"]),
    token("creel-link", &["creellink"], r"creellink[[:xdigit:]]{40}", &["https://example.com/answer/«creellink{40H}»"]),
    token("creel-token", &["creel_"], r"creel_[0-9a-f]{64}", &["«creel_{64H}»", "http://127.0.0.1:39494/login/«creel_{64H}»"]),
    token("jwt", &["eyj"], r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*", &["«eyJ{30}.eyJ{60}.{43}»"]),
    token("slack-token", &["xox", "xapp-"], r"(?:xox[abceprs]|xapp)-\d[[:alnum:]-]{16,}", &["«xoxb-1234-5678-{24}»", "«xapp-1-{11U}-{64H}»"]),
    token("telegram-token", &[":aa"], r"\d{8,12}:AA[\w-]{30,}", &["https://api.telegram.org/bot«123456789:AA{33}»/getMe"]),
    token("discord-token", &[".g", ".x", ".y"], r"\b[MNO][TDjz][[:alnum:]]{22,26}\.[GXY][\w-]{5}\.[\w-]{27,}", &["«MT{24}.G{5}.{38}»"]),
    after(Shape::Word, "webhook", &["hooks.slack.com", "/api/webhooks/", "webhook.office.com"],
        r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/\d+/|webhook\.office\.com/webhookb2/",
        &["https://hooks.slack.com/services/«T{8U}/B{8U}/{24}»", "'https://discord.com/api/webhooks/1234/«{68}»'"]),
    after(Shape::Pem, "private-key", &["private key"], r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----", &[
        "-----BEGIN PRIVATE KEY-----\n«{64}\n{64}\nQ{5}==»\n-----END PRIVATE KEY-----\n",
        r"-----BEGIN OPENSSH PRIVATE KEY-----\n«{70}\nQU{6}»\n-----END OPENSSH PRIVATE KEY-----",
        "-----BEGIN RSA PRIVATE KEY-----\r\nProc-Type: 4,ENCRYPTED\r\nDEK-Info: AES-128-CBC,00\r\n\r\n«{64}\r\n{64}»",
    ]),
    after(Shape::UrlPassword, "password", &["://"], r"://[\w.%+~@-]*:",
        &["postgres://app:«{12}»@db:5432/app", "redis://:«p@{8}»@cache", "smtp://me@example.com:«{9}»@mail.example.com"]),
    after(Shape::Word, "token", &["?key=", "&key=", "sig=", "signature=", "?code=", "&code="],
        r"(?i)[?&](?:key|sig|code|(?:x-amz-|x-goog-)?signature)=", &["https://example.com/?a=1&sig=«{40}»&b=2", "/v1?key=«{20}»"]),
    after(Shape::Prose, "authorization", &["bearer "], r"\bBearer +", &["send Bearer «7{30}» with it"]),
    after(Shape::Word, "password", &["curl"], r#"\bcurl\b[^\n;|&]*?(?:\\\n[^\n;|&]*?)*? (?:-[a-zA-Z]{0,4}[uU] *|--(?:proxy-)?user[ =]+)["']?[\w.@+${}/-]*:"#,
        &["curl -s -u admin:«{10}» https://example.com", "curl https://example.com \\\n  --user 'me:«{10}»'"]),
    after(Shape::Argument, "password", &["mysql", "mariadb"], r"\b(?:mysql|mariadb)[\w-]*(?: [^\n;|&]*?)?? -p",
        &["mysql -u root -p«{10}» app", "mysqldump -p'«{10}»' app"]),
    after(Shape::Argument, "password", &["sshpass"], r"\bsshpass +-p *", &["sshpass -p «{10}» ssh -p 22 host", "sshpass -p '«two {5}»' scp a b"]),
    after(Shape::Argument, "password", &[" login ", "redis-cli"],
        r"\b(?:(?:docker|podman|az) login(?: [^\n;|&]*?)?? -p|redis-cli(?: [^\n;|&]*?)?? -a) +",
        &["docker login -u me -p «{12}» example.com", "redis-cli -a «{12}» ping"]),
    after(Shape::Prose, "password", &["password ", "passphrase ", "passcode ", "pin is", "token is", "key is", "secret is"],
        r"(?i)\b(?:pass(?:word|phrase|code)(?: (?:for|to|on|of)(?: [\w.@-]+){1,3})?|pin|token|(?:api|secret|access) key|secret) is(?: now)?:? +",
        &["my password is «hunter2».", "The wifi password is «swordfish»", "the password for the router is \"«a b c»\"", "my API key is «4{20}», thanks"]),
];
