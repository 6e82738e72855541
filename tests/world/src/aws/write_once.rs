//! Enforces the roles' denial of puts without `If-None-Match`, a key that the emulator lacks.

use std::fs;

use anyhow::{Result, anyhow};
use stackhook_domain::yaml::{self, Node};

use super::calls::Call;
use super::wire::{Answer, Protocol, Request};
use crate::tools::checkout;

const ROLES: &str = "infra/function-roles.yaml";

/// The prefixes in the bucket under which no function may replace an object.
pub(super) struct WriteOnce(Vec<String>);

impl WriteOnce {
    pub(super) fn of_the_template() -> Result<Self> {
        let roles = yaml::parse(ROLES, &fs::read(checkout().join(ROLES))?);
        let roles = roles.map_err(|problem| anyhow!("{problem:?}"))?;
        let path = ["Resources", "RunPolicy", "Properties", "PolicyDocument", "Statement"];
        let statements = path.into_iter().try_fold(&roles, |node, key| node.get(key));
        let prefix = |statement: &Node| {
            let absent = statement.get("Condition")?.get("Null")?.get("s3:if-none-match")?;
            let denies = statement.get("Effect")?.as_str()? == "Deny" && absent.as_str()? == "true";
            let prefix = statement.get("Resource")?.as_str()?.strip_prefix("${BucketArn}/")?;
            prefix.strip_suffix('*').filter(|_| denies).map(str::to_owned)
        };
        let statements = statements.and_then(Node::as_list).into_iter().flatten();
        Ok(Self(statements.filter_map(prefix).collect()))
    }

    pub(super) fn refusal(&self, call: &Call, request: &Request) -> Option<Answer> {
        let function = call.function.as_ref().filter(|_| call.action == "PutObject")?;
        let (_, key) = call.resource.as_ref()?.split_once('/')?;
        let guarded = self.0.iter().any(|prefix| key.starts_with(prefix));
        (guarded && request.header("if-none-match").is_none()).then(|| {
            let why = format!("{ROLES} does not let {function} replace {key}");
            Answer::error(Protocol::Rest, "s3", 403, "AccessDenied", &why)
        })
    }
}
