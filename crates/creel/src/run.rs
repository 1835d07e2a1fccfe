//! `creel run`

use std::ffi::OsString;
use std::fs::File;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use anyhow::{Context, Result, bail};
use creel_doors::fence::{self, Surroundings};
use creel_doors::launch::{Launcher, Telling};
use creel_doors::socket::Origin;
use creel_effects::Launch;
use creel_guard::{Home, real};
use creel_sandbox::Environment;
use serde_json::json;

use crate::args::{Run, ServiceModel, ShellChoice};
use crate::terminal::{say, warn, write_json};
use crate::{check, launch, sandbox};

pub(crate) fn run(home: &Home, arguments: Run, json: bool) -> Result<ExitCode> {
    if arguments.list_templates {
        return list_templates(json).map(|()| ExitCode::SUCCESS);
    }
    if arguments.linux_features {
        return sandbox::show_ability(home, json);
    }
    let folder = env::current_dir().context("the working folder is gone; change to one that exists")?;
    let workspace = check::workspace(home, arguments.workspace.as_deref())?;
    let environment: Environment = env::vars_os().collect();
    let (argv, command) = command(&arguments, &environment)?;
    let mut launcher = Launcher::new(home.clone(), argv, environment);
    launcher.is_shell = arguments.shell_command.is_some();
    launcher.starts_session = arguments.force_new_session;
    launcher.starting.is_gateway = is_gateway(&arguments.command);
    launcher.starting.exposed = arguments
        .port
        .iter()
        .copied()
        .filter(|_| arguments.service_execution_model == ServiceModel::InSandbox)
        .collect();
    let open = |path: &PathBuf| {
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .with_context(|| format!("cannot open {}", path.display()))
    };
    let file = arguments.fence_log_file.as_ref().map(open).transpose()?;
    launcher.telling =
        Telling { all_denials: arguments.monitor || arguments.debug, sandbox: arguments.debug, file };
    add_fence_settings(&mut launcher, &arguments, &folder, &workspace)?;
    // A command starts in its workspace, unless it is started from a folder in there or has been given none.
    if arguments.workspace.is_some() && creel_effects::below(&real(&folder), &real(&workspace)).is_none() {
        env::set_current_dir(&workspace)
            .with_context(|| format!("cannot enter the workspace {}", workspace.display()))?;
        launcher.environment.insert("PWD".into(), workspace.clone().into());
    }
    launch::start(launcher, Origin::Run { command, workspace: real(&workspace) })
}

/// The words to run, and the text to check.
fn command(arguments: &Run, environment: &Environment) -> Result<(Vec<OsString>, String)> {
    let Some(text) = &arguments.shell_command else {
        let words: Vec<_> = arguments.command.iter().map(|word| word.to_string_lossy()).collect();
        return Ok((
            arguments.command.clone(),
            Launch::of_words(words.iter().map(|word| &**word)).command.to_string(),
        ));
    };
    let shell = match (arguments.shell, environment.get(std::ffi::OsStr::new("SHELL"))) {
        (ShellChoice::Default, _) => ["/bin/bash", "/usr/bin/bash"]
            .into_iter()
            .find(|bash| Path::new(bash).exists())
            .unwrap_or("/bin/sh")
            .into(),
        (ShellChoice::User, Some(shell)) if Path::new(shell).is_absolute() => shell.clone(),
        (ShellChoice::User, _) => bail!("`--shell user` needs SHELL to be the full path of a shell"),
    };
    Ok((vec![shell, if arguments.shell_login { "-lc" } else { "-c" }.into(), text.into()], text.clone()))
}

/// `openclaw gateway` and `openclaw gateway run`, with any options, also by way of `node`.
fn is_gateway(argv: &[OsString]) -> bool {
    let is_openclaw = |word: &OsString| Path::new(word).file_stem().is_some_and(|name| name == "openclaw");
    let mut rest = argv.iter().skip_while(|word| *word != "gateway");
    argv.iter().take(2).any(is_openclaw)
        && rest.next().is_some()
        && rest.next().is_none_or(|word| word == "run" || word.as_encoded_bytes().starts_with(b"--"))
}

fn add_fence_settings(
    launcher: &mut Launcher,
    arguments: &Run,
    folder: &Path,
    workspace: &Path,
) -> Result<()> {
    let home = &launcher.home;
    let absolute = |paths: &[PathBuf]| {
        paths.iter().map(|path| path::absolute(home.expand(path))).collect::<io::Result<Vec<_>>>()
    };
    let (readable, writable) =
        (absolute(&arguments.expose_host_path)?, absolute(&arguments.expose_host_path_rw)?);
    // A template's `.` must not come to mean all of home.
    let folder =
        if creel_effects::below(&real(folder), &real(workspace)).is_some() { folder } else { workspace };
    let around = Surroundings {
        readable: &readable,
        writable: &writable,
        ..Surroundings::new(home, folder, workspace)
    };
    let Some(compiled) = fence::compile(&arguments.settings.choice(), around)? else {
        let rule = |key: &str, paths: &[PathBuf]| {
            let patterns: Vec<String> =
                paths.iter().map(|path| creel_policy::literal_pattern(&path.to_string_lossy())).collect();
            (!paths.is_empty()).then(|| {
                format!(
                    "[[rule]]\nname = \"exposed-to-{key}\"\nverdict = \"allow\"\n{key} = {}\n",
                    json!(patterns)
                )
            })
        };
        launcher.overlay = [rule("read", &readable), rule("path", &writable)].into_iter().flatten().collect();
        return Ok(());
    };
    compiled.warnings.iter().for_each(|warning| warn(warning));
    launcher.overlay = compiled.overlay;
    launcher.starts_session |= compiled.new_session;
    let environment = &mut launcher.environment;
    environment.retain(|name, _| {
        !["LD_", "DYLD_"].iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    });
    environment.extend([("FENCE_SANDBOX".into(), "1".into()), ("TMPDIR".into(), compiled.temp.into())]);
    Ok(())
}

fn list_templates(json: bool) -> Result<()> {
    for template in fence::templates() {
        let (name, description) = (template.name, template.description());
        if json {
            write_json(&mut io::stdout(), &json!({ "name": name, "description": description }))?;
        } else {
            say!("{name:18} {description}");
        }
    }
    Ok(())
}
