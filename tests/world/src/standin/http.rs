//! A request and its answer as plain values, so that handlers need no async.

use axum::http::{HeaderMap, request::Parts};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

/// A handler's result. A refusal is a reply too, so `?` sends it.
pub(super) type Outcome<T = Reply> = Result<T, Reply>;

pub(super) struct Call {
    pub method: String,
    /// The web root as the client reached it, which may be through a proxy.
    pub web: String,
    /// Below the web root, still encoded.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body's JSON or form; null if it is neither.
    pub json: Value,
    /// How many calls the server holds, this one included.
    pub concurrent: usize,
}

impl Call {
    pub(super) fn new(parts: &Parts, web: String, path: &str, body: Bytes) -> Self {
        let pairs = |bytes| form_urlencoded::parse(bytes).into_owned();
        let is_form = parts
            .headers
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-www-form-urlencoded"));
        let json = match serde_json::from_slice(&body) {
            Ok(json) => json,
            Err(_) if is_form => pairs(&body).collect(),
            Err(_) => Value::Null,
        };
        Self {
            // The server leaves the body out of the answer to a `HEAD`.
            method: if parts.method == "HEAD" { "GET" } else { parts.method.as_str() }.into(),
            web,
            path: path.into(),
            query: pairs(parts.uri.query().unwrap_or_default().as_bytes()).collect(),
            headers: parts.headers.clone(),
            body: body.clone(),
            json,
            concurrent: 1,
        }
    }

    /// The decoded segments after `/api/vN`.
    pub(super) fn segments(&self) -> Vec<String> {
        let segments = self.path.trim_end_matches('/').split('/').skip(3);
        segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into()).collect()
    }

    pub(super) fn is_write(&self) -> bool {
        self.method != "GET"
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The credential in `Authorization`, under any scheme that a forge takes.
    pub(super) fn credential(&self) -> Option<String> {
        let (scheme, value) = self.header("authorization")?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return Some(value.trim().into());
        }
        let pair = String::from_utf8(STANDARD.decode(value).ok()?).ok()?;
        let (user, password) = pair.split_once(':')?;
        Some(if matches!(password, "" | "x-oauth-basic") { user } else { password }.into())
    }

    /// A parameter from the body, or else from the query.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.json[name].as_str().or_else(|| self.list(name).pop())
    }

    /// Every value of a repeated query parameter.
    pub(super) fn list(&self, name: &str) -> Vec<&str> {
        self.query.iter().filter(|(key, _)| key == name).map(|(_, value)| &**value).collect()
    }

    pub(super) fn number(&self, name: &str) -> Option<u64> {
        self.json[name].as_u64().or_else(|| self.text(name)?.parse().ok())
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        let spelt = |text: &str| text == "1" || text.eq_ignore_ascii_case("true");
        self.json[name].as_bool().or_else(|| self.text(name).map(spelt))
    }

    /// A list of strings in the body, or one string with commas.
    pub(super) fn names(&self, name: &str) -> Option<Vec<String>> {
        let split =
            |text: &str| text.split_terminator(',').map(|name| name.trim().into()).collect();
        strings(&self.json[name]).or_else(|| self.text(name).map(split))
    }

    /// A time or a date. `refusal` is the answer if it is neither.
    pub(super) fn time(&self, name: &str, refusal: Reply) -> Outcome<Option<Timestamp>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let mut parsed = ["", "Z", "T00:00:00Z"].iter().map(|end| format!("{text}{end}").parse());
        parsed.find_map(Result::ok).map(Some).ok_or(refusal)
    }

    /// Whether a filter is absent, or has this value.
    pub(super) fn allows(&self, filter: &str, value: &str) -> bool {
        self.text(filter).is_none_or(|wanted| wanted == value)
    }

    /// This call's address with one query parameter replaced.
    pub(super) fn url_with(&self, name: &str, value: &str) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.query.iter().filter(|(key, _)| key != name));
        format!("{}{}?{}", self.web, self.path, query.append_pair(name, value).finish())
    }
}

/// One page of a list.
pub(super) struct Page {
    pub number: usize,
    pub size: usize,
    pub total: usize,
}

impl Page {
    pub(super) fn of(call: &Call, total: usize, default: usize, cap: Option<usize>) -> Self {
        let asked = |name| call.number(name).filter(|&n| n > 0).map(|n| n as usize);
        let size = asked("per_page").unwrap_or(default).min(cap.unwrap_or(100)).max(1);
        Self { number: asked("page").unwrap_or(1), size, total }
    }

    pub(super) fn last(&self) -> usize {
        self.total.div_ceil(self.size).max(1)
    }

    pub(super) fn previous(&self) -> Option<usize> {
        (self.number > 1).then(|| self.number - 1)
    }

    pub(super) fn next(&self) -> Option<usize> {
        (self.number < self.last()).then(|| self.number + 1)
    }

    pub(super) fn cut<'a, T>(&self, items: &'a [T]) -> &'a [T] {
        items.chunks(self.size).nth(self.number - 1).unwrap_or_default()
    }
}

/// A `Link` header for those relations that have a page.
pub(super) fn links(call: &Call, relations: &[(&str, Option<usize>)]) -> String {
    let link = |&(relation, page): &(&str, Option<usize>)| {
        Some(format!("<{}>; rel=\"{relation}\"", call.url_with("page", &page?.to_string())))
    };
    relations.iter().filter_map(link).collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Debug)]
pub(super) struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub(super) fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub(super) fn bytes(status: u16, kind: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::empty(status) }.with("content-type", kind)
    }

    pub(super) fn json(status: u16, value: Value) -> Self {
        Self::bytes(status, "application/json", value.to_string())
    }

    pub(super) fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| *key == name).map(|(_, value)| &**value)
    }
}

impl From<anyhow::Error> for Reply {
    fn from(error: anyhow::Error) -> Self {
        Self::bytes(500, "text/plain", format!("the stand-in failed: {error:#}"))
    }
}

pub(super) fn ok(value: Value) -> Outcome {
    Ok(Reply::json(200, value))
}

pub(super) fn created(value: Value) -> Outcome {
    Ok(Reply::json(201, value))
}

pub(super) fn no_content() -> Outcome {
    Ok(Reply::empty(204))
}

/// The fields of both objects.
pub(super) fn extend(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

pub(super) fn strings(list: &Value) -> Option<Vec<String>> {
    Some(list.as_array()?.iter().filter_map(|item| Some(item.as_str()?.to_owned())).collect())
}

/// Encodes a name or a path for a URL, keeping its slashes.
pub(super) fn encode(path: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    utf8_percent_encode(path, RESERVED).to_string()
}

/// Decodes Base64 that may be broken into lines.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text.split_whitespace().collect::<String>()).ok()
}
