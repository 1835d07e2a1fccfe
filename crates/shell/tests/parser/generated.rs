//! Properties of seeded random snippets.

use creel_shell::parse;
use fastrand::Rng;

use crate::{bash, outline, snippets};

#[test]
fn valid_snippets_parse_here_and_in_bash() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..300 {
        let text = snippets::valid(rng);
        assert_eq!(parse(&text).error, None, "{text}");
        assert!(bash::accepts(&text).unwrap(), "{text}");
    }
}

#[test]
fn damaged_snippets_get_the_verdict_of_bash() {
    let rng = &mut Rng::with_seed(2);
    let mut disagreements = Vec::new();
    for _ in 0..1000 {
        let mut text = snippets::valid(rng);
        snippets::damage(rng, &mut text);
        text.push('\n');
        let error = parse(&text).error;
        let refused = error.as_ref().is_some_and(|error| error.to_string().ends_with("is not supported"));
        if !refused && error.is_none() != bash::accepts(&text).unwrap() {
            disagreements.push(format!("{text:?}: {error:?}"));
        }
    }
    // Bash has quirks that vary by patch level, such as refusing an array after `declare >file`.
    assert!(disagreements.len() <= 2, "{}", disagreements.join("\n"));
}

#[test]
fn wrecked_snippets_give_a_tree_in_proportion_and_spend_no_budget() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..10_000 {
        let mut text = snippets::valid(rng);
        for _ in 0..rng.usize(1..10) {
            snippets::damage(rng, &mut text);
        }
        let parsed = parse(&text);
        assert!(!parsed.error.is_some_and(|error| error.is_limit()), "{text}");
        assert!(outline::script(&parsed.script).len() <= 16 * text.len(), "{text}");
    }
}
