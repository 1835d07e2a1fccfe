//! Help, completions, the manual page, and the examples in the docs.

mod examples;
mod pages;

use std::collections::BTreeSet;

use crate::{User, assert_has};

#[test]
fn the_overview_has_every_command_of_the_manual_page() {
    let user = User::new();
    let (help, page) = (user.ok(&["--help"]), user.ok(&["manual"]));
    let listed = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let sections = page.lines().filter_map(|line| line.strip_prefix(".SH \"creel ")?.strip_suffix('"'));
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(sections.chain(["creel"])));
    assert_has(&page, &["Overwrite later changes too"]);
}

#[test]
fn bash_completes_a_commands_options() {
    let user = User::new();
    let file = user.write("completions", &user.ok(&["completions", "bash"]));
    let script = format!(
        ". {file}; COMP_WORDS=(creel undo --fo); COMP_CWORD=2; _creel creel --fo undo; echo $COMPREPLY"
    );
    assert_eq!(user.command("bash").args(["-c", &script]).output().unwrap().stdout, b"--force\n");
}
