//! The files that pages load, which are part of the binary.

use axum::Router;
use axum::http::HeaderMap;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use sha2::{Digest, Sha256};

macro_rules! assets {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = assets!["base.css" "frame.css" "parts.css" "pages.css" "behaviour.css" "devices.css" "icon.svg" "icons.svg" "console.js" "live.js" "queue.js" "playback.js"];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.iter().fold(Router::new(), |routes, (name, text)| {
        routes.route(&format!("/assets/{name}"), get(async |headers| serve(name, text, &headers)))
    })
}

fn serve(name: &str, text: &'static str, asked: &HeaderMap) -> Response {
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    let tag = format!("\"{}\"", hex::encode(&Sha256::digest(text)[..8]));
    let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-cache"), (ETAG, &tag)];
    match asked.get(IF_NONE_MATCH) {
        Some(known) if *known == tag => (StatusCode::NOT_MODIFIED, headers).into_response(),
        _ => (headers, text).into_response(),
    }
}
