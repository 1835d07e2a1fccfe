//! Who makes a call to one of Creel's own tools. The call itself does not say, so the plugin's hook adds a random
//! word to it, and tells the daemon that word with the call that it has checked.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use creel_guard::{Permit, Trace};
use creel_policy::Call;
use parking_lot::Mutex;
use serde_json::Value;

/// The parameter that carries it.
const VOUCHER: &str = "creel_voucher";
/// More than run at once.
const MAX_VOUCHERS: usize = 64;
const LIFE: Duration = Duration::from_mins(2);

#[derive(Default)]
pub(crate) struct Vouchers(Mutex<VecDeque<(String, Instant, Vouched)>>);

pub(crate) struct Vouched {
    pub(crate) permit: Permit,
    pub(crate) call: Call,
    pub(crate) trace: Trace,
}

impl Vouchers {
    pub(crate) fn keep(&self, voucher: String, mut vouched: Vouched) {
        take_from(&mut vouched.call.params);
        let mut kept = self.0.lock();
        kept.retain(|(_, since, _)| since.elapsed() < LIFE);
        kept.truncate(MAX_VOUCHERS - 1);
        kept.push_front((voucher, Instant::now(), vouched));
    }

    /// Takes the voucher out of the arguments, if they have one. It counts once, and for exactly the call that was checked.
    pub(crate) fn take(&self, tool: &str, arguments: &mut Value) -> Result<Option<Vouched>> {
        let Some(voucher) = take_from(arguments) else { return Ok(None) };
        let mut kept = self.0.lock();
        let found = kept.iter().position(|(own, ..)| voucher == *own).and_then(|index| kept.remove(index));
        let (.., vouched) = found
            .filter(|(_, since, Vouched { call, .. })| {
                since.elapsed() < LIFE && call.tool == tool && call.params == *arguments
            })
            .context("Creel has not just checked this call, so it cannot tell who makes it; send it again")?;
        Ok(Some(vouched))
    }
}

fn take_from(params: &mut Value) -> Option<Value> {
    params.as_object_mut()?.remove(VOUCHER)
}
