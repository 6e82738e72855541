//! One shared stack whose output feeds many tenants, each a queue and a parameter.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::{MAIN, Repo};
use crate::aws::Call;

/// `$REPO` starts the name of each stack.
pub const CONFIG: &str = r#"version: 1
stacks:
  shared:
    cloudformation: { name: $REPO-shared, template: shared.yaml }
  tenant:
    for_each: tenants/*.yaml
    cloudformation:
      name: $REPO-${{ each.key }}
      template: tenant.yaml
      parameter_files: ["${{ each.path }}"]
      parameters:
        Delay: ${{ stacks.shared.outputs.Delay }}
"#;

pub const SHARED: &str = "\
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties: { Type: String, Value: '1' }
Outputs:
  Delay: { Value: !GetAtt Setting.Value }
";

pub const TENANT: &str = "\
Parameters:
  Delay: { Type: Number }
  Timeout: { Type: Number }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties: { DelaySeconds: !Ref Delay, VisibilityTimeout: !Ref Timeout }
  Address:
    Type: AWS::SSM::Parameter
    Properties: { Type: String, Value: !Ref Queue }
";

/// The name of a tenant, whose `Timeout` is at first its number.
pub fn name(number: usize) -> String {
    format!("t{number:04}")
}

/// A tenant's parameter file: its path and its content.
pub fn file(number: usize, timeout: usize) -> (String, String) {
    (format!("tenants/{}.yaml", name(number)), format!("Timeout: {timeout}\n"))
}

/// Writes the config, the templates and `count` tenants. Their stacks' names start with `prefix`.
pub fn write(folder: &Path, prefix: &str, count: usize) -> Result<()> {
    std::fs::create_dir_all(folder.join("tenants"))?;
    let config = CONFIG.replace("$REPO", prefix);
    for (path, text) in
        [("stackhook.yaml", &*config), ("shared.yaml", SHARED), ("tenant.yaml", TENANT)]
    {
        std::fs::write(folder.join(path), text)?;
    }
    for (path, text) in (0..count).map(|number| file(number, number)) {
        std::fs::write(folder.join(path), text)?;
    }
    Ok(())
}

impl Repo {
    /// Pushes the shared stack and `count` tenants. Returns the commit.
    pub async fn push_tenants(&self, count: usize) -> Result<String> {
        self.edit(MAIN, |folder| write(folder, self.name(), count)).await
    }

    /// Pushes a new `Timeout` for one tenant. Returns the commit.
    pub async fn change_tenant(&self, number: usize, timeout: usize) -> Result<String> {
        let (path, text) = file(number, timeout);
        self.push(MAIN, &[(&path, &text)]).await
    }
}

/// The calls that remain when a read that is repeated after a stack's execution counts once.
pub fn besides_waiting(calls: &[Call]) -> Vec<&Call> {
    let (mut executed, mut read) = (BTreeSet::new(), BTreeSet::new());
    let counts = |call: &&Call| {
        if call.service != "cloudformation" || !executed.contains(&call.resource) {
            executed.extend((call.action == "ExecuteChangeSet").then(|| call.resource.clone()));
            return true;
        }
        read.insert((call.resource.clone(), call.action.clone()))
    };
    calls.iter().filter(|call| !call.throttled).filter(counts).collect()
}
