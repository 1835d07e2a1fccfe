//! What every page shares: who may see it, the navigation, and how a failure looks.

use std::sync::Arc;

use askama::Template;
use axum::extract::{FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use creel_guard::Restraint;
use creel_policy::Mode;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{filters, html};
use crate::http::{Caller, Failure, Role, blocking};
use crate::socket::Door;

/// Each page's path, its name, and its symbol in `icons.svg`.
const NAVIGATION: &[(&str, &str, &str)] = &[
    ("/", "Overview", "overview"),
    ("/approvals", "Approvals", "approvals"),
    ("/conversations", "Conversations", "conversations"),
    ("/changes", "Changes", "undo"),
    ("/agents", "Agents", "agents"),
    ("/devices", "Devices", "devices"),
    ("/helpers", "Helpers", "helpers"),
    ("/rules", "Rules", "rules"),
    ("/servers", "MCP", "servers"),
    ("/record", "Record", "record"),
];

const HUB_NAVIGATION: &[(&str, &str, &str)] = &[
    ("/", "Hosts", "hosts"),
    ("/approvals", "Approvals", "approvals"),
    ("/conversations", "Conversations", "conversations"),
    ("/profiles", "Profiles", "rules"),
    ("/people", "People", "people"),
    ("/record", "Record", "record"),
];

/// A request by someone who may read the console.
pub(super) struct Visit {
    pub(super) door: Arc<Door>,
    pub(super) caller: Caller,
    path: String,
}

/// What `page.html` shows around a page.
pub(super) struct Frame {
    pub(super) caller: Caller,
    pub(super) holds: usize,
    pub(super) is_quarantined: bool,
    pub(super) only_observes: bool,
    pub(super) is_hub: bool,
    /// Under a hub's profile, no answer adds a rule.
    has_hub: bool,
    has_devices: bool,
    path: String,
}

impl FromRequestParts<Arc<Door>> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Failure> {
        let caller = Caller::from_request_parts(parts, door).await?;
        caller.needs(Role::Viewer)?;
        Ok(Self { door: door.clone(), caller, path: parts.uri.path().into() })
    }
}

impl Visit {
    /// Makes a page, on a thread that may wait.
    pub(super) async fn show<T: Template>(
        self,
        page: impl FnOnce(&Arc<Door>, Frame) -> Result<T, Failure> + Send + 'static,
    ) -> super::Shown {
        let Self { door, caller, path } = self;
        blocking(move || {
            let frame = Frame {
                caller,
                holds: door.guard.holds().len(),
                is_quarantined: door.guard.restraint(None) == Some(Restraint::Quarantined),
                only_observes: door.guard.settings(|settings| settings.mode == Mode::Observe),
                is_hub: false,
                has_hub: door.guard.settings(|settings| settings.team.is_some()),
                has_devices: door.guard.has_devices(),
                path,
            };
            html(&page(&door, frame)?)
        })
        .await
    }
}

impl Frame {
    pub(super) fn at_hub(caller: Caller, path: String, holds: usize) -> Self {
        // A host's page is under the list of hosts.
        let path = if path.starts_with("/hosts/") { "/".into() } else { path };
        Self {
            caller,
            holds,
            is_quarantined: false,
            only_observes: false,
            is_hub: true,
            has_hub: true,
            has_devices: false,
            path,
        }
    }

    pub(super) fn may_add_rules(&self) -> bool {
        self.is_admin() && !self.has_hub
    }

    pub(super) fn navigation(&self) -> impl Iterator<Item = &(&str, &str, &str)> {
        (if self.is_hub { HUB_NAVIGATION } else { NAVIGATION })
            .iter()
            .filter(|(path, ..)| *path != "/devices" || self.has_devices || self.is_at(path))
    }

    pub(super) fn is_at(&self, page: &str) -> bool {
        self.path.split('/').nth(1) == page.split('/').nth(1)
    }

    pub(super) fn may_answer(&self) -> bool {
        self.caller.role >= Role::Approver
    }

    pub(super) fn is_admin(&self) -> bool {
        self.caller.role >= Role::Admin
    }
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage(Failure);

/// A browser gets the login or an explanation, where a program gets JSON.
pub(super) async fn explain_failure(request: Request, next: Next) -> Response {
    let accepted = request.headers().get(ACCEPT).and_then(|accepted| accepted.to_str().ok());
    let (wants_page, wanted) =
        (accepted.is_some_and(|types| types.contains("text/html")), request.uri().to_string());
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<Failure>().filter(|_| wants_page) {
        Some(failure) if failure.status == StatusCode::UNAUTHORIZED => {
            let next = utf8_percent_encode(&wanted, NON_ALPHANUMERIC);
            Redirect::to(&format!("/login?next={next}")).into_response()
        }
        Some(failure) => (failure.status, html(&FailurePage(failure))).into_response(),
        None => response,
    }
}
