//! One call to a [`Service`](super::service::Service), and the emulator behind it.

use anyhow::{Result, ensure};
use bytes::Bytes;
use hyper::{Method, StatusCode};
use quick_xml::escape::escape;
use serde_json::Value;

use super::signing::{Keys, Unsigned};
use super::upstream::Upstream;
use super::wire::{Answer, Protocol, Request, between};

pub(super) type Reply<T = Answer> = Result<T, Rejection>;

/// An error of a service's API.
#[derive(Debug)]
pub(super) struct Rejection {
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl Rejection {
    pub(super) fn new(code: &str, message: impl Into<String>) -> Self {
        Self { status: 400, code: code.to_owned(), message: message.into() }
    }
}

impl From<anyhow::Error> for Rejection {
    fn from(error: anyhow::Error) -> Self {
        Self { status: 500, ..Self::new("InternalFailure", format!("{error:#}")) }
    }
}

pub(super) struct Exchange {
    pub service: &'static str,
    pub action: String,
    /// See [`Request::input`].
    pub input: Value,
    pub request: Request,
    pub caller: Caller,
    /// The caller's account and region.
    pub cloud: Cloud,
}

pub(super) enum Caller {
    Administrator,
    /// A role, by name, that was assumed through the proxy.
    Role(String),
    /// Keys that only the emulator knows, such as a function's own.
    Other,
}

impl Exchange {
    /// Lets the emulator's IAM judge this action on `arn`, without condition keys.
    pub(super) async fn authorize(&self, arn: &str) -> Reply<()> {
        let action = format!("{}:{}", self.service, self.action);
        let allowed = match &self.caller {
            Caller::Administrator => true,
            Caller::Role(role) => self.cloud.allows(role, &action, arn).await?,
            // The emulator judges a call before it looks for what the call names.
            Caller::Other => !self.forward().await?.text().contains("AccessDenied"),
        };
        let why = format!("The caller is not authorized to perform: {action} on resource: {arn}");
        if allowed { Ok(()) } else { Err(Rejection::new("AccessDeniedException", why)) }
    }

    /// The emulator's own answer to the call.
    pub(super) async fn forward(&self) -> Reply {
        Ok(self.cloud.upstream.send(self.request.clone()).await?)
    }

    /// A success in the call's protocol. In XML a list becomes `member`s, and `null` nothing.
    pub(super) fn reply(&self, output: &Value) -> Answer {
        if self.request.protocol(self.service) == Protocol::Query {
            let result = xml(&format!("{}Result", self.action), output);
            let body = format!("<{0}Response>{result}</{0}Response>", self.action);
            return Answer::new(StatusCode::OK, "text/xml", body);
        }
        Answer::new(StatusCode::OK, "application/x-amz-json-1.1", output.to_string())
    }
}

fn xml(name: &str, value: &Value) -> String {
    let content: String = match value {
        Value::Null => return String::new(),
        Value::Object(members) => members.iter().map(|(name, value)| xml(name, value)).collect(),
        Value::Array(items) => items.iter().map(|item| xml("member", item)).collect(),
        Value::String(text) => escape(text.as_str()).into_owned(),
        other => other.to_string(),
    };
    format!("<{name}>{content}</{name}>")
}

/// One account and region of the emulator, as its administrator. It may outlive a call.
#[derive(Clone)]
pub(super) struct Cloud {
    pub upstream: Upstream,
    pub account: String,
    pub region: String,
}

impl Cloud {
    /// Any call.
    pub(super) async fn send(&self, call: Unsigned) -> Result<Answer> {
        let (keys, host) = (Keys::administrator(&self.account), self.upstream.address());
        self.upstream.send(call.sign(&keys, &self.region, host.to_string())?).await
    }

    /// A JSON call that must succeed. `target` is like `Logs_20140328.PutLogEvents`.
    pub(super) async fn json(
        &self,
        service: &'static str,
        target: &str,
        input: &Value,
    ) -> Result<Value> {
        let headers = vec![
            ("content-type", "application/x-amz-json-1.1".to_owned()),
            ("x-amz-target", target.to_owned()),
        ];
        let answer = self.post(service, headers, input.to_string().into()).await?;
        Ok(serde_json::from_slice(&answer.body).unwrap_or_default())
    }

    /// A call by form that must succeed. `fields` include `Action` and `Version`.
    pub(super) async fn query(
        &self,
        service: &'static str,
        fields: &[(&str, &str)],
    ) -> Result<Answer> {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let headers = vec![("content-type", "application/x-www-form-urlencoded".to_owned())];
        self.post(service, headers, form.into()).await
    }

    async fn post(
        &self,
        service: &'static str,
        headers: Vec<(&'static str, String)>,
        body: Bytes,
    ) -> Result<Answer> {
        let call = Unsigned { service, method: Method::POST, path: "/".into(), headers, body };
        let answer = self.send(call).await?;
        ensure!(answer.status.is_success(), "the emulator's {service} refused: {}", answer.text());
        Ok(answer)
    }

    /// Whether the policies of the role with this name allow `action` on `arn`.
    pub(super) async fn allows(&self, role: &str, action: &str, arn: &str) -> Result<bool> {
        let role = format!("arn:aws:iam::{}:role/{role}", self.account);
        let fields = [
            ("Action", "SimulatePrincipalPolicy"),
            ("Version", "2010-05-08"),
            ("PolicySourceArn", &role),
            ("ActionNames.member.1", action),
            ("ResourceArns.member.1", arn),
        ];
        let answer = self.query("iam", &fields).await?;
        Ok(between(answer.text(), "<EvalDecision>", "<") == Some("allowed"))
    }
}
