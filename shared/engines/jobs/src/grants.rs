//! The sessions that a job gets, and the policies that narrow them to its one operation.

use std::time::SystemTime;

use serde_json::{Value, json};
use stackhook_aws::{Fault, Sorted};
use stackhook_domain::time::Timestamp;
use stackhook_order::layout::{self, Mailbox};
use stackhook_order::{Grant, Keys, Places};

use crate::steps::Operation;

/// The most that AWS grants to a role assumed by another role.
const SESSION_SECONDS: i32 = 3600;

impl Operation<'_> {
    pub(crate) fn places(&self) -> Places {
        Places {
            bucket: self.jobs.bucket.name().to_owned(),
            region: self.jobs.access.home_region().to_owned(),
            state: layout::state(self.job.repo, self.job.identity),
            cache: layout::cache(self.job.repo, self.job.identity),
            log: self.job.log.to_owned(),
        }
    }

    /// New sessions, which last an hour. A job on a user's machine needs none.
    pub(crate) async fn grant(&self) -> Result<Option<Grant>, Fault> {
        if self.jobs.bucket.is_local() {
            return Ok(None);
        }
        let (target, store) = futures::try_join!(self.target_keys(), self.store_keys())?;
        Ok(Some(Grant { target, store }))
    }

    fn bucket_arn(&self) -> String {
        let partition = self.jobs.settings.store_role.split(':').nth(1).unwrap_or("aws");
        format!("arn:{partition}:s3:::{}", self.jobs.bucket.name())
    }

    async fn target_keys(&self) -> Result<Option<Keys>, Fault> {
        if self.is_build() {
            return Ok(None);
        }
        let policy =
            (!self.purpose.writes()).then(|| reader_policy(&self.bucket_arn()).to_string());
        let session = self.jobs.access.narrowed_credentials(self.job, policy).await?;
        Ok(Some(Keys {
            id: session.access_key_id().to_owned(),
            secret: session.secret_access_key().to_owned(),
            token: session.session_token().unwrap_or_default().to_owned(),
            expires: timestamp(session.expiry()),
        }))
    }

    async fn store_keys(&self) -> Result<Keys, Fault> {
        let role = &self.jobs.settings.store_role;
        let policy =
            store_policy(&self.bucket_arn(), &self.mailbox, &self.places(), self.purpose.writes());
        let request = (aws_sdk_sts::Client::new(self.jobs.access.own()).assume_role())
            .role_arn(role)
            .role_session_name(format!("stackhook-{}", self.job.token))
            .policy(policy.to_string())
            .duration_seconds(SESSION_SECONDS);
        let session = request.send().await.sorted(&format!("AssumeRole on {role}"))?.credentials;
        let session = session.ok_or_else(|| Fault::Passing("AssumeRole gave no keys.".into()))?;
        Ok(Keys {
            expires: timestamp(session.expiration.try_into().ok()),
            id: session.access_key_id,
            secret: session.secret_access_key,
            token: session.session_token,
        })
    }
}

fn timestamp(time: Option<SystemTime>) -> Timestamp {
    let since_epoch = time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Timestamp(0) + since_epoch.unwrap_or_default()
}

fn store_policy(bucket: &str, mailbox: &Mailbox, places: &Places, writes: bool) -> Value {
    let object = |key: &str| format!("{bucket}/{key}");
    let below = |prefix: &str| format!("{bucket}/{prefix}*");
    let allow = |actions: &[&str], resources: &[String]| json!({ "Effect": "Allow", "Action": actions, "Resource": resources });
    let kept: &[&str] = if writes {
        &["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
    } else {
        &["s3:GetObject"]
    };
    let results =
        [below(&mailbox.results()), object(&places.log), object(&layout::source(&places.log))];
    json!({
        "Version": "2012-10-17",
        "Statement": [
            // Without this, a missing object reads as 403.
            allow(&["s3:ListBucket"], &[bucket.to_owned()]),
            allow(&["s3:GetObject"], &[below(&mailbox.0)]),
            allow(&["s3:GetObject", "s3:PutObject"], &results),
            allow(kept, &[below(&places.state), below(&places.cache)]),
        ],
    })
}

/// Takes from the plan role what only the planner needs of it: secrets, and its few writes.
fn reader_policy(bucket: &str) -> Value {
    json!({
        "Version": "2012-10-17",
        "Statement": [
            { "Effect": "Allow", "Action": "*", "Resource": "*" },
            {
                "Effect": "Deny",
                "Action": [
                    "cloudformation:Create*",
                    "cloudformation:Delete*",
                    "cloudformation:TagResource",
                    "iam:PassRole",
                    "secretsmanager:BatchGetSecretValue",
                    "secretsmanager:GetSecretValue",
                ],
                "Resource": "*",
            },
            {
                "Effect": "Deny",
                "Action": "kms:Decrypt",
                "Resource": "*",
                "Condition": { "Null": { "kms:EncryptionContext:PARAMETER_ARN": "false" } },
            },
            {
                "Effect": "Deny",
                "Action": ["s3:*", "ssm:*"],
                "Resource": [
                    format!("{bucket}/*"),
                    "arn:*:s3:::stackhook-*/artifacts/*",
                    "arn:*:ssm:*:*:parameter/stackhook/secrets/*",
                ],
            },
        ],
    })
}
