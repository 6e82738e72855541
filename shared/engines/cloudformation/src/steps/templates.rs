//! Packages a stack's template, and uploads what it refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use stackhook_aws::{Area, Artifacts, Fault};
use stackhook_domain::digest::Digest;
use stackhook_domain::model::MAX_SOURCE_BYTES;
use stackhook_domain::tree::File;
use stackhook_driver::ports::engine::{Mode, Purpose};

use super::{Work, remote};
use crate::api::Stage;
use crate::decide::stack::Stack;
use crate::model::{
    self, Artifact, Content, Destination, Inheritance, Opening, Package, TemplateSource,
};

/// How many objects are asked for at once.
const AT_ONCE: usize = 16;

pub(super) struct Packaged {
    pub(super) package: Package,
    /// Changes when the template does, but not with what is uploaded already.
    pub(super) recipe: Digest,
    /// The live template, if it had to be read.
    pub(super) live: Option<String>,
    /// Where its artifacts go.
    store: Artifacts,
}

enum Text {
    Files(BTreeMap<String, Arc<[u8]>>),
    Fetched(Vec<u8>),
}

impl Work<'_> {
    /// The template as it was last sent, or would be. Nothing is uploaded yet.
    pub(super) async fn package(&self) -> Result<Packaged, Fault> {
        let inherited = self.memo.as_ref().map(|memo| memo.inherited.clone());
        self.package_with(inherited.unwrap_or_default(), None).await
    }

    /// The template to send for the stack `live`. A redeploy makes all of the stack stackhook's.
    pub(super) async fn package_for(&self, live: Option<&Stack>) -> Result<Packaged, Fault> {
        match live.filter(|_| self.job.mode != Mode::Redeploy) {
            Some(_) if self.memo.is_some() => self.package().await,
            adopted => self.package_with(Inheritance::default(), adopted).await,
        }
    }

    /// What the stack `adopted` has takes the place of `inheritance`.
    async fn package_with(
        &self,
        mut inheritance: Inheritance,
        adopted: Option<&Stack>,
    ) -> Result<Packaged, Fault> {
        let access = &self.engine.access;
        let text = match &self.spec.template {
            TemplateSource::Remote { url, .. } => {
                let allowed = &access.settings().template_hosts;
                Text::Fetched(remote::fetch(&self.api.0, allowed, url).await?)
            }
            TemplateSource::File { .. } => Text::Files(self.documents().await?),
        };
        let pack =
            |store: &Artifacts, area: Area, reuse: &BTreeSet<String>, inheritance: &Inheritance| {
                let (bucket, region) = (store.bucket(), store.region());
                let to = Destination { bucket, prefix: area.prefix(), region, reuse, inheritance };
                let package = match &text {
                    Text::Files(documents) => {
                        model::package(&self.spec, &self.job.desired.files, documents, &to)
                    }
                    Text::Fetched(fetched) => model::package_remote(&self.spec, fetched, &to),
                };
                package.map_err(Fault::permanent)
            };
        let (mut store, none) = (access.documents(self.job).await?, BTreeSet::new());
        let mut package = pack(&store, Area::Apply, &none, &inheritance)?;
        let live = match adopted {
            Some(stack) => self.api.template_text(&stack.id, Stage::Original).await?,
            None => None,
        };
        if let Some(live) = &live {
            inheritance = self.inheritance_of(live, &package.openings).await?;
            if !inheritance.is_empty() {
                package = pack(&store, Area::Apply, &none, &inheritance)?;
            }
        }
        if package.has_code && store.region() != self.job.identity.region() {
            store = access.artifacts(self.job).await?;
            package = pack(&store, Area::Apply, &none, &inheritance)?;
        }
        let recipe = Digest::of(&package.body);
        if self.job.purpose == Purpose::Plan && !package.artifacts.is_empty() {
            // What an apply has uploaded keeps its address, or it would show as a change.
            let applied = uploaded(&store, &package.artifacts).await?;
            package = pack(&store, Area::Plan, &applied, &inheritance)?;
        }
        Ok(Packaged { package, recipe, live, store })
    }

    async fn inheritance_of(&self, live: &str, openings: &[Opening]) -> Result<Inheritance, Fault> {
        let (mut inheritance, claims) = Inheritance::of(live, openings);
        let (mut files, mut contents) = (Vec::new(), Vec::new());
        for claim in claims {
            if claim.files() != files {
                files = claim.files();
                contents = self.read(&files).await?;
            }
            inheritance.examine(claim, &contents);
        }
        Ok(inheritance)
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
