//! The containers' secrets: their versions, to see a rotation, and their values, to mask a log.

use std::collections::BTreeMap;

use aws_sdk_ecs::config::Region;
use serde_json::Value;
use stackhook_aws::{Fault, Masker, Outside, Sorted};

use super::{Api, unless_refused};
use crate::decide::secrets::{SecretVersions, Source, sources};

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

    /// Masks those of the task's secrets that the role may read.
    pub(crate) async fn masker(&self, task: &Value) -> Result<Masker, Fault> {
        let mut masker = Masker::default();
        for source in sources(task).into_values() {
            let reference = source.reference();
            let found = unless_refused(Outside::look_up(&self.target, &[&reference]).await)?;
            found.iter().filter_map(|it| it.value(&reference)).for_each(|value| masker.add(value));
        }
        Ok(masker)
    }
}
