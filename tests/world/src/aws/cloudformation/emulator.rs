//! Calls to the emulator, in the caller's name or in the administrator's.

use bytes::Bytes;
use hyper::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::form::Form;
use super::xml::Xml;
use crate::aws::signing::{Keys, Unsigned};
use crate::aws::upstream::Upstream;
use crate::aws::wire::Answer;

const ENCODED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) type Outcome<T = Xml> = Result<T, Refusal>;

/// An error of the CloudFormation API.
#[derive(Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub(super) struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl Refusal {
    pub(super) fn new(code: &str, message: impl Into<String>) -> Self {
        Self { status: 400, code: code.to_owned(), message: message.into() }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new("ValidationError", message)
    }

    pub(super) fn no_stack(name: &str) -> Self {
        Self::invalid(format!("Stack [{name}] does not exist"))
    }

    pub(super) fn no_change_set(name: &str) -> Self {
        Self {
            status: 404,
            ..Self::new("ChangeSetNotFound", format!("ChangeSet [{name}] does not exist"))
        }
    }

    pub(super) fn is_absence(&self) -> bool {
        self.code == "ValidationError" && self.message.ends_with("does not exist")
    }

    pub(super) fn is_denial(&self) -> bool {
        self.status == 403
            || self.code.starts_with("AccessDenied")
            || self.code.starts_with("ExpiredToken")
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self { status: 500, ..Self::new("InternalFailure", format!("{error:#}")) }
    }
}

/// The emulator gives a stack in review a new id with each change set; AWS keeps the first.
/// These are the unique ends of the two ids.
#[derive(Clone)]
pub(super) struct Alias {
    pub shown: String,
    pub emulated: String,
}

/// Whose rights a call is made with.
#[derive(Clone, Copy)]
pub(super) enum As {
    Caller,
    Administrator,
}

/// One account and region of the emulator.
pub(super) struct Emulator<'a> {
    pub upstream: &'a Upstream,
    pub caller: Keys,
    pub region: String,
    pub alias: Option<Alias>,
}

impl Emulator<'_> {
    async fn send(&self, who: As, call: Unsigned) -> Outcome<Answer> {
        let keys = match who {
            As::Caller => self.caller.clone(),
            As::Administrator => Keys::administrator(&self.caller.account),
        };
        let request = call.sign(&keys, &self.region, self.upstream.address().to_string())?;
        Ok(self.upstream.send(request).await?)
    }

    /// Makes a CloudFormation call, and returns its result element.
    pub(super) async fn call(&self, who: As, form: &Form) -> Outcome {
        let body = match &self.alias {
            Some(alias) => form.encode().replace(&alias.shown, &alias.emulated),
            None => form.encode(),
        };
        let headers = vec![("content-type", "application/x-www-form-urlencoded".to_owned())];
        let call = Unsigned {
            service: "cloudformation",
            method: Method::POST,
            path: "/".into(),
            headers,
            body: body.into(),
        };
        let answer = self.send(who, call).await?;
        let root = match &self.alias {
            Some(alias) => Xml::parse(&answer.text().replace(&alias.emulated, &alias.shown))?,
            None => Xml::parse(answer.text())?,
        };
        if !answer.status.is_success() {
            let error = root.child("Error").unwrap_or(&root);
            return Err(Refusal {
                status: answer.status.as_u16(),
                ..Refusal::new(error.get("Code"), error.get("Message"))
            });
        }
        Ok(root
            .children
            .into_iter()
            .find(|child| child.name.ends_with("Result"))
            .unwrap_or_default())
    }

    /// A call of the stand-in's own.
    pub(super) async fn ask<const N: usize>(
        &self,
        action: &str,
        fields: [(&str, &str); N],
    ) -> Outcome {
        self.call(As::Administrator, &Form::new(action, fields)).await
    }

    /// The members of `list` on all of the emulator's pages.
    pub(super) async fn list(&self, who: As, mut form: Form, list: &str) -> Outcome<Vec<Xml>> {
        form.remove("NextToken");
        let mut members = Vec::new();
        loop {
            let mut page = self.call(who, &form).await?;
            members.extend(page.take(list));
            match page.get("NextToken") {
                "" => return Ok(members),
                token => form.set("NextToken", token),
            }
        }
    }

    /// A stack as the emulator describes it.
    pub(super) async fn stack(&self, name: &str) -> Outcome<Option<Xml>> {
        match self.ask("DescribeStacks", [("StackName", name)]).await {
            Ok(mut result) => Ok(result.take("Stacks").pop()),
            Err(refusal) if refusal.is_absence() => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }

    /// A call on `bucket` or `bucket/key`.
    pub(super) async fn s3(
        &self,
        who: As,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Outcome<Answer> {
        let path = format!("/{}", utf8_percent_encode(path, ENCODED_IN_PATHS));
        self.send(who, Unsigned { service: "s3", method, path, headers: Vec::new(), body }).await
    }

    /// Whether a call to a JSON service succeeds.
    pub(super) async fn succeeds(
        &self,
        service: &'static str,
        target: &str,
        input: Value,
    ) -> Outcome<bool> {
        let headers = vec![
            ("content-type", "application/x-amz-json-1.0".to_owned()),
            ("x-amz-target", target.to_owned()),
        ];
        let call = Unsigned {
            service,
            method: Method::POST,
            path: "/".into(),
            headers,
            body: input.to_string().into(),
        };
        Ok(self.send(As::Administrator, call).await?.status.is_success())
    }
}
