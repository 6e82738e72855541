//! What every answer passes: the headers that confine a page, and Lambda's limit on its size.

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::CACHE_CONTROL;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::failure::Failure;

/// Lambda takes an answer of 6 MB, as JSON. Pages are cut to stay well below it.
const LARGEST: usize = 5_500_000;

const HEADERS: [(&str, &str); 8] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("x-robots-tag", "noindex"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("strict-transport-security", "max-age=31536000"),
];

pub(crate) async fn protect(request: Request, next: Next) -> Response {
    let (head, body) = next.run(request).await.into_parts();
    let mut response = match to_bytes(body, LARGEST).await {
        Ok(body) if size_as_json(&body) <= LARGEST => Response::from_parts(head, Body::from(body)),
        _ => Failure::TooLarge.into_response(),
    };
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

fn size_as_json(text: &[u8]) -> usize {
    let size = |byte: &u8| match byte {
        b'"' | b'\\' | b'\n' => 2,
        ..b' ' => 6,
        _ => 1,
    };
    text.iter().map(size).sum()
}
