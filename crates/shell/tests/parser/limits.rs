//! Budgets. Each test also runs within the 2 MiB stack of a test thread.

use creel_shell::{MAX_BYTES, MAX_DEPTH, MAX_REREAD_BYTES, MAX_STEPS, parse};

/// Pairs that nest around a command.
const NESTINGS: [(&str, &str); 19] = [
    ("{ ", "; }"),
    ("( ", " )"),
    ("(", " )"),
    ("$(", " )"),
    ("a=(\"$(", " )\")"),
    ("cat <(", " )"),
    ("$((", "))"),
    ("$((", ") )"),
    ("(( $( ", " ) ) )"),
    ("$[", "]"),
    ("${a[", "]}"),
    ("\"${a:-", "}\""),
    ("@($(", " ))"),
    ("case a in a) ", ";; esac"),
    ("if ", "; then a; fi"),
    ("f() { ", "; }"),
    ("coproc n { ", "; }"),
    ("[[ a =~ $( ", " ) ]]"),
    ("for a in $( ", " ); do a; done"),
];

fn nest((open, close): (&str, &str), depth: usize, inside: &str) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

#[track_caller]
fn assert_limit(text: &str, name: &str) {
    let error = parse(text).error.unwrap_or_else(|| unreachable!("no error in {text:.60}"));
    assert!(error.is_limit() && error.to_string().contains(name), "{text:.60}: {error}");
}

/// Work that doubled with each level would spend the step budget long before this depth.
#[test]
fn nesting_within_the_limit_parses() {
    for nesting in NESTINGS {
        assert_eq!(parse(&nest(nesting, MAX_DEPTH / 3, "a")).error, None, "{nesting:?}");
    }
    assert_eq!(parse(&nest(NESTINGS[0], MAX_DEPTH, "a")).error, None);
}

#[test]
fn deeper_nesting_is_refused() {
    for nesting in NESTINGS {
        assert_limit(&nest(nesting, MAX_DEPTH + 1, "a"), "depth limit");
        assert_limit(&nest(nesting, 1000, "a"), "depth limit");
    }
    assert_limit(&format!("[[ {} ]]", nest(("(", ")"), 1000, "a")), "depth limit");
    assert_limit(&format!("`{}`", nest(NESTINGS[0], 1000, "a")), "depth limit");
}

#[test]
fn unclosed_nesting_is_a_syntax_error() {
    for (open, depth) in [("(", 30), ("${a[", 10), ("case a in a) ", 20), ("$((", 30)] {
        assert!(!parse(&open.repeat(depth)).error.unwrap().is_limit(), "{open}");
    }
}

#[test]
fn long_chains_need_no_depth() {
    for link in ["a && ", "a | ", "! ", "a=1 ", "a <<E "] {
        assert_eq!(parse(&(link.repeat(20_000) + "a")).error, None, "{link}");
    }
}

#[test]
fn large_ordinary_input_fits() {
    let body = "Each line of this file is prose, and mentions $HOME once or so.\n".repeat(165_000);
    assert!(body.len() > 10 << 20);
    for delimiter in ["E", "'E'"] {
        let parsed = parse(&format!("cat <<{delimiter}\n{body}E\nlast"));
        assert_eq!((parsed.error, parsed.script.lists.len()), (None, 2));
    }
    assert_eq!(parse(&"ls\ncd a\necho \"$b\" >c\n".repeat(50_000)).error, None);
}

#[test]
fn each_budget_is_named_when_spent() {
    assert_limit(&" ".repeat(MAX_BYTES + 1), "size limit");
    assert_limit(&"a ".repeat(MAX_STEPS), "step limit");
    assert_limit(&"a <<AB\nA\\\nB\n".repeat(100_000), "rereading limit");
    let long = format!("'{}'", "a".repeat(MAX_REREAD_BYTES / 16));
    assert_limit(&nest(("$((", ") )"), 20, &long), "rereading limit");
}
