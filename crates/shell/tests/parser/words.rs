//! Quoting and expansions.

use crate::outline::assert_outlines;

#[test]
fn quoting() {
    assert_outlines(&[
        (r#"a'b'"c"\d* '' """#, "[a‹bcd›* ‹› ‹›]"),
        (r#""\$ \` \" \\ \n '" '\'"#, r#"[‹$ ` " \ \n '› ‹\›]"#),
        (r#""$@" $"a $b" "$" $ a$ "$'c'""#, r#"["var(@) ‹a ›"var(b) ‹$› $ a$ ‹$'c'›]"#),
        ("'a\\\nb' \\é \\", "[‹a\\\nb› ‹é› ‹\\›]"),
    ]);
}

#[test]
fn ansi_c_escapes() {
    assert_outlines(&[
        (r"$'\x72\155\u00e9\U0001F600\xc3\xa9\x{41}'", "[‹rmé😀éA›]"),
        (r"$'\t\e\cA\c?\'\\'", "[‹\t\x1b\x01\x7f'\\›]"),
        (r"$'\z\x\u\xff'", "[‹\\z\\x\\u\u{fffd}›]"),
        (r"$'r\0ignored'm", "[‹r›m]"),
    ]);
}

#[test]
fn parameters() {
    assert_outlines(&[
        ("$a_1. $12 $$ ${12} ${#} ${!}", "[var(a_1). var(1)2 var($) var(12) var(#) var(!)]"),
        ("${#a[@]} ${##} ${#-1} ${!b}", "[var(a[@] length) var(# length) var(# Default 1) var(!b)]"),
        ("${a:=b c} ${a?} ${a:+{b}}", "[var(a :Assign b c) var(a Error ) var(a :Alternative {b)}]"),
        (r#""${a##*/}" ${a%'*'}"#, r#"["var(a longest prefix */) var(a suffix ‹*›)]"#),
        (r"${a/#b\/c/d/e} ${a///}", "[var(a #b‹/›c to d/e) var(a all / to )]"),
        ("${a:1:2} ${a^^} ${!a*} ${}", "[var(a other :1:2) var(a other ^^) var(!a other *) var( other )]"),
        (r#"${a:-*"*"} "${a:-* '}' $b}""#, r#"[var(a :Default *‹*›) "var(a :Default ‹* '}' ›"var(b))]"#),
    ]);
}

#[test]
fn substitutions_are_found_wherever_they_are_live() {
    assert_outlines(&[
        (r#""${a?<(b)}""#, r#"["var(a Error source([b]))]"#),
        ("${a:-`cmd`}", "[var(a :Default run([cmd]))]"),
        ("${a#$(cmd)}", "[var(a prefix run([cmd]))]"),
        ("${a/$(b)/<(c)}", "[var(a run([b]) to source([c]))]"),
        ("${a[$(b)]:`c`}", "[var(a[\"run([b])] other :\"run([c]))]"),
        ("$(($(a) + 1)) $[`b`]", "[math(\"run([a]) + 1) math(\"run([b]))]"),
        ("x @(a b|$(c)|+(d))e", "[x @(a b|run([c])|+(d))e]"),
        ("$(case a in b) c;; esac # )\n)", "[run(case(a: b => [c]))]"),
        (r#"`a \`b\` \$c` "`d \"e\"`""#, r#"[run([a run([b]) var(c)]) "run([d ‹e›])]"#),
    ]);
}

#[test]
fn single_quotes_do_not_protect_everywhere() {
    assert_outlines(&[
        (r#""${a:-'$(b)'}""#, r#"["var(a :Default ‹'›"run([b])‹'›)]"#),
        ("${a:${b-'$(c)'}}", r#"[var(a other :"var(b Default ‹'›"run([c])‹'›))]"#),
        ("(('$(a)'))", "math(‹›\"run([a]))"),
        ("a['$(b)']=1", "a[‹›\"run([b])]:=1 []"),
        (r#"${a:-'$(b)'} "${a#'$(b)'}""#, r#"[var(a :Default ‹$(b)›) "var(a prefix ‹$(b)›)]"#),
    ]);
}

#[test]
fn late_mistakes_are_unparsed_and_not_errors() {
    assert_outlines(&[
        ("a `if`; b", "[a unparsed(if)]; [b]"),
        ("a $((b) c)", "[a unparsed((b) c)]"),
        (r#""${a-"$"(b)}""#, r#"["var(a Default ‹$(b)›unparsed("$"(b)))]"#),
        (r#""${a-<(b)}""#, r#"["var(a Default unparsed(<(b)))]"#),
        ("${ cmd; }", "[var( other unparsed( cmd; ))]"),
        (r#""${a:-$'\x24(b)'}""#, r#"["var(a :Default unparsed($(b)))]"#),
    ]);
}
