//! Seeded random bash: valid snippets from a small grammar, and damaged copies of them.

use fastrand::Rng;

/// In a template, `Ⓒ` stands for a command and `Ⓦ` for a word. The first two hold no command.
const COMMANDS: &[&str] = &[
    "a Ⓦ",
    "b=Ⓦ c Ⓦ Ⓦ",
    "Ⓒ; Ⓒ",
    "Ⓒ\nⒸ",
    "Ⓒ && Ⓒ",
    "Ⓒ ||\nⒸ",
    "a | { Ⓒ; } |& b",
    "a & Ⓒ",
    "! a Ⓦ",
    "time -p a",
    "( Ⓒ )",
    "((a) ; b Ⓦ )",
    "{ Ⓒ; } >Ⓦ",
    "if Ⓒ; then Ⓒ; elif a; then b; else Ⓒ; fi",
    "while Ⓒ; do Ⓒ; done",
    "for x in Ⓦ Ⓦ; do Ⓒ; done",
    "select x\ndo Ⓒ; done",
    "for ((i=0; i<1; i++)) { Ⓒ; }",
    "case Ⓦ in Ⓦ|b) Ⓒ;; (c) ;& *) Ⓒ\nesac",
    "f() { Ⓒ; }",
    "function g ( Ⓒ )",
    "coproc n { Ⓒ; }",
    "coproc a Ⓦ",
    "[[ Ⓦ == Ⓦ && ! ( -f Ⓦ || a < b ) ]]",
    "[[ Ⓦ =~ ^(a b|c)+$ ]]",
    "(( a + (1) ))",
    "a=(Ⓦ [1]=Ⓦ\nb)",
    "a[1 + 1]+=Ⓦ",
    "declare -a a=(Ⓦ) b=Ⓦ",
    "a 2>&1 <Ⓦ {f}>>Ⓦ <<<Ⓦ",
    "a <<E\n$a ) '\nE\nb",
    "a <<-'E' <<F\n\t\"$(\n\tE\nF\nb",
    "a # ) '\nb",
];

/// The first five hold nothing else.
const WORDS: &[&str] = &[
    "x",
    "'a \" b'",
    "\"a $b ' \\\"\"",
    "$'a\\'b'",
    "$a\\*é",
    "Ⓦ.Ⓦ",
    "$( Ⓒ )",
    "\"$( Ⓒ )\"",
    "<( Ⓒ )",
    "`a \\`b\\``",
    "${a:-Ⓦ}",
    "\"${a#Ⓦ}\"",
    "${a[1]/Ⓦ/Ⓦ}",
    "$((1 + $( Ⓒ )))",
    "$((a) )",
    "$[1]",
    "@(a|b c)",
    "{a,b}*",
];

const DAMAGE: &[&str] = &[
    " ", "\n", "\\\n", "\\", ";", ";;", "&", "|", "(", ")", "((", "))", "{ ", " }", "}", "[", "]", "<", ">",
    "<<", "'", "\"", "`", "$", "$(", "${", "#", "=", "! ", "é", " in ", " do ", " fi ", " esac ", " ]] ",
    " time ",
];

pub(crate) fn valid(rng: &mut Rng) -> String {
    let depth = rng.usize(1..=3);
    fill(rng, "Ⓒ", depth)
}

fn fill(rng: &mut Rng, template: &str, depth: usize) -> String {
    let mut text = String::new();
    for character in template.chars() {
        let choices = match (character, depth) {
            ('Ⓒ', 0) => &COMMANDS[..2],
            ('Ⓒ', _) => COMMANDS,
            ('Ⓦ', 0) => &WORDS[..5],
            ('Ⓦ', _) => WORDS,
            _ => {
                text.push(character);
                continue;
            }
        };
        let choice = choices[rng.usize(..choices.len())];
        text += &fill(rng, choice, depth.saturating_sub(1));
    }
    text
}

/// Deletes, inserts or replaces a few characters.
pub(crate) fn damage(rng: &mut Rng, text: &mut String) {
    let start = text.floor_char_boundary(rng.usize(..=text.len()));
    let (length, inserted) = match rng.u8(..3) {
        0 => (rng.usize(1..5), ""),
        kind => (usize::from(kind - 1), DAMAGE[rng.usize(..DAMAGE.len())]),
    };
    text.replace_range(start..text.ceil_char_boundary(start + length), inserted);
}
