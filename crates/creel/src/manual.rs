//! `creel --help`, completions and the manual page, all made from the arguments' own comments.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::args::Arguments;
use crate::terminal::say;

const GROUPS: [(&str, &str); 7] = [
    ("Setting up", "setup status console plugin token notify reviewer dismiss"),
    ("Answering and taking back", "holds approve deny undo session quarantine"),
    ("Rules and the sandbox", "check run replay suggest sandbox config behaviour"),
    ("The record", "log verify export checkpoint key erase backup restore"),
    ("Helpers and teams", "dispatch tasks helpers helper hub join leave"),
    ("Gates and devices", "gate device brain"),
    ("The daemon and the rest", "start stop serve hook completions manual schema"),
];

const EXAMPLES: &str = "Examples:
  creel setup                        Guard OpenClaw
  creel check 'git push --force'     See a verdict, and how to change it
  creel log --verdict deny -f        Follow the refusals
  creel help undo                    Read about one command";

/// Clap cannot group commands, so it is not asked for the first page of help.
pub(crate) fn overview() -> Option<Result<ExitCode>> {
    let mut words = std::env::args_os().skip(1);
    let is_asked = words.next().is_none_or(|word| ["--help", "-h", "help"].iter().any(|own| word == *own));
    (is_asked && words.next().is_none()).then(print_overview)
}

fn print_overview() -> Result<ExitCode> {
    let all = Arguments::command();
    let about = |command: &clap::Command| command.get_about().map(ToString::to_string).unwrap_or_default();
    say!("{}", about(&all));
    say!("");
    say!("Usage: creel [--json] COMMAND, or creel --version");
    for (title, names) in GROUPS {
        say!("");
        say!("{title}:");
        for command in names.split(' ').filter_map(|name| all.find_subcommand(name)) {
            say!("  {:<12} {}", command.get_name(), about(command));
        }
    }
    writeln!(io::stdout(), "\n{EXAMPLES}\n\n{}", all.get_after_help().cloned().unwrap_or_default())?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn completions(shell: Shell) -> Result<ExitCode> {
    // The generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "creel", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn schema() -> Result<ExitCode> {
    io::stdout().write_all(include_bytes!("../../../docs/creel.schema.json"))?;
    Ok(ExitCode::SUCCESS)
}

/// One page, with each command's own help as a section.
pub(crate) fn page() -> Result<ExitCode> {
    let (mut all, mut output) = (Arguments::command().disable_help_subcommand(true), io::stdout().lock());
    all.build();
    let man = Man::new(all.clone());
    man.render_title(&mut output)?;
    man.render_name_section(&mut output)?;
    man.render_synopsis_section(&mut output)?;
    man.render_options_section(&mut output)?;
    for command in all.get_subcommands_mut() {
        let help = command.render_long_help().to_string();
        let mut section = clap_mangen::roff::Roff::new();
        section.control("SH", [format!("creel {}", command.get_name()).as_str()]).control("nf", []);
        section.text([clap_mangen::roff::roman(help)]).control("fi", []).to_writer(&mut output)?;
    }
    Ok(ExitCode::SUCCESS)
}
