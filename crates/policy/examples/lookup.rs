//! Prints the nanoseconds that a look-up takes in a deny list of a million entries.

use std::time::Instant;

use creel_effects::Host;
use creel_policy::HostList;

const ENTRIES: u32 = 1_000_000;

fn main() {
    let host = |number: u32| match number % 10 {
        0 => std::net::Ipv4Addr::from(0x0b00_0000 + number * 7).to_string(),
        _ => format!("host-{number}.example"),
    };
    let list = HostList::parse(&(0..ENTRIES).map(|number| host(number) + "\n").collect::<String>()).list;
    // In scattered order, half of them listed, and names two labels below the listed one.
    let numbers = (0..ENTRIES).map(|step| (u64::from(step) * 1_000_003 % u64::from(2 * ENTRIES)) as u32);
    let below = |number| if number % 10 == 0 { host(number) } else { format!("www.cdn.{}", host(number)) };
    let hosts: Vec<Host> = numbers.clone().filter_map(|number| Host::of(&below(number))).collect();

    let started = Instant::now();
    let found = hosts.iter().filter(|host| list.holds(host)).count();
    let each = started.elapsed().as_nanos() / hosts.len() as u128;
    assert_eq!(found, numbers.filter(|number| *number < ENTRIES).count());
    println!("{each}");
}
