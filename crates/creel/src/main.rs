//! The command line: arguments, wiring and wording.

mod access;
mod args;
mod behaviour;
mod brain;
mod check;
mod containment;
mod control;
mod daemon;
mod device;
mod dispatch;
mod fence;
mod gate;
mod holds;
mod hook;
mod hub;
mod join;
mod launch;
mod log;
mod manual;
mod notify;
mod plugin;
mod record;
mod replay;
mod rest;
mod reviewer;
mod run;
mod sandbox;
mod setup;
mod status;
mod terminal;
mod undo;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use creel_guard::Home;

use crate::args::{
    Arguments, Command, ConfigCommand, KeyCommand, NotifyCommand, PluginCommand, SandboxCommand,
};

/// The command could not do its job. 1 is for an answer of "no": not guarded, or damaged.
const FAILED: u8 = 2;

fn main() -> ExitCode {
    let outcome = launch::intercept().or_else(fence::hook).or_else(manual::overview).unwrap_or_else(|| {
        let Arguments { command, json } = Arguments::parse();
        run(command, json)
    });
    outcome.unwrap_or_else(|error| {
        let is_closed_pipe = |cause: &(dyn std::error::Error + 'static)| {
            let of_export = match cause.downcast_ref() {
                Some(creel_store::Error::Output(cause)) => Some(&**cause),
                _ => None,
            };
            of_export
                .or(cause.downcast_ref::<io::Error>())
                .is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
        };
        if error.chain().any(is_closed_pipe) {
            return ExitCode::SUCCESS;
        }
        terminal::warn(&format!("{error:#}"));
        FAILED.into()
    })
}

fn run(command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Hub(arguments) => hub::run(*arguments, json),
        Command::Completions { shell } => manual::completions(shell),
        Command::Manual => manual::page(),
        Command::Schema => manual::schema(),
        command => run_at_home(&Home::find()?, command, json),
    }
}

fn run_at_home(home: &Home, command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Hub(_) | Command::Completions { .. } | Command::Manual | Command::Schema => {
            return run(command, json);
        }
        Command::Undo(arguments) => return undo::run(home, arguments, json),
        Command::Replay(arguments) => replay::replay(home, arguments, json),
        Command::Suggest(arguments) => replay::suggest(home, arguments, json),
        Command::Join(arguments) => join::join(home, arguments),
        Command::Leave { force } => join::leave(home, force),
        Command::Check(arguments) => return check::run(home, &arguments, json),
        Command::Setup { remove, no_service } => return setup::run(home, remove, !no_service, json),
        Command::Run(arguments) => return run::run(home, *arguments, json),
        Command::Hook(arguments) => return Ok(hook::run(home, arguments)),
        Command::Status => return status::run(home, json),
        Command::Verify(arguments) => return record::verify(home, &arguments, json),
        Command::Notify(NotifyCommand::Test { name }) => return notify::test(home, name, json),
        Command::Reviewer(command) => return reviewer::run(home, command, json),
        Command::Device { command } => return device::run(home, command, json),
        Command::Dispatch(arguments) => return dispatch::run(home, arguments, json),
        Command::Tasks { command } => return dispatch::tasks(home, command, json),
        Command::Helpers => dispatch::helpers(home, json),
        Command::Helper(arguments) => dispatch::work(home, arguments),
        Command::Serve { detach } => daemon::serve(home, detach),
        Command::Start => control::start_command(home),
        Command::Stop => control::stop_command(home),
        Command::Config(ConfigCommand::Show { settings, toml }) => {
            fence::show(home, &settings.choice(), toml, json)
        }
        Command::Config(ConfigCommand::Trust) => fence::trust(home),
        Command::Plugin(PluginCommand::Export { folder, devices: false, .. }) => plugin::export(&folder),
        Command::Plugin(PluginCommand::Export { folder, read_only, .. }) => {
            plugin::export_tools(home, &folder, read_only)
        }
        Command::Holds => holds::list(home, json),
        Command::Approve(arguments) => holds::approve(home, arguments, json),
        Command::Deny { id, note } => holds::answer(home, id, false, note, Default::default(), json),
        Command::Session { command } => containment::session(home, command, json),
        Command::Gate { command } => gate::run(home, command, json),
        Command::Brain(arguments) => brain::run(home, *arguments, json),
        Command::Behaviour(arguments) => behaviour::list(home, arguments, json),
        Command::Quarantine(arguments) => containment::quarantine(home, arguments, json),
        Command::Sandbox { command: None } => sandbox::list(home, json),
        Command::Sandbox { command: Some(SandboxCommand::Forget { id }) } => sandbox::forget(home, id),
        Command::Console { no_open } => access::console(home, !no_open, json),
        Command::Token(command) => access::token(home, command, json),
        Command::Dismiss => status::dismiss(home),
        Command::Log(arguments) => log::run(home, &arguments, json),
        Command::Export => record::export(home),
        Command::Checkpoint => record::checkpoint(home),
        Command::Key(KeyCommand::Show) => record::show_key(home),
        Command::Key(KeyCommand::Rotate) => record::rotate_key(home),
        Command::Erase(arguments) => record::erase(home, arguments),
        Command::Backup { file } => record::backup(home, &file),
        Command::Restore { file } => record::restore(home, &file),
    }
    .map(|()| ExitCode::SUCCESS)
}
