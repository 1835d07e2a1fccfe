//! The arguments of every command. Their comments are the help text.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use creel_doors::fence::Choice;
use creel_doors::hooks::CLIENTS;
use creel_doors::http::Role;
use creel_guard::kind;
use creel_policy::parse_period;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// Checks every tool call of an OpenClaw agent before it runs, and signs it into a record.
#[derive(Parser)]
#[command(
    version,
    after_help = "State is kept in $CREEL_HOME, by default ~/.creel, and settings in creel.toml there."
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print JSON Lines
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Wire every client found, and start the daemon
    Setup {
        /// Take out what setup added, and keep the record
        #[arg(long)]
        remove: bool,
        /// Install no systemd or launchd service
        #[arg(long)]
        no_service: bool,
    },
    /// Tell whether every client found is guarded; exit 1 if not
    Status,
    /// Explain the verdict on a command or on tool calls; run and record nothing
    Check(Check),
    /// Check one command, run it in its sandbox, and record it
    #[command(version, disable_version_flag = true, display_name = "creel")]
    Run(Box<Run>),
    /// Get the plugin for a Gateway elsewhere, or one with the device tools
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Answer one event of Claude Code's hooks, from standard input
    Hook(Hook),
    /// List the remembered answers to what sandboxes refused
    Sandbox {
        #[command(subcommand)]
        command: Option<SandboxCommand>,
    },
    /// Show or trust the Fence settings that apply here
    #[command(subcommand)]
    Config(ConfigCommand),
    /// List the calls that wait for an answer
    Holds,
    /// Let a held call run
    Approve(crate::holds::Approve),
    /// Refuse a held call
    Deny {
        /// As `creel holds` shows it
        id: String,
        /// Told to the model, and kept in the record
        #[arg(long)]
        note: Option<String>,
    },
    /// Hand a task to a helper, and print the reply; exit 1 unless it is done
    Dispatch(crate::dispatch::Dispatch),
    /// List the helpers' tasks, or show or cancel one
    Tasks {
        #[command(subcommand)]
        command: Option<crate::dispatch::TasksCommand>,
    },
    /// List the helpers, and which are alive
    Helpers,
    /// Work the inbox of another Creel or of a Fathom server, with this machine's helpers
    Helper(crate::dispatch::Work),
    /// Open the web console, logged in
    Console {
        /// Only print the link
        #[arg(long)]
        no_open: bool,
    },
    /// Create, list or revoke tokens for the console and the HTTP API
    #[command(subcommand)]
    Token(TokenCommand),
    /// Make a session read-only, suspend or terminate it, or list those that are
    Session {
        #[command(subcommand)]
        command: Option<crate::containment::SessionCommand>,
    },
    /// List the gates and their budgets, or give one your consent or your word
    #[command(alias = "gates")]
    Gate {
        #[command(subcommand)]
        command: Option<crate::gate::GateCommand>,
    },
    /// Have a model pursue a goal with the device tools, behind their gates
    Brain(Box<crate::brain::Brain>),
    /// List each agent's risk, or the summaries of sessions
    #[command(alias = "behavior")]
    Behaviour(crate::behaviour::Behaviour),
    /// Lock every agent on this machine to reading, and stop its running commands
    Quarantine(crate::containment::Quarantine),
    /// List the devices, call one of their tools, stop them, or simulate one
    #[command(alias = "devices")]
    Device {
        #[command(subcommand)]
        command: Option<crate::device::DeviceCommand>,
    },
    /// Try the notifiers that creel.toml names
    #[command(subcommand)]
    Notify(NotifyCommand),
    /// Set up or try the model that reviews calls
    #[command(subcommand)]
    Reviewer(crate::reviewer::ReviewerCommand),
    /// Take back a call's changes to files, after showing the diff; exit 1 if nothing was undone
    Undo(crate::undo::Undo),
    /// Show what other rules would have decided about past calls
    Replay(crate::replay::Replay),
    /// Propose rules from what people have approved again and again, and change nothing
    Suggest(crate::replay::Suggest),
    /// Serve a team's hub on PostgreSQL, or manage its hosts, profiles and people
    Hub(Box<crate::hub::Hub>),
    /// Enrol this machine in a team, after showing what will leave it
    Join(crate::join::Join),
    /// Take this machine out of its team
    Leave {
        /// Even if the hub cannot be told
        #[arg(long)]
        force: bool,
    },
    /// Clear the alarms that `status` shows
    Dismiss,
    /// List the record's entries, oldest first
    Log(Box<Log>),
    /// Verify the record, an export or a backup; exit 1 on damage
    Verify(Verify),
    /// Print the whole record as JSON Lines that verify on their own
    Export,
    /// Print the record's latest signed checkpoint
    Checkpoint,
    /// Show or rotate the key that signs the record
    #[command(subcommand)]
    Key(KeyCommand),
    /// Erase the bodies of entries for good; the record still verifies
    Erase(Erase),
    /// Copy the record's database to a new file
    Backup {
        /// Where to write it, out of the agent's reach
        file: PathBuf,
    },
    /// Put a backup in the record's place
    Restore {
        /// What `creel backup` wrote
        file: PathBuf,
    },
    /// Run the daemon in the foreground
    Serve {
        #[arg(long, hide = true)]
        detach: bool,
    },
    /// Start the daemon in the background, unless it is running
    Start,
    /// Stop the daemon; a guarded OpenClaw starts it again for its next call
    Stop,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the manual page; read it with `creel manual | man -l -`
    Manual,
    /// Print the JSON Schema of creel.toml, for editors
    Schema,
}

#[derive(Args)]
pub(crate) struct Hook {
    #[arg(default_value = CLIENTS[0].name, value_parser = PossibleValuesParser::new(CLIENTS.map(|client| client.name)))]
    pub(crate) client: String,
    /// Creel's state folder, whatever the client's variables say
    #[arg(long, value_name = "DIR")]
    pub(crate) home: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum PluginCommand {
    /// Write its files to a folder, and say how to set it up there
    Export {
        folder: PathBuf,
        /// Write a standalone plugin with the device tools instead
        #[arg(long)]
        devices: bool,
        /// Leave out the tools that act
        #[arg(long, requires = "devices")]
        read_only: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token, this once
    Create {
        /// agent, viewer, approver, admin or helper
        #[arg(long)]
        role: Role,
        /// For a helper: the machine whose inbox it opens
        #[arg(long)]
        host: Option<String>,
        /// Its answers are recorded under this name
        #[arg(long)]
        name: Option<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// End a token, with its logins and live streams
    Revoke {
        /// Its id or name, or the token itself
        token: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Print the public key
    Show,
    /// Sign with a new key from now on
    Rotate,
}

#[derive(Subcommand)]
pub(crate) enum NotifyCommand {
    /// Send a sample to each, or to one, and say what happened; exit 1 if any fails
    Test { name: Option<String> },
}

#[derive(Subcommand)]
pub(crate) enum SandboxCommand {
    /// Take an answer back
    Forget { id: String },
}

#[derive(Args)]
pub(crate) struct Run {
    /// A program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present_any = ["shell_command", "list_templates", "linux_features"])]
    pub(crate) command: Vec<OsString>,
    /// A shell command, in place of a program
    #[arg(short = 'c', value_name = "TEXT", conflicts_with = "command")]
    pub(crate) shell_command: Option<String>,
    /// The folder that it may change [default: the current folder; from home or above it, OpenClaw's]
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) settings: FenceSettings,
    /// Let it read this path too
    #[arg(long, value_name = "PATH")]
    pub(crate) expose_host_path: Vec<PathBuf>,
    /// Let it read and write this path too
    #[arg(long, value_name = "PATH")]
    pub(crate) expose_host_path_rw: Vec<PathBuf>,
    /// Under a filtered network, let it serve on this port [default address: 127.0.0.1]
    #[arg(short, long, value_name = "[ADDRESS:]PORT", value_parser = port)]
    pub(crate) port: Vec<SocketAddr>,
    /// Whether the command serves those ports itself, or has a daemon of the host do so
    #[arg(long, value_name = "WHERE", default_value = "in-sandbox")]
    pub(crate) service_execution_model: ServiceModel,
    /// The shell for -c: bash, or your own
    #[arg(long, value_name = "WHICH", default_value = "default")]
    pub(crate) shell: ShellChoice,
    /// Start that as a login shell
    #[arg(long)]
    pub(crate) shell_login: bool,
    /// Start it in a new session, with no terminal
    #[arg(long)]
    pub(crate) force_new_session: bool,
    /// Show every denial, routine ones too
    #[arg(short, long)]
    pub(crate) monitor: bool,
    /// Show the sandbox, and every denial
    #[arg(short, long)]
    pub(crate) debug: bool,
    /// Add denials to this file, and keep them off standard error
    #[arg(long, value_name = "FILE")]
    pub(crate) fence_log_file: Option<PathBuf>,
    /// List Fence's templates
    #[arg(long)]
    pub(crate) list_templates: bool,
    /// Tell what this machine can enforce
    #[arg(long)]
    pub(crate) linux_features: bool,
    /// Print version
    #[arg(short, long, action = ArgAction::Version)]
    version: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ServiceModel {
    InSandbox,
    OnHost,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ShellChoice {
    Default,
    User,
}

#[derive(Subcommand)]
pub(crate) enum ConfigCommand {
    /// Print the merged settings as JSON, and on standard error where they come from
    Show {
        #[command(flatten)]
        settings: FenceSettings,
        /// Print the rules that they compile to, for creel.toml
        #[arg(long)]
        toml: bool,
    },
    /// Let the settings file found from this folder loosen the sandbox, until it changes
    Trust,
}

#[derive(Args)]
pub(crate) struct FenceSettings {
    /// A Fence settings file [default: the nearest fence.json, or your own]
    #[arg(short, long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// One of Fence's templates, in place of any file
    #[arg(short, long, value_name = "NAME")]
    template: Option<String>,
}

impl FenceSettings {
    pub(crate) fn choice(&self) -> Choice {
        let template = self.template.clone().map(Choice::Template);
        template.or_else(|| self.settings.clone().map(Choice::File)).unwrap_or(Choice::Search)
    }
}

#[derive(Args)]
pub(crate) struct Check {
    /// A shell command in quotes. Without one, lines of {"tool": …, "params": …} are read from standard input
    pub(crate) command: Vec<String>,
    /// The workspace and working folder, which need not exist [default: the current folder; from home or above it, OpenClaw's]
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Log {
    /// Only entries with this text, in any letter case
    #[arg(conflicts_with = "search")]
    pub(crate) text: Option<String>,
    /// The same as TEXT
    #[arg(long, value_name = "TEXT")]
    pub(crate) search: Option<String>,
    /// Only entries of these kinds
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = PossibleValuesParser::new(kind::ALL))]
    pub(crate) kind: Vec<String>,
    /// Only decisions with this verdict
    #[arg(long, ignore_case = true, value_parser = ["allow", "ask", "deny"])]
    pub(crate) verdict: Option<String>,
    /// Only those of the session with this key
    #[arg(long)]
    pub(crate) session: Option<String>,
    /// Only those of this tool
    #[arg(long)]
    pub(crate) tool: Option<String>,
    /// Only those that this rule decided
    #[arg(long)]
    pub(crate) rule: Option<String>,
    /// Only those of this agent
    #[arg(long)]
    pub(crate) agent: Option<String>,
    /// Only those of the sender with this id
    #[arg(long)]
    pub(crate) sender: Option<String>,
    /// Only those from this chat channel
    #[arg(long)]
    pub(crate) channel: Option<String>,
    /// Only those about this hold
    #[arg(long, value_name = "ID")]
    pub(crate) hold: Option<String>,
    /// An age such as 2h, or a time such as 2027-01-31 or 2027-01-31T08:00
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) since: Option<i64>,
    /// Only those before this, written as for --since
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) until: Option<i64>,
    /// Only the last N that match
    #[arg(short = 'n', long, value_name = "N")]
    pub(crate) last: Option<u64>,
    /// Go on printing entries as they come
    #[arg(short, long)]
    pub(crate) follow: bool,
}

#[derive(Args)]
pub(crate) struct Verify {
    /// An export or a backup, or - for standard input [default: the record]
    pub(crate) file: Option<PathBuf>,
    /// A public key from `creel key show`, or a file with one, that must have signed it
    #[arg(long)]
    pub(crate) key: Option<String>,
    /// A file with an earlier `creel checkpoint`, which the record must continue
    #[arg(long, value_name = "FILE")]
    pub(crate) checkpoint: Vec<PathBuf>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Erase {
    /// An age such as 90d, or a date
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) older_than: Option<i64>,
    /// All of the session with this key
    #[arg(long, value_name = "KEY")]
    pub(crate) session: Option<String>,
    /// All of the sender with this id
    #[arg(long, value_name = "ID")]
    pub(crate) sender: Option<String>,
}

/// In Unix milliseconds. A time without an offset is local.
pub(crate) fn moment(text: &str) -> Result<i64, String> {
    let local = || {
        text.parse::<DateTime>()
            .ok()?
            .to_zoned_datetime(TimeZone::system())
            .ok()
            .map(|zoned| zoned.timestamp())
    };
    let ago = || Timestamp::now().checked_sub(parse_period(text).ok()?).ok();
    let moment = text.parse().ok().or_else(local).or_else(ago);
    moment
        .map(Timestamp::as_millisecond)
        .ok_or_else(|| "write an age such as 90m, 2h or 30d, or a time such as 2027-01-31T08:00".into())
}

fn port(text: &str) -> Result<SocketAddr, String> {
    let address = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address
        .ok()
        .filter(|address: &SocketAddr| address.port() > 0)
        .ok_or_else(|| "write a port such as 3000, or 0.0.0.0:3000".into())
}
