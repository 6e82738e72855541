//! The names that `infra/target.yaml` gives to an installation's roles and buckets.

use serde_json::json;
use stackhook_domain::ids::Repo;

/// An installation, as the ARN of its plan role or its apply role tells of it.
pub(crate) struct Installation<'a> {
    partition: &'a str,
    account: &'a str,
    name: &'a str,
    /// `plan` or `apply`.
    kind: &'a str,
}

impl<'a> Installation<'a> {
    pub(crate) fn of(role: &'a str) -> Option<Self> {
        match *role.split([':', '/']).collect::<Vec<_>>() {
            ["arn", partition, "iam", "", account, "role", "stackhook", name, kind, _] => {
                Some(Self { partition, account, name, kind })
            }
            _ => None,
        }
    }

    /// The role of the same kind in another account.
    pub(crate) fn role(&self, other: &str) -> String {
        let Self { partition, account, name, kind } = self;
        format!("arn:{partition}:iam::{other}:role/stackhook/{name}/{kind}/{name}-{kind}-{account}")
    }

    pub(crate) fn bucket(&self, account: &str, region: &str) -> String {
        format!("stackhook-{}-{account}-{region}", self.account)
    }

    pub(crate) fn missing_bucket(&self, account: &str, region: &str) -> String {
        format!(
            "Code and packaged templates go to the bucket {}, which account {account} does not \
             have. Deploy stackhook's infra/target.yaml in {region} of that account, with {}.",
            self.bucket(account, region),
            self.parameters()
        )
    }

    /// What to do when the session `caller` is refused the role in `other`.
    pub(crate) fn missing_trust(&self, other: &str, caller: &str, repo: &Repo) -> String {
        let Self { partition, account, name, .. } = self;
        // A session's ARN leaves out its role's path.
        let own = caller.split('/').nth(1).unwrap_or_default();
        let policy = json!({
            "Version": "2012-10-17",
            "Statement": [{
                "Effect": "Allow",
                "Action": "sts:AssumeRole",
                "Principal": {
                    "AWS": format!("arn:{partition}:iam::{account}:role/stackhook/{name}/{own}"),
                },
                "Condition": { "StringLike": { "sts:ExternalId": external_id(repo) } },
            }],
        });
        format!(
            "Account {other} does not let stackhook in. Deploy stackhook's infra/target.yaml there, \
             with {}, and with `Repositories` that include {repo}. The role {} must exist, and \
             needs this trust policy:\n{policy}",
            self.parameters(),
            self.role(other),
        )
    }

    fn parameters(&self) -> String {
        format!("InstallationStack={} InstallationAccount={}", self.name, self.account)
    }
}

/// The repository's path, by which an account can choose whom it lets in. What STS would refuse is
/// escaped, so that no two repositories share one.
pub(crate) fn external_id(repo: &Repo) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'+' | b'.' | b'/' | b'-' => {
            char::from(byte).to_string()
        }
        _ => format!("={byte:02x}"),
    };
    repo.as_str().bytes().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_accounts_are_named_after_the_home_role() {
        let home = Installation::of("arn:aws-cn:iam::1:role/stackhook/ops/apply/Made-X").unwrap();
        assert_eq!(home.role("2"), "arn:aws-cn:iam::2:role/stackhook/ops/apply/ops-apply-1");
        assert_eq!(home.bucket("2", "cn-north-1"), "stackhook-1-2-cn-north-1");
        let caller = "arn:aws-cn:sts::1:assumed-role/Applier-Y/ops-applier";
        let advice = home.missing_trust("2", caller, &Repo::at("acme/infra"));
        assert!(advice.contains(r#""AWS":"arn:aws-cn:iam::1:role/stackhook/ops/Applier-Y""#));
        assert!(advice.contains("with InstallationStack=ops InstallationAccount=1,"));
        assert!(Installation::of("arn:aws:iam::1:role/other").is_none());
    }

    #[test]
    fn an_external_id_has_only_what_sts_takes() {
        assert_eq!(external_id(&Repo::at("Acme/my_app.v2")), "acme/my_app.v2");
        assert_eq!(external_id(&Repo::at("acme/é =")), "acme/=c3=a9=20=3d");
    }
}
