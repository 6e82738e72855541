//! Packages a stack's template, and uploads what it refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use stackhook_aws::{Area, Artifacts, Fault};
use stackhook_domain::digest::Digest;
use stackhook_domain::model::MAX_SOURCE_BYTES;
use stackhook_domain::tree::File;
use stackhook_driver::ports::engine::Purpose;

use super::{Work, remote};
use crate::model::{self, Artifact, Content, Destination, Package, TemplateSource};

/// How many objects are asked for at once.
const AT_ONCE: usize = 16;

pub(super) struct Packaged {
    pub(super) package: Package,
    /// Changes when the template does, but not with what is uploaded already.
    pub(super) recipe: Digest,
    /// Where its artifacts go.
    store: Artifacts,
}

enum Text {
    Files(BTreeMap<String, Arc<[u8]>>),
    Fetched(Vec<u8>),
}

impl Work<'_> {
    /// The template as it is sent. Nothing is uploaded yet.
    pub(super) async fn package(&self) -> Result<Packaged, Fault> {
        let access = &self.engine.access;
        let text = match &self.spec.template {
            TemplateSource::Remote { url, .. } => {
                let allowed = &access.settings().template_hosts;
                Text::Fetched(remote::fetch(&self.api.0, allowed, url).await?)
            }
            TemplateSource::File { .. } => Text::Files(self.documents().await?),
        };
        let mut store = access.documents(self.job).await?;
        let mut package = self.package_into(&store, Area::Apply, &text, &BTreeSet::new())?;
        if package.has_code && store.region() != self.job.identity.region() {
            store = access.artifacts(self.job).await?;
            package = self.package_into(&store, Area::Apply, &text, &BTreeSet::new())?;
        }
        let recipe = Digest::of(&package.body);
        if self.job.purpose == Purpose::Plan && !package.artifacts.is_empty() {
            // What an apply has uploaded keeps its address, or it would show as a change.
            let applied = uploaded(&store, &package.artifacts).await?;
            package = self.package_into(&store, Area::Plan, &text, &applied)?;
        }
        Ok(Packaged { package, recipe, store })
    }

    fn package_into(
        &self,
        store: &Artifacts,
        area: Area,
        text: &Text,
        reuse: &BTreeSet<String>,
    ) -> Result<Package, Fault> {
        let (bucket, region) = (store.bucket(), store.region());
        let to = Destination { bucket, prefix: area.prefix(), region, reuse };
        let package = match text {
            Text::Files(documents) => {
                model::package(&self.spec, &self.job.desired.files, documents, &to)
            }
            Text::Fetched(fetched) => model::package_remote(&self.spec, fetched, &to),
        };
        package.map_err(Fault::permanent)
    }

    async fn documents(&self) -> Result<BTreeMap<String, Arc<[u8]>>, Fault> {
        let kept = |path: &String| Some((path.clone(), self.job.desired.files.get(path)?.clone()));
        let files: Vec<_> = self.spec.documents.iter().filter_map(kept).collect();
        let contents = self.read(&files).await?;
        Ok(files.into_iter().map(|(path, _)| path).zip(contents).collect())
    }

    /// Uploads the artifacts that are not there yet.
    pub(super) async fn upload(&self, packaged: &Packaged) -> Result<(), Fault> {
        let Packaged { package, store, .. } = packaged;
        let there = uploaded(store, &package.artifacts).await?;
        for artifact in package.artifacts.iter().filter(|one| !there.contains(&one.key)) {
            let content = match &artifact.content {
                Content::Text(text) => text.clone().into_bytes(),
                Content::File(file) => {
                    let content = self.job.sources.read(file).await?;
                    model::check_file(&content).map_err(Fault::permanent)?;
                    content.to_vec()
                }
                Content::Zip(members) => {
                    model::zip(members, &self.read(members).await?).map_err(Fault::permanent)?
                }
            };
            store.put(&artifact.key, content).await?;
        }
        Ok(())
    }

    async fn read(&self, files: &[(String, File)]) -> Result<Vec<Arc<[u8]>>, Fault> {
        let (mut contents, mut bytes) = (Vec::with_capacity(files.len()), 0);
        for batch in files.chunks(AT_ONCE) {
            let read =
                try_join_all(batch.iter().map(|(_, file)| self.job.sources.read(file))).await?;
            bytes += read.iter().map(|content| content.len() as u64).sum::<u64>();
            if bytes > MAX_SOURCE_BYTES {
                return Err(Fault::permanent(format!(
                    "The stack's files are larger than the limit of {} MB. Upload the code \
                     yourself, and name its place in S3 in the template.",
                    MAX_SOURCE_BYTES >> 20
                )));
            }
            contents.extend(read);
        }
        Ok(contents)
    }
}

/// The keys of those of `artifacts` that exist.
async fn uploaded(store: &Artifacts, artifacts: &[Artifact]) -> Result<BTreeSet<String>, Fault> {
    let mut there = BTreeSet::new();
    for batch in artifacts.chunks(AT_ONCE) {
        let found = try_join_all(batch.iter().map(|artifact| store.has(&artifact.key))).await?;
        let found = batch.iter().zip(found).filter(|&(_, found)| found);
        there.extend(found.map(|(artifact, _)| artifact.key.clone()));
    }
    Ok(there)
}
