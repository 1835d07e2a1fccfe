//! Teams: the hub, and a machine's link to it. `docs/hub.md` explains both.

mod admin;
mod joining;
mod member;
mod server;
mod uplink;
pub mod wire;

pub use self::admin::{Admin, Database, RemoteHold, standing};
pub use self::joining::{Invite, leave, what_leaves};
pub use self::member::HubStatus;
pub(crate) use self::member::Link;
pub(crate) use self::server::{HOSTS_A_PAGE, Hub, Survey};
pub use self::server::{Serving, serve};
pub use self::uplink::{Trouble, Uplink};
