//! How the whole team stands. That takes a pass over every host, which in a large team all open pages share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_store::team::{Census, Group, Host, HostFilter, Result};

use super::Hub;

pub(crate) const HOSTS_A_PAGE: i64 = 50;
/// A smaller team is read within some 30 ms.
const LARGE_TEAM: i64 = 5000;
const LASTS: Duration = Duration::from_secs(10);

pub(crate) struct Survey {
    pub(crate) census: Census,
    /// Each with the number of its hosts.
    pub(crate) groups: Vec<(Group, i64)>,
    pub(crate) first_page: Vec<Host>,
    taken: Instant,
}

impl Hub {
    pub(crate) async fn survey(&self) -> Result<Arc<Survey>> {
        let mut latest = self.survey.lock().await;
        let serves = |known: &&Arc<Survey>| known.census.hosts >= LARGE_TEAM && known.taken.elapsed() < LASTS;
        if let Some(known) = latest.as_ref().filter(serves) {
            return Ok(known.clone());
        }
        let (census, groups) = (self.team.census().await?, self.team.groups().await?);
        let first_page =
            self.team.hosts(HostFilter { limit: Some(HOSTS_A_PAGE), ..HostFilter::default() }).await?;
        Ok(latest.insert(Survey { census, groups, first_page, taken: Instant::now() }.into()).clone())
    }
}
