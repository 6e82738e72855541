//! The containers' secrets: their versions, to see a rotation, and their values, to mask a log.

use std::collections::BTreeMap;

use aws_sdk_ecs::config::Region;
use serde_json::Value;
use stackhook_aws::{Fault, Outside, Sorted};

use super::{Api, unless_refused};
use crate::decide::secrets::{Censor, SecretVersions, Source, sources};

impl Api {
    /// No secret is decrypted. One that is missing or denied is left out.
    pub(crate) async fn secret_versions(&self, task: &Value) -> Result<SecretVersions, Fault> {
        let (mut asked, mut versions) = (BTreeMap::new(), BTreeMap::new());
        for (name, mut source) in sources(task) {
            if let Source::Secret { field, .. } = &mut source {
                *field = None;
            }
            if !asked.contains_key(&source) {
                let version = unless_refused(self.version(&source).await)?.flatten();
                asked.insert(source.clone(), version);
            }
            versions.extend(asked.get(&source).cloned().flatten().map(|version| (name, version)));
        }
        Ok(SecretVersions(versions))
    }

    async fn version(&self, source: &Source) -> Result<Option<String>, Fault> {
        let mut config = self.target.config().to_builder();
        if let Some(region) = source.region() {
            config = config.region(Region::new(region.to_owned()));
        }
        let config = config.build();
        match source {
            Source::Secret { is_pinned: true, .. } => Ok(Some("pinned".to_owned())),
            Source::Secret { arn, stage, .. } => {
                let request = aws_sdk_secretsmanager::Client::new(&config).describe_secret();
                let secret = request.secret_id(arn).send().await.sorted("DescribeSecret")?;
                let mut versions = secret.version_ids_to_stages.into_iter().flatten();
                Ok(versions.find(|(_, stages)| stages.contains(stage)).map(|(id, _)| id))
            }
            Source::Parameter(name) => {
                let request = aws_sdk_ssm::Client::new(&config).get_parameter();
                let answer = request.name(name).send().await.sorted("GetParameter")?;
                // The number alone starts at 1 again when a parameter is deleted and made anew.
                Ok(answer.parameter.map(|parameter| {
                    let written = parameter.last_modified_date.map_or(0, |date| date.secs());
                    format!("{}@{written}", parameter.version)
                }))
            }
        }
    }

    /// Reads the task's secrets, as far as the role may.
    pub(crate) async fn censor(&self, task: &Value) -> Result<Censor, Fault> {
        let mut censor = Censor::default();
        for (name, source) in sources(task) {
            let Some(reference) = source.reference() else {
                censor.lack(name);
                continue;
            };
            let target = self.target.in_region(source.region().unwrap_or(self.target.region()));
            match unless_refused(Outside::look_up(&target, &[&reference]).await)? {
                // No task starts with a secret that does not exist.
                Some(found) => found.value(&reference).into_iter().for_each(|it| censor.add(it)),
                None => censor.lack(name),
            }
        }
        Ok(censor)
    }
}
