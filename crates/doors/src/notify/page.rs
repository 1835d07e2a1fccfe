//! The page that a link opens. Opening it changes nothing: only its form answers.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use creel_guard::{Answer, AnswerError, Hold, Scope, Standing, kind};

use serde::Deserialize;

use super::links::Issued;
use crate::console::{Card, LinkCard, filters, html};
use crate::http::{Failure, Role, blocking, latest_about, made_whole};
use crate::socket::Door;

#[derive(Template)]
#[template(path = "link.html")]
struct HoldPage {
    card: LinkCard,
    problem: Option<String>,
}

/// Why a link answers nothing. It shows nothing of the call.
#[derive(Template)]
#[template(path = "link-ended.html")]
struct EndPage {
    tone: &'static str,
    heading: &'static str,
    text: String,
    /// The hold may still be answered there.
    points_to_console: bool,
}

#[derive(Deserialize)]
struct Given {
    answer: Choice,
    #[serde(default)]
    note: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Choice {
    Once,
    Session,
    Deny,
}

/// The fields of an `answer` entry that say how a hold ended.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ending {
    answer: String,
    scope: Option<Scope>,
    by: String,
    via: String,
}

enum Opened {
    Waiting(Issued, Box<Hold>),
    Ended(EndPage),
    Useless(StatusCode, EndPage),
}

impl HoldPage {
    fn new(door: &Door, hold: Hold, problem: Option<String>) -> Result<Self, Failure> {
        Ok(Self {
            card: LinkCard { card: Card::new(door, made_whole(door, hold)?, Role::Approver) },
            problem,
        })
    }
}

pub(crate) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/answer/{token}", get(show).post(answer))
}

async fn show(State(door): State<Arc<Door>>, Path(token): Path<String>) -> Result<Response, Failure> {
    blocking(move || match open(&door, &token)? {
        Opened::Waiting(_, hold) => page(StatusCode::OK, &HoldPage::new(&door, *hold, None)?),
        Opened::Ended(end) => page(StatusCode::OK, &end),
        Opened::Useless(status, end) => page(status, &end),
    })
    .await
}

async fn answer(
    State(door): State<Arc<Door>>,
    Path(token): Path<String>,
    Form(given): Form<Given>,
) -> Result<Response, Failure> {
    blocking(move || {
        let (link, hold) = match open(&door, &token)? {
            Opened::Waiting(link, hold) => (link, *hold),
            Opened::Ended(end) => return too_late(end),
            Opened::Useless(status, end) => return page(status, &end),
        };
        let answer = Answer {
            approved: given.answer != Choice::Deny,
            by: link.notifier.clone(),
            via: "link".into(),
            note: Some(given.note),
            scope: if given.answer == Choice::Session { Scope::Session } else { Scope::Once },
        };
        match door.guard.answer(&hold.id, answer, Standing::Approver) {
            // Reloading the page that follows then sends nothing again.
            Ok(_) => Ok(Redirect::to(&format!("/answer/{token}")).into_response()),
            Err(AnswerError::Unknown(_) | AnswerError::Answered(_)) => too_late(ending(&door, &link)?),
            Err(error @ AnswerError::Record(_)) => Err(error.into()),
            Err(error) => {
                page(StatusCode::BAD_REQUEST, &HoldPage::new(&door, hold, Some(error.to_string()))?)
            }
        }
    })
    .await
}

fn open(door: &Door, token: &str) -> Result<Opened, Failure> {
    let useless = |status, heading, text: &str| {
        Ok(Opened::Useless(
            status,
            EndPage { tone: "ask", heading, text: text.into(), points_to_console: true },
        ))
    };
    let Some(link) = door.notifiers.links.find(door.guard.recorder(), token) else {
        let text = "It is incomplete, very old, or for another machine.";
        return useless(StatusCode::NOT_FOUND, "This link is not known", text);
    };
    let Some(hold) = door.guard.hold(&link.hold).filter(|hold| hold.created == link.held) else {
        return ending(door, &link).map(Opened::Ended);
    };
    let settings = super::settings_of(&door.guard, &link.notifier);
    if link.is_void {
        let text = "It turned up in something that the agent reads or sends, and an agent must not approve its own \
                    calls. Send notifications to a place that it cannot read. The call still waits.";
        useless(StatusCode::GONE, "This link was switched off", text)
    } else if !settings.is_some_and(|settings| settings.gives_links() && settings.covers(hold.route)) {
        let text = "The notifier that sent it no longer gives such links. The call still waits.";
        useless(StatusCode::GONE, "This link was switched off", text)
    } else if link.has_expired {
        useless(StatusCode::GONE, "This link has expired", "The call still waits.")
    } else {
        Ok(Opened::Waiting(link, hold.into()))
    }
}

/// How a link's hold ended, from the record.
fn ending(door: &Door, link: &Issued) -> Result<EndPage, Failure> {
    door.guard.flush()?;
    let Ending { answer, scope, by, via } = latest_about(door, kind::ANSWER, &link.hold)?.unwrap_or_default();
    let how =
        if via == "link" { format!("through the link sent to {by}") } else { format!("by {by}, via {via}") };
    let (tone, heading, text) = match answer.as_str() {
        "approved" if scope == Some(Scope::Session) => {
            ("allow", "Approved", format!("was approved for its session {how}"))
        }
        "approved" => ("allow", "Approved", format!("was approved {how}")),
        "denied" => ("deny", "Denied", format!("was denied {how}")),
        "expired" => ("plain", "Expired", "got no answer in time, so its call was denied".into()),
        "withdrawn" => ("plain", "Withdrawn", "was withdrawn, and its call did not run".into()),
        "lapsed" => {
            ("plain", "Answered", "was answered, but its call was not sent again and did not run".into())
        }
        _ => ("plain", "Ended", "has ended, and the record no longer says how".into()),
    };
    Ok(EndPage { tone, heading, text: format!("Hold {} {text}.", link.hold), points_to_console: false })
}

fn too_late(end: EndPage) -> Result<Response, Failure> {
    page(StatusCode::CONFLICT, &EndPage { text: format!("This answer did not count. {}", end.text), ..end })
}

fn page(status: StatusCode, template: &impl Template) -> Result<Response, Failure> {
    Ok((status, [("x-robots-tag", "noindex, nofollow")], html(template)?).into_response())
}
