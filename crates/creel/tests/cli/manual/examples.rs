//! The examples, commands, links and paths in the docs, against the built binary and the repository.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use super::pages::{Kind, Piece, pieces, root};
use crate::{BINARY, Daemon, User, assert_has, until};

/// The blocks that are not run or loaded, by their page, the start of their text, and the reason.
/// Their TOML is still parsed, and their `creel` commands are still looked up.
const NOT_RUN: &[(&str, &str, &str)] = &[
    ("docs/brain.md", "  → plant_status", "a model's run"),
    ("docs/devices.md", "if (millis()", "a line of a board's firmware"),
    ("docs/dispatch.md", "[helper.openclaw]", CREDENTIALS),
    ("docs/dispatch.md", "[inbox]", CREDENTIALS),
    ("docs/gates.md", "amountMl was cut", "a part of a tool's result"),
    ("docs/mcp-proxy.md", "[mcp-server.tracker]", CREDENTIALS),
    ("docs/notifications.md", "Approve exec?", "a notification as a phone shows it"),
    ("docs/notifications.md", "[notify.phone]", CREDENTIALS),
    ("docs/record.md", "body_hash =", FORMAT),
    ("docs/record.md", "ORIGIN\n", FORMAT),
    ("docs/record.md", "{\"format\":", FORMAT),
    ("docs/replay.md", "$ creel replay", "it needs the reader's own record and rules"),
    ("docs/sandbox.md", "$ creel run -- python3", "it needs the reader's own script, and writes in /srv"),
];
const CREDENTIALS: &str = "credentials.toml is read only on the way to dialling the service";
const FORMAT: &str = "a notation, which the tests of crates/record implement independently";

const REPOSITORY_FOLDERS: [&str; 9] =
    [".ci/", ".github/", "bench/", "crates/", "docs/", "fuzz/", "plugin/", "scripts/", "tests/"];

#[test]
fn every_block_works_or_is_listed() {
    let fits = |block: &Piece, (page, start, _): &(&str, &str, &str)| {
        block.page == Path::new(page) && block.text.starts_with(start)
    };
    for listed in NOT_RUN {
        assert!(pieces().any(|block| fits(block, listed)), "NOT_RUN has {listed:?}, which is gone");
    }
    check_each(pieces().filter(|piece| piece.language().is_some()), |block| {
        let is_listed = NOT_RUN.iter().any(|listed| fits(block, listed));
        match block.language().unwrap() {
            "toml" if is_listed => {
                block.text.parse::<toml::Table>().map(drop).map_err(|error| error.to_string())
            }
            _ if is_listed => Ok(()),
            "toml" => load(block),
            "console" => compare_transcript(&block.text),
            "json" => parse_json(&block.text),
            // These install, serve and dial, so they are only parsed.
            "sh" => output(Command::new("bash").args(["-n", "-c", &block.text])).map(drop),
            _ => Err("nothing checks this block; give it a language, or list it in NOT_RUN".into()),
        }
    });
}

#[test]
fn every_command_and_flag_exists() {
    let (user, mut helps) = (User::new(), HashMap::new());
    let mut help = |path: &[&str]| -> String {
        helps.entry(path.join(" ")).or_insert_with(|| user.ok(&[path, &["--help"]].concat())).clone()
    };
    let code = pieces().filter(|piece| piece.kind == Kind::Span || piece.language().is_some());
    check_each(code, |piece| {
        for line in creel_lines(piece) {
            let mut path = Vec::new();
            for word in line.split([' ', '[', ']', '=']).take_while(|word| *word != "--") {
                let help = help(&path);
                let takes_subcommand = path.is_empty() || help.contains("\nCommands:\n");
                let exists = if word.starts_with('-') && word != "-" {
                    help.split([' ', ',', '[', ']', '\n']).any(|listed| listed == word)
                } else if takes_subcommand && word.starts_with(char::is_lowercase) && word != "help" {
                    path.push(word);
                    help.contains(&format!("\n  {word} "))
                } else {
                    true
                };
                require(exists, format!("`creel {line}`: there is no `{word}`"))?;
            }
        }
        Ok(())
    });
}

#[test]
fn every_link_leads_somewhere() {
    check_each(pieces().filter(|piece| piece.kind == Kind::Link && !piece.text.contains("://")), |link| {
        let (path, anchor) = link.text.split_once('#').unwrap_or((&link.text, ""));
        let target = if path.is_empty() { link.page.clone() } else { link.page.parent().unwrap().join(path) };
        let target = root().join(target).canonicalize().map_err(|error| format!("{path}: {error}"))?;
        let section =
            format!("{}#{anchor}", target.strip_prefix(root().canonicalize().unwrap()).unwrap().display());
        require(anchor.is_empty() || pieces().any(|piece| piece.section == section), format!("no {section}"))
    });
}

#[test]
fn every_path_of_the_repository_exists() {
    check_each(
        pieces().filter(|piece| piece.kind == Kind::Span || piece.language() == Some("sh")),
        |piece| {
            // A span's later words are the arguments of an example, such as `bash scripts/deploy.sh`.
            let words =
                piece.text.split_whitespace().take(if piece.kind == Kind::Span { 1 } else { usize::MAX });
            words
                .filter(|word| REPOSITORY_FOLDERS.iter().any(|folder| word.starts_with(folder)))
                .try_for_each(|path| require(root().join(path).exists(), format!("no {path}")))
        },
    );
}

#[test]
fn getting_started_leads_from_a_held_call_to_its_undoing() {
    let lines = |anchor: &str| {
        let section = format!("docs/getting-started.md#{anchor}");
        pieces()
            .find(|piece| piece.section == section && piece.language() == Some("sh"))
            .unwrap()
            .text
            .as_str()
    };
    let user = User::with_settings("");
    let _daemon = user.serve();
    let mut held = Daemon(shell(&user, lines("hold-a-call")).stderr(Stdio::null()).spawn().unwrap());
    until("the hold", || !user.lines(&["holds"]).is_empty());
    assert_eq!(user.read("hello.txt"), "");

    let id = user.lines(&["holds"])[0]["id"].as_str().unwrap().to_owned();
    output(&mut shell(&user, &lines("answer-it").replace("ID", &id))).unwrap();
    assert!(held.0.wait().unwrap().success());
    assert_eq!(user.read("hello.txt"), "hello\n");

    let unasked = lines("see-the-record").replace("creel undo", "creel undo --yes");
    let shown = output(&mut shell(&user, &unasked)).unwrap();
    assert_has(&shown, &[&format!("hold {id} approved"), "Verified"]);
    assert!(!user.home.join("hello.txt").exists());
}

/// Reports all that fail, each with its page and line.
#[track_caller]
fn check_each(
    pieces: impl Iterator<Item = &'static Piece>,
    mut check: impl FnMut(&Piece) -> Result<(), String>,
) {
    let results: Vec<_> = pieces.map(|piece| check(piece).map_err(|why| format!("{piece}: {why}"))).collect();
    assert!(!results.is_empty(), "the docs have nothing of this kind");
    let failures: Vec<String> = results.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn load(block: &Piece) -> Result<(), String> {
    let file = match block.section.as_str() {
        // The binary would save it in PostgreSQL, after this same reading.
        "docs/hub.md#profiles" => {
            return creel_policy::team::read_profile(&block.text)
                .map(drop)
                .map_err(|error| error.to_string());
        }
        "docs/programs.md#describing-a-program" => ".creel/programs/example.toml",
        _ => ".creel/creel.toml",
    };
    let user = User::new();
    user.write(file, &block.text);
    output(user.command(BINARY).args(["check", "true"])).map(drop)
}

/// A page may leave lines out, and calls the home folder `~`.
fn compare_transcript(text: &str) -> Result<(), String> {
    let user = User::new();
    for example in text.strip_prefix("$ ").ok_or("it starts with no command")?.split("\n$ ") {
        let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
        require(command.starts_with("creel check "), format!("`{command}` may act; list it in NOT_RUN"))?;
        let printed = output(&mut shell(&user, command))?.replace(user.home.to_str().unwrap(), "~");
        let mut lines = printed.lines();
        let agrees = shown.lines().all(|shown| lines.any(|line| line == shown));
        require(agrees, format!("`{command}` prints:\n{printed}"))?;
    }
    Ok(())
}

/// A block may also be members of an object that the reader has.
fn parse_json(text: &str) -> Result<(), String> {
    let whole = if text.starts_with('"') { format!("{{{text}}}") } else { text.into() };
    serde_json::from_str::<serde_json::Value>(&whole).map(drop).map_err(|error| error.to_string())
}

/// The words after each `creel` that starts a command, less the quoted ones.
fn creel_lines(piece: &Piece) -> Vec<String> {
    // A span may wrap, and in a table it has `\|` between alternatives.
    let text = if piece.kind == Kind::Span { piece.text.replace('\n', " ") } else { piece.text.clone() };
    text.replace("\\|", " ")
        .split(['\n', ';', '|', '&', '(', ')', '`', '#', '<', '>'])
        .filter_map(|command| command.trim_start_matches(['$', ' ']).strip_prefix("creel "))
        .map(|words| {
            let quote = words.chars().find(|c| "'\"".contains(*c)).unwrap_or('"');
            words.split(quote).step_by(2).collect()
        })
        .collect()
}

fn shell(user: &User, script: &str) -> Command {
    let mut command = user.command("bash");
    command.args(["-ec", script]).current_dir(&user.home);
    command.env("PATH", format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display()));
    command
}

fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    require(output.status.success(), String::from_utf8_lossy(&output.stderr).into())?;
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn require(holds: bool, otherwise: String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise) }
}
