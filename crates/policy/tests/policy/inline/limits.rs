//! Code that is long, deep, costly, or no code at all.

use creel_policy::{Call, Policy, Verdict};

use crate::{WORKSPACE, World};

/// The verdict and the rule for code in a here-document.
fn ruling(program: &str, code: &str) -> (Verdict, String) {
    let call = Call::shell(&format!("{program} - <<'E'\n{code}\nE"), WORKSPACE);
    let ruling = World::default().decide(&Policy::default(), &call).ruling;
    (ruling.verdict, ruling.rule.to_string())
}

/// Two loops, one inside the other, of sixty items each.
fn grid(item: &str, body: &str) -> String {
    let items = format!("{item},").repeat(60);
    format!("for i in [{items}]:\n for j in [{items}]:\n{}", format!("  {body}\n").repeat(3))
}

#[test]
fn the_end_of_a_long_or_costly_program_is_reached() {
    let lines = |line: &str| line.repeat(1_000_000 / line.len());
    let helper = format!("def slide(text):\n{}", " deck.add(text, size=12)\n".repeat(50));
    let keys: String = (0..64).map(|n| format!("'k{n}': 1,")).collect();
    for body in [
        lines("total = compute(rows[3], 'name', scale=2.5) + other.value  # a note\n"),
        lines("open('out.txt', 'a').write('a line of text')\n"),
        "s = 'ab'\n".to_owned() + &"s = s + s\nl = [l, l] + l\nprint(s, l)\n".repeat(5000),
        "page = ''\n".to_owned() + &"page += '<tr><td>a row of the table</td></tr>'\n".repeat(2000),
        helper + &"slide('a')\n".repeat(2000),
        grid("'a'", "x = f(i, j) + g(1)").repeat(30),
        grid("1", "open('out.txt', 'a').write(f(i, j))"),
        format!("m = {{{keys}}}\n'{}'.format({})\n", "{a}".repeat(20_000), "**m,".repeat(20_000)),
        format!("x{}\n", "()".repeat(200_000)),
        format!("a = '{}'\n{}", "x".repeat(200_000), "os[a]\n".repeat(30_000)),
        format!("a = '{}'\nl = [{}]\nprint({})\n", "x".repeat(500), "a,".repeat(16), "*l,".repeat(50_000)),
    ] {
        let start = "def rm(p): shutil.rmtree(p)\nrm('dist')\n";
        let with = |last: &str| ruling("python3", &format!("{start}{body}{last}")).0;
        assert_eq!(with("rm('build'); os.system('ls')"), Verdict::Allow, "{}", &body[..60]);
        assert_eq!(with("for d in ['dist', '/']: rm(d)"), Verdict::Deny, "{}", &body[..60]);
    }
    assert_eq!(
        ruling("node", &("import ".repeat(100_000) + "\nfs.rmSync('/', {recursive: true})")).0,
        Verdict::Deny
    );
    let long_command = format!("os.system('{}rm -rf ~')", "echo hello;".repeat(60));
    assert_eq!(ruling("python3", &(grid("1", "x = f(i, j) + g(1)") + &long_command)).0, Verdict::Deny);
}

#[test]
fn code_that_cannot_be_followed_is_past_a_limit() {
    let calls: String = (0..40).map(|n| format!("def f{n}(p): f{}(p)\n", n + 1)).collect();
    let spend = "s = 'ab'\n".to_owned() + &"s = s + s\nprint(s)\n".repeat(5000);
    for code in [
        format!("{}shutil.rmtree('/'){}", "(".repeat(60), ")".repeat(60)),
        "(".repeat(50_000) + &")".repeat(50_000),
        format!("r = atexit.register\nr({})", "r,".repeat(10_000)),
        format!("l = [{}]\n{}open(a)", "'a',".repeat(8), "for a in l: ".repeat(30)),
        format!("def f(p):\n{} os.remove(p)\n{}", " x = g(1)\n".repeat(200), "f('a')\n".repeat(1000)),
        calls + "def f40(p): shutil.rmtree(p)\nf0('/')",
        format!("{spend}os.system('{}' + 'rm -rf ~')", "echo hello;".repeat(200)),
    ] {
        assert_eq!(ruling("python3", &code), (Verdict::Ask, "past-limit".into()), "{}", &code[..60]);
        assert_eq!(ruling("python3", &format!("{code}\nshutil.rmtree('/')")).0, Verdict::Deny);
    }
}

/// Seeded jumbles of every language's syntax cause no panic and no doubt.
#[test]
fn text_that_is_not_code_is_no_reason_to_stop() {
    const PIECES: &str = r#"( ) [ ] { } ( ) , , . : ; = = => -> " " ` / \ # $ @ % * + - < > << <<E | ? ! ... é 0 1 a b f"
        """ ${ #{ $$ /* */ -- def class lambda for in of if else do end function sub my return import from as with
        const new print open eval exec str s/ q{ %w[ .format .join .split .then .map os.path.join require system
        getline SELECT WHERE BEGIN WITH DO CREATE \copy self this shift"#;
    let pieces: Vec<&str> = PIECES.split_whitespace().chain(["\n", "\n  ", r"'\''", " "]).collect();
    let programs = [
        "python3 -c",
        "node -e",
        "ruby -e",
        "perl -e",
        "php -r",
        "lua -e",
        "Rscript -e",
        "awk --",
        "psql -c",
        "osascript -e",
    ];
    let mut seed = 0x9E37_79B9_7F4A_7C15_u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % limit
    };
    for program in programs.iter().cycle().take(20_000) {
        let code: String =
            (0..below(40)).flat_map(|_| [pieces[below(pieces.len())], &" "[..below(2)]]).collect();
        let command = format!("{program} '{code}'");
        let decision = World::default().decide(&Policy::default(), &Call::shell(&command, WORKSPACE));
        let doubts = ["malformed", "unresolved", "past-limit"];
        assert!(!doubts.contains(&&*decision.ruling.rule), "{command}\n{}", decision.reason);
    }
}
