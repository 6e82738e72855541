//! Requests and answers as they travel, and what can be told from them without a full parse.

use axum::body::Body;
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode, Uri};
use quick_xml::escape::escape;
use serde_json::{Map, Value};

/// A request with its whole body.
#[derive(Clone)]
pub(super) struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// An answer with its whole body.
#[derive(Clone)]
pub(super) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Who signed a request, and for what.
#[derive(Clone, Default)]
pub(super) struct Scope {
    pub access_key: String,
    pub region: String,
    pub service: String,
}

/// How a service words its requests and errors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Query,
    Json,
    Rest,
}

impl Request {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The caller's `AWS_SDK_UA_APP_ID`, which the world sets to each function's name.
    pub(super) fn app_id(&self) -> Option<String> {
        let mut words = self.header("x-amz-user-agent")?.split(' ');
        words.find_map(|word| word.strip_prefix("app/")).map(Into::into)
    }

    /// The credential scope of the signature; `None` for an unsigned request.
    pub(super) fn scope(&self) -> Option<Scope> {
        let credential = match self.header(AUTHORIZATION.as_str()) {
            Some(header) => between(header, "Credential=", ",")?.to_owned(),
            None => form_value(self.uri.query()?.as_bytes(), "X-Amz-Credential")?,
        };
        let mut parts = credential.split('/').map(str::to_owned);
        Some(Scope { access_key: parts.next()?, region: parts.nth(1)?, service: parts.next()? })
    }

    pub(super) fn protocol(&self, service: &str) -> Protocol {
        let content_type = self.header(CONTENT_TYPE.as_str()).unwrap_or_default();
        if self.headers.contains_key("x-amz-target") {
            Protocol::Json
        } else if service != "s3" && content_type.starts_with("application/x-www-form-urlencoded") {
            Protocol::Query
        } else {
            Protocol::Rest
        }
    }

    /// The JSON body, or the form as nested objects of strings.
    pub(super) fn input(&self, service: &str) -> Option<Value> {
        match self.protocol(service) {
            Protocol::Query => Some(unflatten(&self.body)),
            Protocol::Json => serde_json::from_slice(&self.body).ok(),
            Protocol::Rest => None,
        }
    }

    /// The API action, or the HTTP method where only the path would tell.
    pub(super) fn action(&self, service: &str) -> String {
        let named = match self.protocol(service) {
            Protocol::Json => {
                self.header("x-amz-target").and_then(|t| t.rsplit('.').next()).map(str::to_owned)
            }
            Protocol::Query => form_value(&self.body, "Action"),
            Protocol::Rest if service == "s3" => self.s3_action(),
            Protocol::Rest => {
                self.uri.path().ends_with("/invocations").then(|| "Invoke".to_owned())
            }
        };
        named.unwrap_or_else(|| self.method.to_string())
    }

    fn s3_action(&self) -> Option<String> {
        let query = self.uri.query().unwrap_or_default().as_bytes();
        if let Some(action) = form_value(query, "x-id") {
            return Some(action);
        }
        let on_object = self.uri.path().trim_matches('/').contains('/');
        let action = match (self.method.as_str(), on_object) {
            ("GET", true) => "GetObject",
            ("HEAD", true) => "HeadObject",
            ("PUT", true) => "PutObject",
            ("DELETE", true) => "DeleteObject",
            ("HEAD", false) => "HeadBucket",
            ("PUT", false) if query.is_empty() => "CreateBucket",
            ("GET", false) if form_value(query, "list-type").is_some() => "ListObjectsV2",
            ("POST", false) if form_value(query, "delete").is_some() => "DeleteObjects",
            _ => return None,
        };
        Some(action.to_owned())
    }

    /// The table, queue, parameter, secret, role or `bucket/key` that the request names.
    pub(super) fn resource(&self, service: &str) -> Option<String> {
        let member = |name: &str| {
            let body = std::str::from_utf8(&self.body).ok()?;
            let (_, rest) = body.split_once(&format!("\"{name}\":"))?;
            between(rest, "\"", "\"").map(str::to_owned)
        };
        match service {
            "sts" => form_value(&self.body, "RoleArn").map(|arn| last_segment(&arn).to_owned()),
            "dynamodb" => member("TableName"),
            "sqs" => member("QueueUrl")
                .map(|url| last_segment(&url).to_owned())
                .or_else(|| member("QueueName")),
            "ssm" => member("Name").or_else(|| member("Names")),
            "secretsmanager" => member("SecretId").or_else(|| member("Name")),
            _ => {
                let path =
                    percent_encoding::percent_decode_str(self.uri.path().trim_start_matches('/'));
                Some(path.decode_utf8_lossy().into_owned()).filter(|path| !path.is_empty())
            }
        }
    }
}

impl Answer {
    pub(super) fn new(
        status: StatusCode,
        content_type: &'static str,
        body: impl Into<Bytes>,
    ) -> Self {
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        Self { status, headers, body: body.into() }
    }

    /// An error in the form that the service's clients expect.
    pub(super) fn error(
        protocol: Protocol,
        service: &str,
        status: u16,
        code: &str,
        message: &str,
    ) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let detail =
            || format!("<Code>{}</Code><Message>{}</Message>", escape(code), escape(message));
        match protocol {
            Protocol::Query => {
                let side = if status.is_server_error() { "Receiver" } else { "Sender" };
                let body = format!(
                    "<ErrorResponse><Error><Type>{side}</Type>{}</Error></ErrorResponse>",
                    detail()
                );
                Self::new(status, "text/xml", body)
            }
            Protocol::Rest if service == "s3" => {
                Self::new(status, "application/xml", format!("<Error>{}</Error>", detail()))
            }
            Protocol::Json | Protocol::Rest => {
                let body = serde_json::json!({ "__type": code, "message": message });
                Self::new(status, "application/x-amz-json-1.0", body.to_string())
            }
        }
    }

    pub(super) fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap_or_default()
    }

    pub(super) fn into_response(self) -> hyper::Response<Body> {
        let mut response = hyper::Response::new(Body::from(self.body));
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
    }
}

/// Turns `A.member.1.B=x` into nested objects.
fn unflatten(form: &[u8]) -> Value {
    let mut root = Value::Object(Map::new());
    for (name, text) in
        form_urlencoded::parse(form).filter(|(name, _)| name != "Action" && name != "Version")
    {
        let place = name.split('.').fold(&mut root, |place, part| {
            if !place.is_object() {
                *place = Value::Object(Map::new());
            }
            &mut place[part]
        });
        *place = Value::String(text.into_owned());
    }
    root
}

/// The text between the first `start` and the next `end`.
pub(super) fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// One value of a form or query string. Only that value is decoded, since another may be a template.
pub(super) fn form_value(form: &[u8], name: &str) -> Option<String> {
    let form = std::str::from_utf8(form).ok()?;
    let pair = form.split('&').find(|pair| pair.split('=').next() == Some(name))?;
    form_urlencoded::parse(pair.as_bytes()).next().map(|(_, value)| value.into_owned())
}

/// The name in a stack's ARN, or the name itself.
pub(super) fn stack_name(name_or_arn: &str) -> &str {
    between(name_or_arn, ":stack/", "/").unwrap_or(name_or_arn)
}

fn last_segment(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
