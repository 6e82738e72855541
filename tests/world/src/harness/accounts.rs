//! Other accounts and regions, set up as their operator would.

use std::fs;

use anyhow::{Context, Result, bail};
use aws_config::Region;
use aws_sdk_cloudformation::types::{Capability, Parameter};
use aws_sdk_s3::config::Credentials;

use super::World;
use crate::ministack::{ACCOUNT, KEY, sdk_config_as};
use crate::tools::checkout;

/// The stack that `infra/target.yaml` is deployed as.
const STACK: &str = "stackhook-target";

impl World {
    /// The same world, with its AWS clients and helpers in another account and region.
    ///
    /// Any 12 digits are an account. Ask the original handle about the installation.
    pub fn at(&self, account: &str, region: &str) -> Self {
        let keys = Credentials::new(account, KEY, None, None, "world");
        let config = sdk_config_as(&self.description.aws_endpoint, keys).into_builder();
        let mut elsewhere = self.clone();
        elsewhere.aws = config.region(Region::new(region.to_owned())).build();
        elsewhere
    }

    /// The number of an empty account that no other test uses.
    pub fn unused_account() -> String {
        fastrand::u64(100_000_000_000..1_000_000_000_000).to_string()
    }

    /// A new account that stackhook can deploy to in `regions`. Only repositories whose purpose
    /// starts with `fleet` may reach it.
    pub async fn new_account(&self, regions: &[&str]) -> Result<String> {
        let account = Self::unused_account();
        self.prepare_account(&account, regions, &[]).await?;
        Ok(account)
    }

    /// Deploys `infra/target.yaml` to each of `regions` with the same parameters, as a StackSet
    /// does. `more` adds to them.
    pub async fn prepare_account(
        &self,
        account: &str,
        regions: &[&str],
        more: &[(&str, &str)],
    ) -> Result<()> {
        let template = fs::read_to_string(checkout().join("infra/target.yaml"))?;
        let planner = self.installed("PlannerRoleArn").await?;
        let applier = self.installed("ApplierRoleArn").await?;
        let parameters = [
            ("InstallationAccount", ACCOUNT),
            ("PlannerRoleArn", &planner),
            ("ApplierRoleArn", &applier),
            ("RolesRegion", regions.first().copied().unwrap_or_default()),
            ("ApplyPolicyArns", "arn:aws:iam::aws:policy/AdministratorAccess"),
        ];
        let parameters = parameters.iter().chain(more).map(|&(key, value)| {
            Parameter::builder().parameter_key(key).parameter_value(value).build()
        });
        for region in regions {
            let there = self.at(account, region);
            let template = with_known_place(&template, account, region)?;
            (there.cloudformation().create_stack().stack_name(STACK).template_body(template))
                .set_parameters(Some(parameters.clone().collect()))
                .capabilities(Capability::CapabilityNamedIam)
                .send()
                .await?;
            let created = || async {
                match there.stack_status(STACK).await?.as_str() {
                    "CREATE_IN_PROGRESS" => Ok(None),
                    "CREATE_COMPLETE" => Ok(Some(())),
                    status => bail!("infra/target.yaml is {status} in {account}, {region}"),
                }
            };
            self.wait_for("infra/target.yaml", created).await?;
        }
        Ok(())
    }
}

/// The emulator does not resolve pseudo parameters in conditions, so they are written out there.
fn with_known_place(template: &str, account: &str, region: &str) -> Result<String> {
    let (head, resources) = template.split_once("\nResources:").context("no resources")?;
    let (head, conditions) = head.split_once("\nConditions:").context("no conditions")?;
    let conditions = conditions
        .replace("!Ref AWS::AccountId", &format!("'{account}'"))
        .replace("!Ref AWS::Region", region);
    Ok(format!("{head}\nConditions:{conditions}\nResources:{resources}"))
}
