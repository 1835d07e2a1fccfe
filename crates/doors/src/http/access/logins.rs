//! Browsers that are logged in, and the links that log one in. They are kept in memory only.
//!
//! A browser sends its cookies to every port of a host, so to a server that an agent has started too.
//! A login therefore has two parts: the cookie, which only reads, and a key, which the page keeps in
//! storage that is its own port's and sends with every change.

use std::time::Duration;

use anyhow::Result;
use creel_store::team::LOGIN_LIFE;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Caller, Deadline, Role, secret};

const LINK_LIFE: Duration = Duration::from_mins(5);
/// Of links, and of the logins under one name. A further one ends the oldest.
const MAX_OPEN: usize = 16;

#[derive(Default)]
pub(crate) struct Logins {
    links: Mutex<Vec<Link>>,
    logins: Mutex<Vec<Login>>,
}

struct Link {
    hash: String,
    /// Of the code that a browser is started with. Every user of the machine can read a program's arguments.
    own_hash: String,
    name: String,
    expires: Deadline,
}

struct Login {
    cookie_hash: String,
    key_hash: String,
    /// A cookie that leaks on loopback must not open the console through `public-url`, which a sandbox can reach.
    is_direct: bool,
    caller: Caller,
    /// Dropping it ends the login's streams.
    _alive: watch::Sender<()>,
}

/// What the browser is given, once.
pub(crate) struct Credentials {
    pub(crate) cookie: String,
    /// It starts with the login's id, by which a page tells it from a key that a stranger offers.
    pub(crate) key: String,
}

impl Credentials {
    /// With the login's id.
    pub(super) fn generate() -> Result<(String, Self)> {
        let id = secret::random_hex::<8>()?;
        Ok((id.clone(), Self { cookie: secret::generate()?, key: format!("{id}.{}", secret::generate()?) }))
    }
}

impl Logins {
    /// The two codes of a link that logs the owner in, once. The second works only for this user of this machine.
    pub(crate) fn mint_link(&self, name: String) -> Result<[String; 2]> {
        let (codes, mut links) = ([secret::generate()?, secret::generate()?], self.links.lock());
        if links.len() >= MAX_OPEN {
            links.remove(0);
        }
        let [hash, own_hash] = codes.each_ref().map(|code| secret::hash(code));
        links.push(Link { hash, own_hash, name, expires: Deadline::after(LINK_LIFE) });
        Ok(codes)
    }

    pub(crate) fn use_link(&self, code: &str, is_own: impl Fn() -> bool) -> Option<Caller> {
        let hash = secret::hash(code);
        let fits = |link: &mut Link| link.hash == hash || link.own_hash == hash && is_own();
        let link = self.links.lock().extract_if(.., fits).next()?;
        (!link.expires.has_passed()).then(|| Caller::new(link.name, Role::Admin, Vec::new()))
    }

    /// The login ends with whatever `caller` came by.
    pub(crate) fn begin(&self, mut caller: Caller, is_direct: bool) -> Result<Credentials> {
        let ((id, given), alive) = (Credentials::generate()?, watch::Sender::new(()));
        caller.lifelines.push(alive.subscribe());
        (caller.via, caller.login, caller.expires) = ("console", Some(id), Some(Deadline::after(LOGIN_LIFE)));
        let mut logins = self.logins.lock();
        logins.retain(|login| login.caller.is_valid());
        let is_same = |login: &Login| (&login.caller.name, login.caller.role) == (&caller.name, caller.role);
        if logins.iter().filter(|login| is_same(login)).count() >= MAX_OPEN {
            logins.extract_if(.., |login| is_same(login)).next();
        }
        let (cookie_hash, key_hash) = (secret::hash(&given.cookie), secret::hash(&given.key));
        logins.push(Login { cookie_hash, key_hash, is_direct, caller, _alive: alive });
        Ok(given)
    }

    /// Also tells whether `key` is this login's.
    pub(super) fn find(&self, cookie: &str, key: &str, is_direct: bool) -> Option<(Caller, bool)> {
        let (hash, mut logins) = (secret::hash(cookie), self.logins.lock());
        logins.retain(|login| login.caller.is_valid());
        let login = logins.iter().find(|login| login.cookie_hash == hash && login.is_direct == is_direct)?;
        Some((login.caller.clone(), login.key_hash == secret::hash(key)))
    }

    pub(crate) fn end(&self, caller: &Caller) {
        self.logins.lock().retain(|login| login.caller.login != caller.login);
    }

    pub(crate) fn end_all(&self) {
        self.logins.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_logins_expire_by_either_clock() {
        let (later, now) = (Deadline::after(LOGIN_LIFE), Deadline::after(Duration::ZERO));
        let (slept, set_back) =
            (Deadline { wall: now.wall, ..later }, Deadline { steady: now.steady, ..later });
        for passed in [slept, set_back] {
            let logins = Logins::default();
            let [[stale, _], [fresh, _]] = [(); 2].map(|()| logins.mint_link("owner".into()).unwrap());
            logins.links.lock()[0].expires = passed;
            assert!(logins.use_link(&stale, || true).is_none());

            let Credentials { cookie, key } =
                logins.begin(logins.use_link(&fresh, || false).unwrap(), true).unwrap();
            assert!(logins.find(&cookie, &key, true).is_some_and(|(_, has_key)| has_key));
            logins.logins.lock()[0].caller.expires = Some(passed);
            assert!(logins.find(&cookie, &key, true).is_none());
            assert!(logins.logins.lock().is_empty(), "no clock brings it back");
        }
    }

    #[test]
    fn the_code_in_a_browsers_arguments_is_of_no_use_to_another_user() {
        let logins = Logins::default();
        let [printed, opened] = logins.mint_link("owner".into()).unwrap();
        assert!(logins.use_link(&opened, || false).is_none());
        assert!(logins.use_link(&opened, || true).is_some());
        assert!(logins.use_link(&printed, || true).is_none(), "the two are one link");
    }

    #[test]
    fn a_flood_of_logins_ends_only_its_own() {
        let logins = Logins::default();
        let begin =
            |name: &str| logins.begin(Caller::new(name.into(), Role::Viewer, Vec::new()), true).unwrap();
        let (other, first) = (begin("other"), begin("flood"));
        (0..MAX_OPEN).for_each(|_| _ = begin("flood"));
        assert!(logins.find(&first.cookie, "", true).is_none());
        assert!(logins.find(&other.cookie, "", true).is_some());
        assert_eq!(logins.logins.lock().len(), MAX_OPEN + 1);
    }
}
