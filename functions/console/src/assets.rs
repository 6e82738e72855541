//! The style sheet, the script and the icon, which are in the binary.

use std::sync::LazyLock;

use axum::extract::{Path, RawQuery};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use stackhook_domain::digest::Hasher;

use crate::failure::Failure;

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// Pages name the assets with this as their query, so a browser can keep them for good.
pub(crate) static VERSION: LazyLock<String> = LazyLock::new(|| {
    let contents = ASSETS.iter().map(|(.., content)| content);
    contents.fold(Hasher::new("assets"), Hasher::field).finish().to_string()
});

pub(crate) async fn serve(
    Path(wanted): Path<String>,
    RawQuery(query): RawQuery,
) -> Result<Response, Failure> {
    let (_, kind, content) =
        ASSETS.into_iter().find(|(name, ..)| *name == wanted).ok_or(Failure::NotFound)?;
    let is_current = query.is_some_and(|query| query.ends_with(VERSION.as_str()));
    let kept = if is_current { "public, max-age=31536000, immutable" } else { "no-cache" };
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, kept)], content).into_response())
}
