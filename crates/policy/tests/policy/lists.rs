//! Reading and searching deny lists.

use creel_effects::Host;
use creel_policy::HostList;

fn holds(list: &HostList, address: &str) -> bool {
    list.holds(&Host::of(address).unwrap())
}

#[test]
fn every_usual_form_is_read() {
    let parsed = HostList::parse(
        "\u{feff}# hosts\r\n127.0.0.1 localhost localhost.localdomain\r\n::1 ip6-localhost\r\n0.0.0.0 0.0.0.0\r\n\r\n\
         0.0.0.0\tone.example Two.Example. # why\r\n*.three.example\n||four.example^\n! comment\nhttps://bücher.example/\n\
         203.0.113.0/25 ; note\n203.0.113.64/26\n198.51.100.7 12\n2001:db8::/32\n127.0.0.0/8\n\
         https://shared.example/one/page\nnot a host",
    );
    assert_eq!((parsed.entries, parsed.skipped), (10, 2));
    for listed in [
        "one.example",
        "a.b.TWO.example",
        "three.example",
        "four.example",
        "xn--bcher-kva.example",
        "203.0.113.127",
        "[::ffff:198.51.100.7]",
        "[2001:db8::1]",
    ] {
        assert!(holds(&parsed.list, listed), "{listed}");
    }
    for clean in [
        "example",
        "someone.example",
        "one.example.org",
        "shared.example",
        "203.0.113.128",
        "localhost",
        "127.0.0.1",
    ] {
        assert!(!holds(&parsed.list, clean), "{clean}");
    }
}

#[test]
fn a_line_lists_what_it_means_or_is_counted_as_skipped() {
    for (line, listed, clean, skipped) in [
        ("203.0.113.7,botnet,2026-03-04", "203.0.113.7", "", 0),
        ("203.0.113.7,reporter.example", "203.0.113.7", "reporter.example", 0),
        ("203.0.113.7\tscanner", "203.0.113.7", "", 0),
        ("203.0.113.7 bad.example", "bad.example", "203.0.113.7", 0),
        ("0.0.0.0 203.0.113.7", "203.0.113.7", "", 0),
        ("0.0.0.0 bad.example/page other.example", "other.example", "bad.example", 1),
        (
            "192.168.1.9 localhost\nff02::1 ip6-allnodes\n255.255.255.255 broadcasthost",
            "",
            "192.168.1.9 [ff02::1]",
            0,
        ),
        ("one.example, two.example 'three.example'", "one.example two.example three.example", "", 0),
        ("bad.example,203.0.113.7", "bad.example", "203.0.113.7", 0),
        ("bad.example,reporter.example,phishing", "bad.example", "reporter.example", 0),
        ("203.0.113.7 - 203.0.113.9", "203.0.113.7 203.0.113.9", "203.0.113.10", 0),
        ("203.0.113.9-203.0.113.7", "", "203.0.113.8", 1),
        ("203.0.113.0 255.255.255.0", "203.0.113.0", "255.255.255.0", 1),
        ("17,bad.example", "", "0.0.0.17", 1),
        ("203.000.113.010", "", "203.0.113.8", 1),
        ("news.example##.banner\nnews.example#@#.advert", "", "news.example", 2),
        ("bad.example ## why\nother.example#why", "bad.example other.example", "", 0),
        ("spam@mail.example\nhttps://shared.example?id=3", "", "mail.example shared.example", 2),
    ] {
        let parsed = HostList::parse(line);
        assert!(listed.split_whitespace().all(|host| holds(&parsed.list, host)), "{line}");
        assert!(!clean.split_whitespace().any(|host| holds(&parsed.list, host)), "{line}");
        assert_eq!(parsed.skipped, skipped, "{line}");
    }
}

#[test]
fn lists_of_every_size_hold_their_entries_and_no_others() {
    for size in [0, 1, 2, 63, 64, 65, 129, 20_000] {
        let list =
            HostList::parse(&(0..size).map(|number| format!("h{number}.example\n")).collect::<String>()).list;
        assert!(
            (0..size + 200).all(|number| holds(&list, &format!("h{number}.example")) == (number < size)),
            "{size}"
        );
    }
}
