//! The arguments of `creel hub`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use creel_doors::http::Role;
use creel_policy::parse_period;

#[derive(Args)]
pub(crate) struct Hub {
    #[command(subcommand)]
    pub(super) command: HubCommand,
    /// Such as postgres://creel@db.example.com/creel; by default $CREEL_DATABASE, which keeps a password out of `ps`
    #[arg(long, global = true, value_name = "URL")]
    pub(super) database: Option<String>,
    /// Trust only this authority for the database's certificate
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) database_ca_file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(super) enum HubCommand {
    /// Run one replica, with the team's console
    Serve {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:39495")]
        listen: SocketAddr,
        /// Where hosts and people reach it, such as https://creel.example.com
        #[arg(long)]
        url: Option<String>,
        /// A PEM certificate chain. Off loopback it is required
        #[arg(long, value_name = "FILE", requires = "tls_key")]
        tls_cert: Option<PathBuf>,
        #[arg(long, value_name = "FILE", requires = "tls_cert")]
        tls_key: Option<PathBuf>,
    },
    /// Print an invite, with which one machine can join
    Invite {
        /// Where that machine reaches the hub; by default where it was last served
        #[arg(long)]
        url: Option<String>,
        #[arg(long, default_value = "default")]
        group: String,
        /// The machine's name; by default it chooses
        #[arg(long)]
        name: Option<String>,
        #[arg(long, value_name = "TIME", default_value = "24h", value_parser = parse_period)]
        expires: Duration,
    },
    /// List the hosts, with those that need a look first
    Hosts {
        /// A part of a host's name, or a group
        text: Option<String>,
    },
    /// List the groups, print the profile of one, or save a file as that
    Profile {
        group: Option<String>,
        /// Written as creel.toml is; - is standard input. It makes the group if need be
        file: Option<PathBuf>,
        /// Only show what it would have changed for the latest calls
        #[arg(long, requires = "file")]
        dry_run: bool,
    },
    /// Put a host in another group
    Move { host: String, group: String },
    /// Take a host out of the team; its entries stay
    Revoke { host: String },
    /// End the alarm about a host whose log has changed, such as by a restore
    Accept { host: String },
    /// Lock a host, a group or all to reading, and stop their running commands
    Quarantine {
        #[command(flatten)]
        whom: Whom,
        #[arg(long, conflicts_with = "reason")]
        lift: bool,
        /// Kept in the record
        #[arg(long)]
        reason: Option<String>,
    },
    /// List the calls that wait for an answer, on any host
    Holds,
    /// Let a held call run
    Approve {
        /// As `creel hub holds` shows it, with its host
        id: String,
        /// Also the same call again, until its session ends
        #[arg(long)]
        session: bool,
        /// Told to the model, and kept in the record
        #[arg(long)]
        note: Option<String>,
    },
    /// Refuse a held call
    Deny {
        id: String,
        #[arg(long)]
        note: Option<String>,
    },
    /// List the accounts, or add or remove one
    People {
        #[command(subcommand)]
        command: Option<PeopleCommand>,
    },
    /// Find the latest entries that have these words, on any host
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// List the hub's administrative acts, or its copy of a host's entries, oldest first
    Log { host: Option<String> },
    /// Verify the hub's own log and its copies, or those of one host; exit 1 on damage
    Verify { host: Option<String> },
    /// Print the hub's latest checkpoint, or the one that it has countersigned for a host
    Checkpoint { host: Option<String> },
    /// Send every further entry to a log system, as OTLP over HTTP
    Stream {
        #[arg(required_unless_present = "off")]
        url: Option<String>,
        #[arg(long = "header", value_name = "NAME=VALUE")]
        headers: Vec<String>,
        #[arg(long, conflicts_with_all = ["url", "headers"])]
        off: bool,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(super) struct Whom {
    pub(super) host: Option<String>,
    #[arg(long)]
    pub(super) group: Option<String>,
    #[arg(long)]
    all: bool,
}

#[derive(Subcommand)]
pub(super) enum PeopleCommand {
    /// Make an account, and print the token that logs in to it
    Add {
        name: String,
        /// viewer, approver or admin
        #[arg(long)]
        role: Role,
    },
    /// End an account with its token and its logins
    Remove { name: String },
}
