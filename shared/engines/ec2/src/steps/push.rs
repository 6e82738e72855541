//! Packs a folder and pushes it, holding only a few megabytes of it at a time.

use std::io;

use futures::future::try_join_all;
use stackhook_aws::{Area, Fault};
use stackhook_domain::model::MAX_SOURCE_BYTES;
use stackhook_driver::ports::engine::Step;

use super::state::{Order, State};
use super::{Work, act};
use crate::api::{Bucket, Presence, Upload};
use crate::bundle::{Manifest, Packer};
use crate::model::spec::Source;

/// Most files are small, so the starts of several are read at once.
const FILES_AT_ONCE: usize = 32;
const START_BYTES: usize = 256 << 10;
/// The rest of a larger file is read in pieces of this size.
const PIECE_BYTES: usize = 4 << 20;
/// S3 takes no smaller part.
const PART_BYTES: usize = 5 << 20;

fn own_key(name: &str) -> String {
    format!("{}bundles/{name}", Area::Apply.prefix())
}

impl Work<'_> {
    /// What a bundle's address is modelled on when the entry names no bucket.
    pub(super) async fn default_address(&self) -> Result<String, Fault> {
        let artifacts = self.access.artifacts(self.job).await?;
        Ok(format!("s3://{}/{}", artifacts.bucket(), own_key("bundle.zip")))
    }

    /// The files of an earlier bundle, if they are on record.
    pub(super) async fn manifest(&self, digest: &str) -> Result<Option<Manifest>, Fault> {
        let read = async {
            let artifacts = self.access.artifacts(self.job).await?;
            let bucket = Bucket::new(&self.target, artifacts.bucket(), true);
            bucket.get(&own_key(&format!("{digest}.json"))).await
        };
        Ok(dispensable(read.await)?.and_then(|stored| Manifest::read(&stored)))
    }

    pub(super) async fn push(&self, order: Box<Order>) -> Result<Step, Fault> {
        if let Source::Folder { path, like } = &order.release.source {
            let manifest = Manifest::of(path, &self.job.desired.files);
            let record = async {
                let key = own_key(&format!("{}.json", manifest.digest()));
                let stored = serde_json::to_vec(&manifest).unwrap_or_default();
                self.access.artifacts(self.job).await?.put(&key, stored).await
            };
            dispensable(record.await)?;

            let bucket = Bucket::new(&self.target, &order.revision.bucket, like.is_none());
            if !matches!(bucket.find(&order.revision.key).await?, Presence::Present { .. }) {
                let mut upload = bucket.upload(&order.revision.key);
                if let Err(fault) = self.pack(&manifest, &mut upload).await {
                    upload.abandon().await;
                    return Err(fault);
                }
            }
        }
        Ok(act(State::Creating(order)))
    }

    async fn pack(&self, manifest: &Manifest, upload: &mut Upload<'_>) -> Result<(), Fault> {
        let (sources, files) = (self.job.sources, manifest.files.iter().collect::<Vec<_>>());
        let (mut packer, mut total) = (Packer::new(), 0);
        for batch in files.chunks(FILES_AT_ONCE) {
            let mut starts = Vec::new();
            for (_, file) in batch {
                starts.push(sources.read_range(file, 0..START_BYTES));
            }
            let starts = try_join_all(starts).await?;
            for (&(name, file), mut piece) in batch.iter().zip(starts) {
                packer.start(name, file.mode).map_err(unpackable)?;
                let mut asked = 0..START_BYTES;
                loop {
                    total += piece.len();
                    check_size(total)?;
                    packer.write(&piece).map_err(unpackable)?;
                    if let Some(part) = packer.part(PART_BYTES) {
                        upload.send(part).await?;
                    }
                    if piece.len() < asked.len() {
                        break;
                    }
                    asked = asked.end..asked.end + PIECE_BYTES;
                    piece = sources.read_range(file, asked.clone()).await?;
                }
            }
        }
        upload.finish(packer.finish().map_err(unpackable)?).await
    }
}

/// A manifest only makes plans more telling, so a target with no place for it can still deploy.
fn dispensable<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(fault @ Fault::Permanent { .. }) => {
            tracing::info!(%fault, "the bundle's list of files is done without");
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn check_size(bytes: usize) -> Result<(), Fault> {
    if bytes as u64 <= MAX_SOURCE_BYTES {
        return Ok(());
    }
    Err(Fault::permanent(format!(
        "The bundle is over the limit of {} MB. Have CI pack it, and name the archive as `revision`.",
        MAX_SOURCE_BYTES >> 20
    )))
}

fn unpackable(error: io::Error) -> Fault {
    Fault::permanent(format!("The bundle cannot be packed: {error}."))
}
