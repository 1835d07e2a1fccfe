//! Serves a table of tools. It keeps no MCP sessions, so a client need not notice a restart.

use std::sync::Arc;

use anyhow::Result;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{MethodRouter, any};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use super::Viewer;
use super::tool::{Server, Tool};
use crate::http::{Caller, Failure, Role, blocking};
use crate::socket::Door;

#[derive(Clone)]
struct Handler {
    door: Arc<Door>,
    server: &'static Server,
    role: Role,
}

pub(super) fn route(server: &'static Server) -> MethodRouter<Arc<Door>> {
    any(move |State(door), caller: Caller, request| async move {
        serve(Handler { door, server, role: caller.role }, &caller, request).await
    })
}

pub(crate) async fn serve(
    handler: impl ServerHandler + Clone,
    caller: &Caller,
    request: Request,
) -> Result<Response, Failure> {
    if caller.login.is_some() {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "send `Authorization: Bearer TOKEN`"));
    }
    // The daemon's screen has checked Host and Origin, and knows of `public-url`.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .disable_allowed_origins()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
    Ok(service.handle(request).await.map(Body::new))
}

impl Handler {
    fn run(&self, tool: &Tool, mut arguments: Value) -> Result<Value> {
        let vouched =
            self.door.vouchers.take(&format!("{}__{}", self.server.name, tool.name), &mut arguments)?;
        (tool.run)(&Viewer::new(&self.door, vouched.as_ref(), self.role)?, &tool.checked(&arguments)?)
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(self.server.name, env!("CARGO_PKG_VERSION")))
            .with_instructions(self.server.about)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = |tool: &Tool| {
            let hints =
                ToolAnnotations::new().read_only(true).destructive(false).idempotent(true).open_world(false);
            rmcp::model::Tool::new(tool.name, tool.about, tool.schema())
                .with_title(tool.title)
                .with_annotations(hints)
        };
        Ok(ListToolsResult::with_all_items(self.server.tools.iter().map(listed).collect()))
    }

    async fn call_tool(
        &self,
        CallToolRequestParams { name, arguments, .. }: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params("there is no such tool; `tools/list` gives them", None);
        let (tool, this) =
            (self.server.tools.iter().find(|tool| tool.name == name).ok_or_else(unknown)?, self.clone());
        Ok(match blocking(move || Ok(this.run(tool, arguments.unwrap_or_default().into())?)).await {
            Ok(result) => CallToolResult::structured(result),
            Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure.message)]),
        }
        .into())
    }
}
