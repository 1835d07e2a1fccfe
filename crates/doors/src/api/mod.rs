//! The JSON API. Each route is served and described from one declaration, so the two cannot part.

mod behaviour;
mod containments;
mod entries;
mod events;
mod health;
mod holds;
mod record;
mod reply;
mod rules;
mod sessions;
mod statistics;
mod tasks;
pub(crate) mod words;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::routing::get;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::reply::{Problem, reply};
pub(crate) use self::reply::{explain, time};
use crate::http::{Caller, Failure, Role};
use crate::socket::Door;

type Routes = OpenApiRouter<Arc<Door>>;

const SCHEME: &str = "token";

#[derive(OpenApi)]
#[openapi(
    info(title = "Creel", description = "Holds, containment, and the record of what an agent did."),
    components(schemas(Problem))
)]
struct Description;

pub(crate) fn routes(door: &Arc<Door>) -> Router<Arc<Door>> {
    let (routes, _) = described(door).split_for_parts();
    // Built on request, since an idle daemon should not hold it.
    let describe = async |door: reply::Daemon| reply(door, |door| Ok(described(door).into_openapi())).await;
    routes.route("/openapi.json", get(describe)).layer(map_response(explain))
}

fn described(door: &Arc<Door>) -> Routes {
    let viewers = Routes::default()
        .routes(routes!(health::status))
        .routes(routes!(health::metrics))
        .routes(routes!(holds::list_holds))
        .routes(routes!(holds::get_hold))
        .routes(routes!(containments::list_containments))
        .routes(routes!(sessions::list_sessions))
        .routes(routes!(sessions::get_session))
        .routes(routes!(entries::timeline))
        .routes(routes!(behaviour::session_summaries))
        .routes(routes!(behaviour::session_checkpoints))
        .routes(routes!(behaviour::list_agents))
        .routes(routes!(behaviour::get_agent))
        .routes(routes!(behaviour::agent_summaries))
        .routes(routes!(behaviour::list_marks))
        .routes(routes!(entries::list_entries))
        .routes(routes!(entries::get_entry))
        .routes(routes!(entries::search))
        .routes(routes!(statistics::statistics))
        .routes(routes!(rules::list_rules))
        .routes(routes!(rules::check))
        .routes(routes!(tasks::list_helpers))
        .routes(routes!(tasks::list_tasks))
        .routes(routes!(tasks::get_task))
        .routes(routes!(record::get_verification, record::verify))
        .routes(routes!(record::export))
        .routes(routes!(events::events));
    let approvers = Routes::default()
        .routes(routes!(holds::answer))
        .routes(routes!(tasks::dispatch))
        .routes(routes!(tasks::cancel))
        .routes(routes!(containments::contain))
        .routes(routes!(containments::lift))
        .routes(routes!(behaviour::clear_marks))
        .routes(routes!(containments::quarantine));
    let admins = Routes::default().routes(routes!(containments::lift_quarantine));

    let mut description = Description::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme(SCHEME, bearer);
    Routes::with_openapi(description)
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .merge(needing(Role::Viewer, viewers, door))
        .merge(needing(Role::Approver, approvers, door))
        .merge(needing(Role::Admin, admins, door))
}

/// Checks the role before anything else of a request is read, and says so in the description.
fn needing(role: Role, mut routes: Routes, door: &Arc<Door>) -> Routes {
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let failure = ResponseBuilder::new()
        .description("401 without a valid token, 403 for too low a role, and otherwise what `error` says")
        .content("application/json", problem)
        .build();
    let paths = routes.get_openapi_mut().paths.paths.values_mut();
    for operation in paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]).flatten() {
        operation.security = Some(vec![SecurityRequirement::new(SCHEME, [role.to_string()])]);
        operation.responses.responses.insert("default".into(), failure.clone().into());
    }
    let check = move |caller: Caller, request: Request, next: Next| async move {
        caller.needs(role)?;
        Ok::<_, Failure>(next.run(request).await)
    };
    routes.route_layer(from_fn_with_state(door.clone(), check))
}
