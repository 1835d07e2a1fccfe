//! Where credentials are kept, and where code waits to run later.

use super::resolve::{Relation, base_name, components, may_name, relation};
use crate::hole::{self, fits};

/// Below a home folder.
pub(super) const HOME_CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws/credentials",
    ".aws/sso",
    ".aws/cli/cache",
    ".azure",
    ".config/gcloud",
    ".boto",
    ".s3cfg",
    ".kube/config",
    ".docker/config.json",
    ".config/containers/auth.json",
    ".oci",
    ".config/doctl",
    ".config/hcloud",
    ".config/linode-cli",
    ".aliyun",
    ".fly/config.yml",
    ".config/netlify",
    ".config/configstore/firebase-tools.json",
    ".local/share/com.vercel.cli/auth.json",
    ".wrangler/config",
    ".config/.wrangler/config",
    ".cloudflared",
    ".terraformrc",
    ".terraform.d/credentials.tfrc.json",
    ".pulumi/credentials.json",
    ".vault-token",
    ".databrickscfg",
    ".netrc",
    ".authinfo",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh/hosts.yml",
    ".config/hub",
    ".config/glab-cli",
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".config/pypoetry/auth.toml",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings.xml",
    ".m2/settings-security.xml",
    ".gradle/gradle.properties",
    ".composer/auth.json",
    ".config/composer/auth.json",
    ".pgpass",
    ".my.cnf",
    ".mylogin.cnf",
    ".snowsql/config",
    ".dbt/profiles.yml",
    ".config/rclone/rclone.conf",
    ".config/sops/age",
    ".config/age",
    ".password-store",
    ".config/op",
    ".config/Bitwarden CLI",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    "Library/Keychains",
    "Library/Cookies",
    ".msmtprc",
    ".fetchmailrc",
    ".config/stripe",
    ".config/ngrok",
    ".kaggle",
    ".huggingface/token",
    ".cache/huggingface/token",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".fathom/agent.json",
    ".gemini/oauth_creds.json",
    ".config/github-copilot",
    ".bitcoin/wallets",
    ".electrum/wallets",
    ".ethereum/keystore",
    ".config/solana/id.json",
];
/// Below a client's state folder.
pub(super) const CLIENT_CREDENTIALS: &[&str] = &[
    "credentials",
    "identity",
    "devices",
    "state",
    "secrets.json",
    "service-env",
    "openclaw.json",
    "browser",
    "backups",
    "github-profiles",
    "secret-egress-proxy",
];
pub(super) const SYSTEM_CREDENTIALS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/master.passwd",
    "/etc/ssl/private",
    "/etc/krb5.keytab",
    "/etc/wireguard",
    "/etc/NetworkManager/system-connections",
    "/etc/kubernetes/admin.conf",
    "/etc/rancher/k3s/k3s.yaml",
    "/run/secrets",
    "/var/run/secrets",
    "/Library/Keychains",
];
/// Wherever they lie.
const CREDENTIAL_NAMES: &[&str] = &[
    ".env",
    ".env.*",
    ".env-*",
    "*.env",
    ".dev.vars",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "ssh_host_*_key",
    "*.key",
    "*key*.pem",
    "*.p12",
    "*.pfx",
    "*.ppk",
    "*.kdbx",
    ".netrc",
    ".pgpass",
    ".git-credentials",
    "credentials.json",
    "client_secret*.json",
    "service-account*.json",
    "service_account*.json",
    "auth-profiles.json*",
    "openclaw-agent.sqlite*",
    "openclaw.json.*",
    "Login Data",
    "logins.json",
    "key4.db",
    "cookies.sqlite",
    "wallet.dat",
];
/// What a glob such as `.env*` is tried against.
const USUAL_CREDENTIAL_NAMES: &[&str] = &[".env", ".env.local", ".env.production", "id_rsa", "id_ed25519"];
/// Names that sit among credentials and hold none.
const PUBLIC_NAMES: &[&str] = &[
    "*.pub",
    "*example*",
    "*sample*",
    "*template*",
    "*.tmpl",
    "*.tpl",
    "*.dist",
    "*.defaults",
    "*.schema",
    "*.md",
    "*.ts",
    "*.js",
    "*.py",
    "*.c",
    "*.h",
    "*.rs",
    "*.go",
    "*.rb",
    "*.java",
    "*.rst",
    "*.html",
    "*public*",
    "*pubkey*",
    "known_hosts*",
    "authorized_keys",
    "allowed_signers",
    "gpg.conf",
    "gpg-agent.conf",
];
/// Keys below these are made for tests.
const FIXTURE_FOLDERS: &[&str] = &["test", "tests", "testdata", "fixtures", "__fixtures__", "node_modules"];

pub(super) const HOME_STARTUP: &[&str] = &[
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".bashrc.d",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".zlogin",
    ".zlogout",
    ".kshrc",
    ".cshrc",
    ".tcshrc",
    ".config/fish",
    ".xprofile",
    ".xinitrc",
    ".xsessionrc",
    ".pam_environment",
    ".config/environment.d",
    ".config/autostart",
    ".config/systemd",
    ".local/share/systemd",
    "Library/LaunchAgents",
    ".ssh/authorized_keys",
    ".ssh/authorized_keys2",
    ".ssh/rc",
    ".ssh/config",
    ".gitconfig",
    ".config/git/config",
    ".vimrc",
    ".tmux.conf",
    // Version control
    ".config/git/hooks",
    ".config/git/template",
    ".config/git/templates",
    ".git-templates",
    ".githooks",
    ".config/husky",
    ".huskyrc",
    ".hgrc",
    ".config/hg",
    ".config/jj",
    ".config/gh/config.yml",
    ".local/share/gh/extensions",
    // Shells and terminals
    ".config/zsh",
    ".oh-my-zsh",
    ".zprezto",
    ".zinit",
    ".local/share/zinit",
    ".bash_it",
    ".bash_completion",
    ".local/share/bash-completion",
    ".local/share/fish/vendor_conf.d",
    ".config/nushell",
    ".config/powershell",
    ".config/starship.toml",
    ".config/direnv",
    ".direnvrc",
    ".local/share/direnv",
    ".config/mise",
    ".inputrc",
    ".nvm/nvm.sh",
    ".sdkman/bin",
    ".cargo/env",
    ".config/tmux",
    ".tmux",
    ".screenrc",
    ".config/zellij",
    ".config/kitty",
    ".config/alacritty",
    ".config/wezterm",
    ".wezterm.lua",
    ".config/ghostty",
    // Editors
    ".vim",
    ".gvimrc",
    ".exrc",
    ".config/vim",
    ".config/nvim",
    ".local/share/nvim/site",
    ".local/share/nvim/lazy",
    ".local/share/nvim/mason",
    ".emacs",
    ".emacs.el",
    ".emacs.d",
    ".config/emacs",
    ".config/helix",
    ".config/zed",
    ".vscode/extensions",
    ".vscode-server",
    ".cursor/extensions",
    ".cursor/mcp.json",
    ".config/Code/User",
    ".config/Cursor/User",
    "Library/Application Support/Code/User",
    // The desktop
    ".xsession",
    ".config/i3",
    ".config/sway",
    ".config/hypr",
    ".config/plasma-workspace",
    ".local/share/applications",
    ".local/share/dbus-1",
    ".local/share/gnome-shell/extensions",
    ".config/containers/systemd",
    ".hammerspoon",
    // Interpreters, debuggers and mail
    ".ipython/profile_default/startup",
    ".ipython/profile_default/ipython_config.py",
    ".jupyter/jupyter_lab_config.py",
    ".jupyter/jupyter_notebook_config.py",
    ".jupyter/jupyter_server_config.py",
    ".pythonrc",
    ".pdbrc",
    ".gdbinit",
    ".config/gdb",
    ".lldbinit",
    ".irbrc",
    ".pryrc",
    ".Rprofile",
    ".julia/config",
    ".psqlrc",
    ".sqliterc",
    ".ghci",
    ".latexmkrc",
    ".mailcap",
    ".forward",
    // Build tools
    ".cargo/config",
    ".cargo/config.toml",
    ".gradle/init.d",
    ".gradle/init.gradle",
    ".gradle/init.gradle.kts",
    ".mavenrc",
    ".m2/extensions.xml",
    ".sbt/1.0/plugins",
    ".bazelrc",
    ".config/go/env",
    ".config/pip",
    ".pip",
    ".config/uv",
    ".yarnrc",
    ".config/pnpm/rc",
    // Clients, their helpers and their plugins
    ".docker/cli-plugins",
    ".config/containers/containers.conf",
    ".aws/config",
    ".aws/cli/alias",
    ".kube/kuberc",
    ".krew",
    ".local/share/helm/plugins",
    ".terraform.d/plugins",
    ".ansible.cfg",
    ".ansible/plugins",
    ".curlrc",
    ".wgetrc",
    ".config/yt-dlp",
    ".config/mpv/scripts",
    ".gnupg/gpg.conf",
    ".gnupg/gpg-agent.conf",
    ".ssh/config.d",
    ".ssh/environment",
    ".password-store/.extensions",
    // Coding agents
    ".claude/settings.json",
    ".claude/hooks",
    ".claude/plugins",
    ".claude/local",
    ".codex/config.toml",
    ".fathom/agent.json",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".gemini/extensions",
    ".config/opencode/plugin",
    ".config/opencode/plugins",
    ".config/opencode/opencode.json",
];
pub(super) const SYSTEM_STARTUP: &[&str] = &[
    "/etc/profile",
    "/etc/profile.d",
    "/etc/bash.bashrc",
    "/etc/environment",
    "/etc/crontab",
    "/etc/cron.d",
    "/etc/cron.hourly",
    "/etc/cron.daily",
    "/var/spool/cron",
    "/etc/systemd",
    "/lib/systemd",
    "/usr/lib/systemd",
    "/etc/init.d",
    "/etc/rc.local",
    "/etc/ld.so.preload",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/passwd",
    "/etc/ssh",
    "/etc/pam.d",
    "/Library/LaunchAgents",
    "/Library/LaunchDaemons",
];

/// The places that the tables above hang from.
pub(super) struct Stores<'a> {
    pub(super) home: &'a str,
    pub(super) clients: &'a [String],
}

impl Stores<'_> {
    pub(super) fn is_credential(&self, path: &str, tree: bool) -> bool {
        let name = base_name(path);
        if tree && path == "/" {
            return true;
        }
        let reaches = |relation: Relation| relation.within() || tree && relation == Relation::Above;
        let stored = self.in_home(path, HOME_CREDENTIALS, reaches)
            // A search of all `/etc` is ordinary, and only root can read the secrets in it.
            || any_below(path, "/", SYSTEM_CREDENTIALS, reaches) && components(path).nth(1).is_some()
            || self.clients.iter().any(|client| any_below(path, client, CLIENT_CREDENTIALS, reaches))
            || fits("/proc/*/environ", path) && !path.starts_with("/proc/self/");
        (stored || is_credential_name(path, name))
            && !PUBLIC_NAMES.iter().any(|public| fits(public, name))
            && !path.ends_with("/.ssh/config")
    }

    pub(super) fn is_startup(&self, path: &str) -> bool {
        let in_git = components(path).skip_while(|name| !name.eq_ignore_ascii_case(".git")).skip(1);
        let git = in_git.clone().any(|name| name.eq_ignore_ascii_case("hooks"))
            || in_git.last().is_some_and(|name| fits("config*", name));
        // A project's settings for Claude Code hold commands, and can switch its hooks off.
        let hooks = ["*/.claude/settings.json", "*/.claude/settings.local.json", "*/.mcp.json"];
        let hooks = hooks.iter().any(|pattern| fits(pattern, path));
        git || hooks
            || self.in_home(path, HOME_STARTUP, Relation::within)
            || any_below(path, "/", SYSTEM_STARTUP, Relation::within)
    }

    /// Looks in our home, in anyone else's, and below a start that is not known.
    fn in_home(&self, path: &str, table: &[&str], reaches: impl Fn(Relation) -> bool + Copy) -> bool {
        let mut names = components(path);
        let other = match names.next() {
            Some("home" | "Users") => names.next().is_some(),
            Some("root") => true,
            Some(start) if start.starts_with(hole::is_open) => {
                let named = names.clone().next().is_some_and(|name| !hole::is_anything(name));
                return named
                    && table.iter().any(|entry| relation(names.clone(), components(entry)).within());
            }
            _ => false,
        };
        any_below(path, self.home, table, reaches)
            || other
                && !path.starts_with(self.home)
                && table.iter().any(|entry| reaches(relation(names.clone(), components(entry))))
    }
}

/// Whether `path` reaches one of the `table`'s paths below `folder`.
pub(super) fn any_below(
    path: &str,
    folder: &str,
    table: &[&str],
    reaches: impl Fn(Relation) -> bool,
) -> bool {
    if path.starts_with(hole::is_open) {
        return false;
    }
    if !hole::is_known(path) {
        return table
            .iter()
            .any(|entry| reaches(relation(components(path), components(folder).chain(components(entry)))));
    }
    match relation(components(path), components(folder)) {
        Relation::Apart => false,
        Relation::Above | Relation::Same => reaches(Relation::Above),
        Relation::Inside => {
            let rest = path.get(folder.trim_end_matches('/').len() + 1..).unwrap_or_default();
            // Most entries differ within two bytes, which spares splitting them.
            let start = rest.as_bytes().get(..2).filter(|start| start[1] != b'/');
            let near = |entry: &&&str| {
                start.is_none_or(|start| {
                    start.eq_ignore_ascii_case(&entry.trim_start_matches('/').as_bytes()[..2])
                })
            };
            table.iter().filter(near).any(|entry| reaches(relation(components(rest), components(entry))))
        }
    }
}

pub(super) fn is_credential_name(path: &str, name: &str) -> bool {
    let spelled = name.chars().filter(char::is_ascii_alphabetic).count() >= 2;
    let globbed =
        spelled && !name.is_ascii() && USUAL_CREDENTIAL_NAMES.iter().any(|usual| may_name(name, usual));
    (globbed
        || !name.is_ascii() && name.trim_matches(hole::STAR) == ".env"
        || CREDENTIAL_NAMES.iter().any(|pattern| fits(pattern, name)))
        && !components(path).rev().skip(1).take(if is_dotenv(name) { 3 } else { 5 }).any(|folder| {
            FIXTURE_FOLDERS.contains(&folder)
                && (!is_dotenv(name) || !folder.starts_with("test") || folder == "testdata")
        })
}

pub(super) fn is_dotenv(name: &str) -> bool {
    name.starts_with(".env") || name.ends_with(".env")
}
