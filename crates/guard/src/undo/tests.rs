//! Real bash, changing files in a temporary workspace.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use creel_effects::{Launch, Step};
use creel_policy::Call;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Admission, Answer, Outcome, Site, Standing, Trace, real};

const START: &str = "mkdir -p src/deep empty lib/node_modules; echo one > a; echo two > b; chmod 751 b; ln -s a link
    echo three > src/c; echo four > src/deep/d.txt; head -c 300000 /dev/zero > src/large; echo five > lib/e.txt; chmod 700 src/deep";
const NAMES: [&str; 10] =
    ["a", "b", "link", "src", "src/c", "src/deep", "src/deep/d.txt", "empty", "new", "new/inner"];
const COMMANDS: [&str; 18] = [
    "echo text > 1",
    "echo more >> 1",
    "rm 1",
    "rm -rf 1",
    "mv 1 2",
    "mv -T 1 2",
    "cp -r 1 2",
    "cp -rT 1 2",
    "ln -sf 1 2",
    "mv 1/* 2/",
    "cp -r 1/* 2/",
    "sed -i s/o/0/ 1",
    "chmod 640 1",
    "mkdir -p 1",
    "rm -rf 1/*",
    "find 1 -name '*.txt' -delete",
    "rm -rf 1; echo file > 1",
    "truncate -s 1 1",
];

struct Bench {
    guard: Guard,
    home: Home,
    workspace: String,
    _folder: tempfile::TempDir,
}

impl Bench {
    fn new(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let user = PathBuf::from(real(folder.path()));
        let (home, workspace) =
            (Home { folder: user.join(".creel"), user: user.clone() }, real(&user.join("project")));
        for folder in [&home.folder, Path::new(&workspace)] {
            fs::create_dir(folder).unwrap();
        }
        fs::write(home.settings(), settings).unwrap();
        let this = Self { guard: Self::open(&home), home, workspace, _folder: folder };
        this.bash(START);
        this
    }

    fn open(home: &Home) -> Guard {
        let translate =
            |call: &Call| vec![Step::Shell(Launch::new(call.params["command"].as_str().unwrap()))];
        Guard::open(home, Site::new(home, &[], &[], translate)).unwrap()
    }

    fn restart(self) -> Self {
        drop(self.guard);
        let this = Self { guard: Self::open(&self.home), ..self };
        this.guard.keep_up_undo().unwrap();
        this
    }

    fn bash(&self, script: &str) {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).current_dir(&self.workspace).env("HOME", &self.home.user).output().unwrap();
    }

    fn admit(&self, command: &str) -> Admission {
        let mut call = Call { session: Some("main".into()), ..Call::shell(command, &self.workspace) };
        self.guard.admit(&mut call, &Trace::default())
    }

    /// What is held is approved.
    fn permit(&self, command: &str) -> u64 {
        match self.admit(command) {
            Admission::Permit(permit) => permit.decision(),
            Admission::Held(hold) => {
                self.guard
                    .answer(&hold.id, Answer { approved: true, ..Answer::default() }, Standing::Admin)
                    .unwrap();
                self.permit(command)
            }
            Admission::Refusal(refusal) => unreachable!("{}", refusal.0),
        }
    }

    fn run(&self, command: &str) {
        let decision = Some(self.permit(command));
        self.bash(command);
        self.guard.outcome(Outcome { decision, ..Outcome::default() }).unwrap();
    }

    fn outlook(&self, command: &str) -> Option<Outlook> {
        if let Admission::Held(hold) = self.admit(command) { hold.undo } else { None }
    }

    fn undo(&self, which: &Which, is_forced: bool) -> Result<u64> {
        let token = self.guard.preview_undo(which, is_forced)?.token;
        self.guard.undo(which, is_forced, &token, ("owner", "test")).map(|undone| undone.id)
    }

    /// Read without any of the code under test.
    fn tree(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let (mut tree, mut due) = (BTreeMap::new(), vec![PathBuf::from(&self.workspace)]);
        while let Some(path) = due.pop() {
            let found = fs::symlink_metadata(&path).unwrap();
            let link = || fs::read_link(&path).map(|target| target.into_os_string().into_encoded_bytes());
            if found.is_dir() {
                due.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            }
            tree.insert(
                path.clone(),
                (found.mode(), link().or_else(|_| fs::read(&path)).unwrap_or_default()),
            );
        }
        tree
    }
}

fn commands() -> impl Strategy<Value = Vec<String>> {
    let name = || proptest::sample::select(&NAMES[..]);
    let command =
        (proptest::sample::select(&COMMANDS[..]), name(), name()).prop_map(|(command, first, second)| {
            // A folder that cannot be entered would stop the test itself.
            let command = command.replace("chmod 640", "chmod 750").replace("-s 1", "-s0");
            command.replace(" 1", &format!(" {first}")).replace(" 2", &format!(" {second}"))
        });
    proptest::collection::vec(command, 1..7)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_tree_comes_back_call_by_call_and_all_at_once(commands in commands()) {
        let bench = Bench::new("");
        let mut trees = vec![bench.tree()];
        for command in &commands {
            bench.run(command);
            trees.push(bench.tree());
        }
        trees.dedup();
        let session = Which::Session("main".into());
        if trees[0] != trees[trees.len() - 1] {
            let undoing = bench.undo(&session, false).unwrap();
            prop_assert!(bench.tree() == trees[0], "the session");
            bench.undo(&Which::Change(undoing), false).unwrap();
        }
        while let Some(tree) = trees.pop() {
            prop_assert!(bench.tree() == tree, "with {} to go", trees.len());
            prop_assert_eq!(bench.undo(&Which::Last, false).is_ok(), !trees.is_empty());
        }
    }
}

#[test]
fn later_work_is_not_overwritten_unless_that_is_forced_and_then_it_is_kept() {
    let bench = Bench::new("");
    let start = bench.tree();
    bench.run("echo changed > a; rm b; mkdir new");
    let token = bench.guard.preview_undo(&Which::Last, false).unwrap().token;
    bench.bash("echo mine > new/note");
    assert!(
        bench
            .guard
            .undo(&Which::Last, false, &token, ("owner", "test"))
            .unwrap_err()
            .to_string()
            .contains("look again")
    );
    bench.bash("echo later > a");
    let later = bench.tree();
    assert!(bench.undo(&Which::Last, false).unwrap_err().to_string().contains("/a has changed since"));
    assert_eq!(bench.tree(), later);
    let undoing = bench.undo(&Which::Last, true).unwrap();
    let new: Vec<_> = bench
        .tree()
        .into_iter()
        .filter(|(path, node)| start.get(path) != Some(node))
        .map(|(path, _)| path)
        .collect();
    assert!(new.len() == 2 && new[1].ends_with("new/note"), "{new:?}");
    bench.undo(&Which::Change(undoing), false).unwrap();
    assert_eq!(bench.tree(), later);
}

#[test]
fn nothing_is_put_back_through_a_link() {
    let bench = Bench::new("");
    bench.run("rm src/c");
    bench.bash("mkdir ~/elsewhere; mv src old; ln -s ~/elsewhere src");
    assert!(bench.undo(&Which::Last, true).unwrap_err().to_string().contains("/src is no longer a folder"));
    assert_eq!(fs::read_dir(bench.home.user.join("elsewhere")).unwrap().count(), 0);
}

#[test]
fn git_discards_come_back_and_build_output_is_skipped() {
    let bench = Bench::new("");
    bench.bash("git init -q; git add a b; git -c user.name=a -c user.email=a@example.com commit -qm one; echo edited > a");
    let work = |bench: &Bench| {
        Vec::from_iter(bench.tree().into_iter().filter(|(path, _)| !path.to_str().unwrap().contains("/.git")))
    };
    let before = work(&bench);
    assert!(
        bench
            .outlook("git reset --hard")
            .is_some_and(|outlook| outlook.can && outlook.words.contains("index"))
    );
    assert!(!bench.outlook("git stash clear").unwrap().can);
    bench.run("git reset --hard && git -C src/deep/../.. clean -fd -e lib");
    assert_eq!(bench.tree().keys().filter(|path| path.ends_with("src")).count(), 0);
    bench.undo(&Which::Last, false).unwrap();
    assert_eq!(work(&bench), before);

    bench.bash("echo fetched > lib/node_modules/m");
    bench.run("rm -rf lib");
    let preview = bench.guard.preview_undo(&Which::Last, false).unwrap();
    assert_eq!(
        Vec::from_iter(preview.files.iter().map(|file| &file.path[bench.workspace.len()..])),
        ["/lib", "/lib/e.txt"]
    );
}

#[test]
fn a_source_folder_goes_unasked_only_while_its_copy_is_sure() {
    assert!(matches!(Bench::new("").admit("rm -rf src"), Admission::Permit(_)));
    let own_rule = "[[rule]]\nname = 'mine'\nverdict = 'ask'\nbuilt-in = 'delete-source'";
    assert!(Bench::new(own_rule).outlook("rm -rf src").unwrap().can);
    for (settings, command, why) in [
        ("undo.enabled = false", "rm -rf src", "cannot undo"),
        ("undo.max-call-size = '100K'", "rm -rf src", "more than Creel keeps"),
        ("undo.max-size = '100K'", "rm -rf src", "undo.max-size"),
        ("", "rm -rf src \"./$(cat name)\"", "not known before"),
        ("", "rm -rf src && git push --force", "Only its changes"),
    ] {
        let outlook = Bench::new(settings).outlook(command).unwrap();
        assert!(!outlook.can && outlook.words.contains(why), "{command}: {outlook:?}");
    }

    for command in [
        "npm test && rm -rf src",
        "sh tidy.sh",
        "(rm -rf src) >/dev/null 2>&1 &",
        "rm -rf src&pwd",
        "coproc rm -rf src",
    ] {
        let bench = Bench::new("");
        bench.bash("echo 'rm -rf src' > tidy.sh");
        assert!(matches!(bench.admit(command), Admission::Held(_)), "{command}");
    }
    assert!(matches!(Bench::new("").admit("cd src && rm -r deep 2>&1 && npm test"), Admission::Permit(_)));

    // Nor does a later call push that copy out.
    let bench = Bench::new("undo.max-size = '500K'");
    let start = bench.tree();
    bench.run("rm -rf src");
    bench.bash("mkdir other; head -c 300000 /dev/urandom > other/large");
    assert!(!bench.outlook("rm -rf other").unwrap().can);
    bench.bash("rm -r other");
    bench.undo(&Which::Last, false).unwrap();
    assert_eq!(bench.tree(), start);
}

#[test]
fn an_approval_does_not_fit_once_the_copy_that_it_counted_on_cannot_be_made() {
    let bench =
        Bench::new("undo.max-call-size = '1M'\n[[rule]]\nname = 'mine'\nverdict = 'ask'\ncommand = 'rm'");
    let Admission::Held(hold) = bench.admit("rm a") else { unreachable!("it is asked") };
    assert!(hold.undo.unwrap().can);
    bench.guard.answer(&hold.id, Answer { approved: true, ..Answer::default() }, Standing::Admin).unwrap();
    bench.bash("head -c 2000000 /dev/zero > a");
    assert!(!bench.outlook("rm a").unwrap().can);
}

#[test]
fn a_call_whose_end_was_not_seen_gives_back_only_what_is_gone() {
    let bench = Bench::new("");
    let start = bench.tree();
    bench.permit("rm -rf src; echo changed > a");
    bench.bash("rm -rf src; echo changed > a");
    let bench = bench.restart();
    assert!(bench.undo(&Which::Last, false).unwrap_err().to_string().contains("end was not seen"));
    bench.bash("echo one > a");
    bench.undo(&Which::Last, false).unwrap();
    assert_eq!(bench.tree(), start);
}

#[test]
fn source_beside_a_virtual_environment_and_what_a_background_job_deletes_come_back() {
    let bench = Bench::new("");
    bench.bash("touch src/deep/pyvenv.cfg src/deep/CACHEDIR.TAG");
    let start = bench.tree();
    let decision = Some(bench.permit("(sleep 1; rm -rf src) &"));
    bench.guard.outcome(Outcome { decision, ..Outcome::default() }).unwrap();
    bench.bash("rm -rf src");
    bench.undo(&Which::Last, false).unwrap();
    assert_eq!(bench.tree(), start);
}

#[test]
fn the_copies_of_held_calls_make_room_first() {
    let bench =
        Bench::new("undo.max-size = '500K'\n[[rule]]\nname = 'mine'\nverdict = 'ask'\ncommand = 'unlink'");
    bench.run("rm a");
    for name in ["one", "two"] {
        bench.bash(&format!("head -c 300000 /dev/urandom > {name}"));
        assert!(bench.outlook(&format!("unlink {name}")).unwrap().can);
    }
    assert_eq!(bench.guard.changes(None, 9).unwrap().len(), 1);
}

#[test]
fn what_tar_patch_and_git_overwrite_comes_back() {
    let bench = Bench::new("");
    bench.bash("git init -q; git add .; tar cf ~/t.tar a; echo uno > a; git diff > ~/d.diff; git checkout a; echo edited > b");
    let work = || {
        Vec::from_iter(bench.tree().into_iter().filter(|(path, _)| !path.to_str().unwrap().contains("/.git")))
    };
    let start = work();
    for command in [
        "tar xf ~/t.tar -C src",
        "patch -p1 < ~/d.diff",
        "git apply ~/d.diff",
        "git mv b c && sed -i s/e/E/ c",
        "git rm -rf src",
    ] {
        bench.run(command);
        assert!(work() != start, "{command}");
        bench.undo(&Which::Last, false).unwrap();
        assert!(work() == start, "{command}");
    }
}

#[test]
fn copies_are_kept_once_and_go_with_their_age_or_an_erasure() {
    let bench = Bench::new("");
    let files = |bench: &Bench| {
        fs::read_dir(Copies::folder(&bench.home.folder))
            .unwrap()
            .flatten()
            .filter(|file| file.file_name().len() == 64)
            .count()
    };
    bench.bash("cp src/large twin; echo a-private-word > a");
    bench.run("rm src/large twin a");
    assert_eq!(files(&bench), 1);
    bench.guard.erase(&Erase::Session("main".into())).unwrap();
    let is_left = |file: fs::DirEntry| {
        fs::read(file.path()).unwrap().windows(14).any(|bytes| bytes == b"a-private-word")
    };
    assert!(
        files(&bench) == 0
            && !fs::read_dir(Copies::folder(&bench.home.folder)).unwrap().flatten().any(is_left)
    );

    bench.run("rm b");
    assert_eq!(bench.guard.changes(None, 9).unwrap().len(), 1);
    fs::write(bench.home.settings(), "undo.keep-for = '0s'").unwrap();
    assert_eq!(bench.restart().guard.changes(None, 9).unwrap().len(), 0);
}

#[test]
fn files_that_were_read_before_come_back_whatever_has_happened_to_them() {
    let commands = [
        "cp -p src/c same; echo THREE > src/c; touch -r same src/c",
        "mv src/deep moved && ln -s ../moved src/deep",
        "mv src moved && ln -s moved src",
        "rm -r src",
    ];
    let benches = commands.map(|_| Bench::new(""));
    std::thread::sleep(Duration::from_millis(3100));
    for (bench, command) in benches.iter().zip(commands) {
        let before = bench.tree();
        // It is permitted and so read, but not run.
        bench.permit("rm -r src");
        bench.run(command);
        assert!(bench.tree() != before, "{command}");
        bench.undo(&Which::Last, false).unwrap();
        assert!(bench.tree() == before, "{command}");
    }
}

#[test]
fn a_call_that_names_all_of_home_keeps_nothing_of_creels() {
    let bench = Bench::new("");
    bench.bash("echo new > ~/notes && tar -cf a.tar -C ~ notes && echo old > ~/notes");
    bench.run("tar -xf a.tar -C ~");
    let id = bench.guard.changes(None, 1).unwrap()[0].id;
    let (_, files) = read(&bench.guard.undo.copies().unwrap(), id).unwrap();
    assert!(files.before.keys().chain(files.after.unwrap().keys()).all(|path| !path.contains("/.creel")));
    bench.undo(&Which::Last, false).unwrap();
    assert_eq!(fs::read_to_string(bench.home.user.join("notes")).unwrap(), "old\n");
}
