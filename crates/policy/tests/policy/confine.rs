//! The sandboxes that permits carry, and what is made of their denials.

use creel_effects::Question;
use creel_policy::confine::{Confinement, Denial, Level, Start, Wanted};
use creel_policy::flow::Mark;
use creel_policy::{Call, Policy};

use crate::{WORKSPACE, World};

fn confine(call: &Call) -> Confinement {
    let (world, policy) =
        (World::default().with(Question::Kind, "/usr/bin/mytool", Question::FILE), Policy::default());
    let start = Start {
        variables: &[("PATH".into(), "/usr/bin".into())].into(),
        assigned: &[],
        openings: &[],
        skills: &[],
        git_folders: &[],
        agent_workspaces: &[],
        is_gateway: false,
        exposed: &[],
        daemon_port: None,
    };
    world.on_machine(|machine| policy.confine(call, &policy.decide(call, machine), machine, start))
}

#[test]
fn after_untrusted_content_only_git_alone_changes_instructions() {
    for (command, level) in
        [("cd . && git pull | tail", Level::Write), ("git status; python x.py", Level::Read)]
    {
        let mut call = Call::shell(command, WORKSPACE);
        call.history.marks.untrusted = Some(Mark { from: "example.com".into(), age: 0 });
        assert_eq!(confine(&call).files.level(&format!("{WORKSPACE}/AGENTS.md")), level, "{command}");
    }
}

#[test]
fn a_routine_write_is_to_a_programs_own_history() {
    let is_routine = |path| Denial::new(Wanted::Write, format!("/home/user/{path}")).is_routine();
    assert!(is_routine(".python_history-1.tmp") && is_routine(".local/share/fish/fish_history"));
    assert!(!is_routine("Documents/order_history.csv"));
}

#[test]
fn a_denied_write_widens_to_its_own_folder() {
    let denial = Denial::new(Wanted::Write, "/home/user/other/.github/workflows/a.yml");
    let widened = World::default().on_machine(|machine| denial.widened(machine.places));
    assert_eq!(widened.object, "/home/user/other/.github/workflows");
}

#[test]
fn a_whole_call_shares_only_the_grants_of_installed_programs_among_described_ones() {
    let shares = |command| confine(&Call::shell(command, WORKSPACE)).may_share_grants;
    for command in
        ["docker ps | grep app", "/usr/bin/docker ps", "git push && docker ps", "mytool --key ~/.ssh/id_rsa"]
    {
        assert!(shares(command), "{command}");
    }
    for command in
        ["./docker ps", "cd /tmp; bin/docker ps", "mytool && docker ps", "git fetch --upload-pack=cat"]
    {
        assert!(!shares(command), "{command}");
    }
}
