//! Lists, compound commands, assignments, redirections and errors.

use creel_shell::{CommandKind, Part, parse};

use crate::outline::{self, assert_outlines};

#[test]
fn lists_and_pipelines() {
    assert_outlines(&[
        ("", ""),
        ("a; b & c # d; e\n\nf#g", "[a]; [b] &; [c]; [f#g]"),
        ("a &&\n b || c |\n d |& e", "[a] And [b] Or [c] | [d] | [e]"),
        ("! a | b; ! ! c", "! [a] | [b]; [c]"),
        ("time -p -- a | time b; time", "[a] | [time b]; "),
        ("echo if { done }; x=1 if", "[echo if { done }]; x:=1 [if]"),
        ("!(a)", "! subshell([a])"),
    ]);
}

#[test]
fn compound_commands() {
    assert_outlines(&[
        ("{ a; (b) } >f", "group([a]; subshell([b])) write(f)"),
        ("if a; then b; elif c; then d; else e; fi", "if([a] => [b], [c] => [d] else [e])"),
        ("until a; do b; done", "while([a] => [b])"),
        ("for x in a do; do b; done; select y do c; done", "for(x in a do: [b]); for(y: [c])"),
        ("for ((i=$(a);;)) { b; }", "count(i=\"run([a]);;: [b])"),
        ("case x in (a|$(b)) c;& d) ;;& *) e\nesac", "case(x: a run([b]) => [c] on, d =>  on, * => [e])"),
        ("f() { a; } >o; function g (b)", "function(f: group([a]) write(o)); function(g: subshell([b]))"),
        ("'ls'() { a; }", "function('ls': group([a]))"),
        ("coproc a b; coproc N { c; }", "coproc([a b]); coproc(group([c]))"),
        ("[[ ! -f $(a) && ( b < c ) ]]", "test(!, -f, run([a]), &&, (, b, <, c, ))"),
        ("[[ a =~ ^(b c|`d`)|e$ ]]", "test(a, =~, ^(b c|run([d]))|e$)"),
    ]);
}

#[test]
fn double_parentheses_are_arithmetic_only_when_they_close_together() {
    assert_outlines(&[
        ("((a > (1)))", "math(a > (1))"),
        ("( ( cmd x ) )", "subshell(subshell([cmd x]))"),
        ("((cmd) )", "subshell(subshell([cmd]))"),
        ("((a); (b))", "subshell(subshell([a]); subshell([b]))"),
        ("x $((cmd) ) $((a)|(b))", "[x run(subshell([cmd])) run(subshell([a]) | subshell([b]))]"),
        ("x $((a $(case b in b) ;; esac)))", "[x run(subshell([a run(case(b: b => ))]))]"),
        ("x $((${a:-))\ncmd\n#}))", "[x math(unparsed(${a:-))]; [cmd]"),
    ]);
}

#[test]
fn assignments() {
    assert_outlines(&[
        ("a=1 b+=$c d[1 + $(e)]= f g=2", "a:=1 b+:=var(c) d[1 + \"run([e])]:= [f g=2]"),
        ("a=(x # y\n [k 1]=$(b))", "a:=array(x, [k 1]=run([b])) []"),
        ("a=(x)y", "a:=‹(›x‹)›y []"),
        ("declare -a a=(1 2) b[0]+=c d \"e\"=f", "[declare -a a:=array(1, 2) b[0]+:=c d ‹e›=f]"),
        ("eval a=(1 $(b))", "[eval a=‹(›1‹ ›run([b])‹)›]"),
        ("a[x y]z; g++ b", "[a[x y]z]; [g++ b]"),
        ("export a[; cmd; ]=1", "[export a[]; [cmd]; []=1]"),
        ("a=1 >f b[; cmd; ]=1", "a:=1 [b[] write(f); [cmd]; []=1]"),
    ]);
}

#[test]
fn redirections() {
    assert_outlines(&[
        ("echo a >f b", "[echo a b] write(f)"),
        ("<a >|b &>c 2>>d &>>e <>f x", "[x] read(a) write(b) write(c) 2append(d) append(e) open(f)"),
        ("x 2>&1 <&3 <<<$(a) >`b`", "[x] 2to(1) from(3) string(run([a])) write(run([b]))"),
        (">&-cmd", "[cmd] to(-)"),
        ("{fd}>f {a[1]}<&- x", "[x] 4294967295write(f) 4294967295from(-)"),
        ("x a2>f 99999999999>g 2&>h", "[x a2 99999999999 2] write(f) write(g) write(h)"),
        ("x 2>(a) < <(b)", "[x 2sink([a])] read(source([b]))"),
    ]);
}

#[test]
fn here_documents() {
    assert_outlines(&[
        ("a <<A <<'B' | b\n$x\nA\n$y\\\nB\nc", "[a] body(\"var(x)‹\n›) body(‹$y\\\n›) | [b]; [c]"),
        ("a <<-E\n\tx\n\t\ty\n\tE\nb", "[a] body(‹x\ny\n›); [b]"),
        ("a <<E\n`b`\n  $(c)\nE", "[a] body(\"run([b])‹\n  ›\"run([c])‹\n›)"),
        ("a <<E\n'$(b)' \\$c \\\"\nE", "[a] body(‹'›\"run([b])‹' $c \\\"\n›)"),
        ("a <<E\nx\\\nE\nE\\\n\nb", "[a] body(‹xE\n›); [b]"),
        ("a <<E\n E\nE \nb", "[a] body(‹ E\nE \nb›)"),
        ("a <<E", "[a] body(‹›)"),
        ("a <<E\nx\ny\\\nE\nEz\nE\nb", "[a] body(‹x\nyE\nEz\n›); [b]"),
        ("a <<''\nx\n\nb", "[a] body(‹x\n›); [b]"),
        ("a <<$x <<\"$y\"\n$x\n$z\n$y\nb", "[a] body(‹›) body(‹$z\n›); [b]"),
        ("a <<E\n$(b\nE\nc", "[a] body(unparsed($(b\n)); [c]"),
        ("a <<E $(b\nc)\nx\nE", "[a run([b]; [c])] body(‹x\n›)"),
        ("a \"$(cat <<'E'\n1) it's\nE\n)\"; b", "[a \"run([cat] body(‹1) it's\n›))]; [b]"),
        ("a $(b <<E\nx\nE); c", "[a run([b] body(‹x\n›))]; [c]"),
    ]);
}

#[test]
fn a_continuation_may_split_anything() {
    for text in [
        "if cmd; then a=1 b 2>>f && c; fi",
        "x $(a) ${bc:-d} $ef $((1)) <(g) @(h) \"$i\" `j`",
        "for x in a; do [[ -f b && c == d ]]; done",
        "fn() { case a in b) ;;& esac; }",
    ] {
        let whole = outline::script(&parse(text).script);
        for at in 0..=text.len() {
            assert_outlines(&[(&format!("{}\\\n{}", &text[..at], &text[at..]), &whole)]);
        }
    }
}

#[test]
fn spans_cover_each_command_without_bodies() {
    let text = "  é=1 a <<E  # c\nbody\nE\n{ b; } >f ; f() (c)\nx $(d e) `f \\$g`";
    let parsed = parse(text);
    let commands: Vec<_> = parsed.script.lists.iter().map(|list| &list.first.commands[0]).collect();
    let spans: Vec<_> = commands.iter().map(|command| &text[command.span.clone()]).collect();
    assert_eq!(spans, ["é=1 a <<E", "{ b; } >f", "f() (c)", "x $(d e) `f \\$g`"]);

    let CommandKind::Simple { words, .. } = &commands[3].kind else { panic!("not a simple command") };
    for (word, expected) in words[1..].iter().zip(["d e", "f \\$g"]) {
        let Part::Substitution { script, .. } = &word.parts[0] else { panic!("not a substitution") };
        assert_eq!(&text[script.lists[0].first.commands[0].span.clone()], expected);
    }
}

#[test]
fn an_error_says_where_and_keeps_the_lists_before_it() {
    for (text, kept, message) in [
        ("a\nb; é 'c", "[a]; [b]", "line 2, column 6: this `'` is never closed"),
        ("a\nif b; then c", "[a]", "line 2, column 13: expected `fi`"),
        ("a <<E; b )\nx\nE", "[a] body()", "line 1, column 10: expected `;` or the end of the line"),
        ("a |", "", "line 1, column 4: expected a command"),
        ("a\0", "", "line 1, column 2: a command cannot hold a NUL byte"),
    ] {
        let parsed = parse(text);
        let error = parsed.error.unwrap();
        assert_eq!((outline::script(&parsed.script).as_str(), error.to_string().as_str()), (kept, message));
        assert!(!error.is_limit());
    }
}

#[test]
fn what_could_hide_a_command_is_refused() {
    for text in [
        "coproc $(a) { b; }",
        "coproc a b[ #]; c",
        "((a <<E\nb\nE\n) )",
        "{a[$(b)]}>f c",
        "a $(b <<E)\nc\nE",
        "a <<$(b)'c'\nd",
    ] {
        assert!(parse(text).error.unwrap().to_string().ends_with("is not supported"), "{text}");
    }
}
