//! The ways into the guard. A door translates, and decides nothing.

mod api;
pub mod behaviour;
pub mod binary;
pub mod brain;
mod console;
mod credentials;
pub mod devices;
pub mod dispatch;
pub mod fence;
pub mod hooks;
pub mod http;
pub mod hub;
mod intaris;
pub mod launch;
pub mod lent;
mod mcp;
pub mod notify;
pub mod openclaw;
mod process;
pub mod replay;
mod reviewer;
pub mod service;
pub mod socket;
pub mod status;
mod tls;
pub mod undo;
pub mod words;
