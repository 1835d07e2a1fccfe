//! What hosts ask of the hub. Who asks comes from the token alone, so none can read or write as another.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::post;
use axum::{Json, Router};
use creel_guard::SignedProfile;
use creel_policy::helper::is_name;
use creel_record::Witness;
use creel_store::team::{Member, Received, Report};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::Hub;
use crate::http::{Failure, Seat, bearer, read_body, secret};
use crate::hub::wire::{
    Asking, Details, Envelope, Invitation, Joining, Knock, MAX_HOLDS, Order, Orders, Peer, Sealed, Standing,
    WAIT_SECONDS,
};

const SMALL_BYTES: usize = 16 << 10;
const LETTER_BYTES: usize = 4 << 20;
const REPORT_BYTES: usize = 24 << 20;
/// 128 of the largest entries that a host sends, after a usual passage.
const ENTRIES_BYTES: usize = 40 << 20;

const MAX_DETAILS_BYTES: usize = 64 << 10;
const BODY_PATIENCE: Duration = Duration::from_mins(1);
/// In KiB. When a whole team catches up at once, the rest wait.
static MEMORY: Semaphore = Semaphore::const_new(256 << 10);

type Replica = State<Arc<Hub>>;
type Answered<T> = Result<Json<T>, Failure>;

/// With the hash of its token.
struct Host(Member, String);

/// Each with how many a host may have under way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Errand {
    /// One for each of its threads.
    Send = 2,
    /// Those that a lost line leaves behind last for a minute.
    AwaitOrders = 8,
}

#[derive(Deserialize)]
struct Position {
    after: u64,
}

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/hub/v1/invitation", post(invitation))
        .route("/hub/v1/join", post(join))
        .route("/hub/v1/entries", post(entries))
        .route("/hub/v1/start", post(start))
        .route("/hub/v1/report", post(report))
        .route("/hub/v1/orders", post(orders))
        .route("/hub/v1/letters", post(letters))
        .route("/hub/v1/peers", post(peers))
        .route("/hub/v1/leave", post(leave))
}

impl FromRequestParts<Arc<Hub>> for Host {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self, Failure> {
        let token = secret::hash(bearer(&parts.headers).unwrap_or_default());
        let member = hub.member(&token).await?;
        Seat::keep(&parts.extensions);
        Ok(Self(member, token))
    }
}

impl Hub {
    async fn member(&self, token: &str) -> Result<Member, Failure> {
        let unknown = || {
            Failure::new(
                StatusCode::UNAUTHORIZED,
                "that host is unknown, has left or was revoked; it can join again",
            )
        };
        self.team.member(token).await?.ok_or_else(unknown)
    }

    /// So that no host takes up all of the memory or the connections.
    fn turn(&self, member: &Member, errand: Errand) -> Result<OwnedSemaphorePermit, Failure> {
        let places = self
            .turns
            .lock()
            .entry((member.id, errand))
            .or_insert_with(|| Semaphore::new(errand as usize).into())
            .clone();
        places.try_acquire_owned().map_err(|_| {
            Failure::new(StatusCode::TOO_MANY_REQUESTS, "this host has requests under way; let them end")
        })
    }

    async fn profile_of(&self, member: &Member) -> Result<SignedProfile, Failure> {
        let group = self.team.group(&member.group).await?;
        // If it has just been saved again, the text is that version's.
        let version = member.version.max(group.version);
        Ok(SignedProfile::new(member.name.clone(), group.name, version, group.profile, self.team.key()))
    }
}

async fn invitation(State(hub): Replica, request: Request) -> Answered<Sealed> {
    let Knock { invite, nonce } = read(request, SMALL_BYTES).await?;
    let group = hub.team.invitation(&secret::hash(&invite)).await?;
    Ok(Json(Sealed::new(hub.team.key(), &nonce, &Invitation { group: group.name, profile: group.profile })))
}

async fn join(State(hub): Replica, request: Request) -> Answered<SignedProfile> {
    let Joining { invite, token, name, start } = read(request, SMALL_BYTES).await?;
    crate::hub::joining::ensure_host_name(&name).map_err(invalid)?;
    if token.trim().len() < 64 {
        return Err(invalid("a host's token has 256 random bits"));
    }
    let token = secret::hash(&token);
    hub.team.join(&secret::hash(&invite), &token, &name, &start).await?;
    Ok(Json(hub.profile_of(&hub.member(&token).await?).await?))
}

async fn entries(
    State(hub): Replica,
    Host(member, _): Host,
    Query(Position { after }): Query<Position>,
    request: Request,
) -> Answered<Received> {
    let _turn = hub.turn(&member, Errand::Send)?;
    let (lines, _memory) = bytes(request, ENTRIES_BYTES).await?;
    Ok(Json(hub.team.receive(&member, after, str::from_utf8(&lines).map_err(invalid)?).await?))
}

async fn start(State(hub): Replica, Host(member, _): Host, request: Request) -> Answered<()> {
    let _turn = hub.turn(&member, Errand::Send)?;
    Ok(Json(hub.team.start_again(&member, &read::<Witness>(request, SMALL_BYTES).await?).await?))
}

async fn report(State(hub): Replica, Host(member, _): Host, request: Request) -> Answered<()> {
    let _turn = hub.turn(&member, Errand::Send)?;
    let Standing { is_guarded, version, digest, details, holds, time } = read(request, REPORT_BYTES).await?;
    let details = json!(details);
    if holds.len() > MAX_HOLDS
        || holds.iter().any(|hold| !is_name(&hold.id))
        || details.to_string().len() > MAX_DETAILS_BYTES
    {
        return Err(invalid("a report has at most 200 holds with plain ids, and 64 KiB of details"));
    }
    let holds = holds
        .iter()
        .map(|hold| (hold.id.clone(), (json!(hold).to_string(), hold.expires.as_millisecond())))
        .collect();
    let time_ms = time.map(|time| time.as_millisecond());
    Ok(Json(hub.team.report(&member, Report { is_guarded, version, details, digest, holds, time_ms }).await?))
}

async fn orders(State(hub): Replica, Host(mut member, token): Host, request: Request) -> Answered<Sealed> {
    let _turn = hub.turn(&member, Errand::AwaitOrders)?;
    let Asking { nonce, version, is_quarantined, done } = read(request, SMALL_BYTES).await?;
    let until = Instant::now() + Duration::from_secs(WAIT_SECONDS);
    let has_news = |member: &Member| {
        member.has_orders || member.version > version || member.quarantine.is_some() != is_quarantined
    };
    if !done.is_empty() {
        hub.team.finish_orders(&member, &done).await?;
        member.has_orders = false;
    }
    while !has_news(&member) {
        // It looks again once it is listening, for its group, so that nothing comes between the two.
        let (mut woken, group) = (hub.wakes.subscribe(&member), member.group.clone());
        member = hub.member(&token).await?;
        if !has_news(&member) && member.group == group {
            let is_late = timeout_at(until, woken.changed()).await.is_err();
            member = hub.member(&token).await?;
            if is_late {
                break;
            }
        }
    }
    let orders = Orders {
        profile: if member.version > version { Some(hub.profile_of(&member).await?) } else { None },
        quarantine: member.quarantine.as_deref().map(serde_json::from_str).transpose()?,
        orders: if member.has_orders { hub.team.orders(&member).await? } else { Vec::new() },
    };
    Ok(Json(Sealed::new(hub.team.key(), &nonce, &orders)))
}

async fn letters(State(hub): Replica, Host(member, _): Host, request: Request) -> Answered<()> {
    let _turn = hub.turn(&member, Errand::Send)?;
    let Envelope { to, letter } = read(request, LETTER_BYTES).await?;
    if !is_name(letter.id()) {
        return Err(invalid("a letter's id is up to 64 letters and digits"));
    }
    let (key, follows) = letter.keys();
    Ok(Json(
        hub.team
            .send(&member, &to, &key, follows.as_deref(), &json!(Order::Letter(letter)).to_string())
            .await?,
    ))
}

async fn peers(State(hub): Replica, Host(member, _): Host) -> Answered<Vec<Peer>> {
    let peer = |(host, seen, report)| Peer {
        host,
        seen: Timestamp::from_millisecond(seen).unwrap_or_default(),
        helpers: Details::deserialize(report).unwrap_or_default().helpers,
    };
    Ok(Json(hub.team.peers(&member).await?.into_iter().map(peer).collect()))
}

async fn leave(State(hub): Replica, Host(member, _): Host) -> Answered<()> {
    Ok(Json(hub.team.remove(&member.name, None).await?))
}

async fn read<T: DeserializeOwned>(request: Request, limit: usize) -> Result<T, Failure> {
    serde_json::from_slice(&bytes(request, limit).await?.0).map_err(invalid)
}

async fn bytes(request: Request, limit: usize) -> Result<(Bytes, SemaphorePermit<'static>), Failure> {
    let length = request.size_hint().upper().unwrap_or(limit as u64);
    // Nobody who has shown no token can use the memory up, and no small request waits for it.
    let is_large = (SMALL_BYTES as u64 + 1..=limit as u64).contains(&length);
    let memory = MEMORY.acquire_many(if is_large { (length >> 10) as u32 } else { 0 }).await?;
    Ok((read_body(request.into_body(), limit, BODY_PATIENCE).await?, memory))
}

fn invalid(why: impl ToString) -> Failure {
    Failure::new(StatusCode::BAD_REQUEST, why)
}
