//! `creel-devices`: the MCP server.

use std::pin::pin;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{MethodRouter, any};
use creel_guard::Trace;
use creel_policy::Call;
use futures_util::future::{Either, select};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use crate::devices::DeviceTool;
use crate::http::{Caller, Failure, Role, header, random_hex};
use crate::mcp::proxy::{self, Errand, MAX_HOLD_WAIT, SESSION_HEADER};
use crate::socket::Door;

pub(crate) const SERVER: &str = "creel-devices";
pub(crate) const PATH: &str = "/mcp/devices";
/// MCP tells of no conversation, so each token is one session.
pub(crate) const SESSION_PREFIX: &str = "creel-devices:";
const ABOUT: &str = "The owner's sensors and actuators. Gates may cut an amount or refuse a call; a refusal says what is \
    missing, and is not to be retried.";

#[derive(Clone)]
struct Handler {
    door: Arc<Door>,
    /// The token's.
    name: String,
    may_act: bool,
    /// Tells its requests from those of other clients, which have the same ids.
    client: String,
}

pub(crate) fn route() -> MethodRouter<Arc<Door>> {
    any(serve)
}

/// Without sessions the SDK drops notifications, so a cancellation is taken up here.
async fn serve(
    State(door): State<Arc<Door>>,
    caller: Caller,
    parts: Parts,
    body: Bytes,
) -> Result<Response, Failure> {
    let client = format!("{SESSION_PREFIX}{}:{}", caller.token, header(&parts.headers, SESSION_HEADER));
    let (_, method, params) = proxy::read(&body).unwrap_or_default();
    if let Some(id) = proxy::cancelled_id(&method, &params) {
        proxy::cancel(&door, &client, Some(id)).await?;
    }
    let handler = Handler { door, name: caller.name.clone(), may_act: caller.role != Role::Viewer, client };
    let mut response = crate::mcp::serve(handler, &caller, Request::from_parts(parts, body.into())).await?;
    if method == "initialize" {
        // Nothing is kept under it, so it outlasts a restart.
        response.headers_mut().insert(SESSION_HEADER, random_hex::<8>()?.parse()?);
    }
    Ok(response)
}

impl Handler {
    fn is_offered(&self, tool: &str) -> bool {
        self.door.guard.reach_of(tool).is_some() && (self.may_act || self.door.only_reads(tool))
    }

    async fn run(&self, call: Call, errand: Arc<Errand>) -> Option<Value> {
        // The stop takes no turn among the calls that wait.
        if let Some(result) = self.door.stop_by_tool(&call) {
            return Some(result);
        }
        let (door, place) = (self.door.clone(), errand.unless_cancelled(proxy::place()).await?.ok()?);
        let work = move || {
            let skipped_wait =
                door.guard.settings(|settings| settings.holds.wait).saturating_sub(MAX_HOLD_WAIT);
            let _place = place;
            door.use_device(
                call,
                Trace { skipped_wait, is_by_token: true, ..Trace::default() },
                &errand.waiter,
            )
        };
        tokio::task::spawn_blocking(work).await.ok()
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER, env!("CARGO_PKG_VERSION")))
            .with_instructions(ABOUT)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = |DeviceTool { name, description, parameters, acts, is_stop }: DeviceTool| {
            let hints = ToolAnnotations::new().read_only(!acts && !is_stop).destructive(acts && !is_stop);
            Tool::new(name, description, parameters.as_object().cloned().unwrap_or_default())
                .with_annotations(hints.open_world(false))
        };
        let tools = self.door.device_tools().into_iter().filter(|tool| self.is_offered(&tool.name));
        Ok(ListToolsResult::with_all_items(tools.map(listed).collect()))
    }

    async fn call_tool(
        &self,
        CallToolRequestParams { name, arguments, .. }: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.is_offered(&name) {
            return Err(ErrorData::invalid_params("there is no such tool; `tools/list` gives them", None));
        }
        let call = Call {
            tool: name.into(),
            params: arguments.unwrap_or_default().into(),
            agent: Some(self.name.clone()),
            session: Some(format!("{SESSION_PREFIX}{}", self.name)),
            workspace: self.door.home.usual_workspace().to_string_lossy().into_owned(),
            ..Call::default()
        };
        let failed = || ErrorData::internal_error("Creel failed on this call, which may have run", None);
        let errand =
            self.door.proxy.errands.begin(&self.client, context.id.into_json_value(), Errand::default());
        let result = match select(pin!(self.run(call, errand.clone())), pin!(context.ct.cancelled())).await {
            Either::Left((result, _)) => result,
            // A held call must not start with nobody there to learn that it has.
            Either::Right(_) => {
                self.door.guard.release(&errand.waiter, false);
                None
            }
        };
        let result = result.ok_or_else(failed)?;
        let is_ok = result["ok"] != false;
        Ok(if is_ok { CallToolResult::structured(result) } else { CallToolResult::structured_error(result) }
            .into())
    }
}
