//! Gathers what a job is given: values, its cluster and its files.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use stackhook_aws::{Fault, Outside, Sorted, Versions};
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{self, MAX_SOURCE_BYTES};
use stackhook_domain::reference::{Reference, Supplied, Values};
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree;
use stackhook_driver::ports::engine::Mode;
use stackhook_order::{Cluster, ClusterLogin, Order, Purpose, Spec, Vanished};

use crate::steps::Operation;

/// The most time that a tool gets to save its state before the operation's deadline.
const LONGEST_GRACE: Duration = Duration::from_secs(10 * 60);
const READS_AT_ONCE: usize = 32;

/// The values for one job.
pub(crate) struct Supplies {
    spec: Spec,
    values: Values,
    pub versions: Versions,
    /// A sentence for each that the target lacks.
    pub missing: Vec<String>,
}

impl Supplies {
    /// What a plan's readers should know of the values that it is not sure of.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let unknown = |secret: bool| {
            let unknown = (self.values.0.iter())
                .filter(|(name, value)| **value == Supplied::Unknown && name.is_secret() == secret);
            let names: Vec<_> = unknown.map(|(name, _)| format!("`{name}`")).collect();
            (!names.is_empty()).then(|| names.join(", "))
        };
        let values = unknown(false).map(|names| {
            format!("This plan is incomplete: {names} will be known once its upstream is applied.")
        });
        let secrets = unknown(true).map(|names| {
            format!(
                "This plan was made without {names}. A plan job gets a secret once it exists, and \
                 the default branch's entry names it or the request is approved."
            )
        });
        values.into_iter().chain(secrets).collect()
    }
}

impl Operation<'_> {
    pub(crate) async fn supplies(&self, whole: &Spec) -> Result<Supplies, Fault> {
        let spec = if self.purpose.writes() { whole.clone() } else { whole.clone().for_reading() };
        // A change of any secret is drift, also of one that the check itself does not get.
        let asked = if self.purpose == Purpose::CheckDrift { whole } else { &spec };
        let supplied = &self.job.desired.values.0;
        let asked: Vec<&Reference> =
            asked.needs().into_iter().filter(|name| !supplied.contains_key(name)).collect();
        let outside = match asked.is_empty() {
            true => Outside::default(),
            false => Outside::look_up(&*self.jobs.access.target(self.job).await?, &asked).await?,
        };
        let value = |name: &Reference| match outside.value(name) {
            Some(value) => Supplied::Known(value.to_owned()),
            None => supplied.get(name).cloned().unwrap_or(Supplied::Unknown),
        };
        let values = spec.needs().into_iter().map(|name| (name.clone(), value(name))).collect();
        let missing = outside.missing().into_iter().map(str::to_owned).collect();
        Ok(Supplies { spec, values: Values(values), versions: outside.versions(), missing })
    }

    pub(crate) async fn order(
        &self,
        supplies: Supplies,
        since: Timestamp,
        vanished: Option<Vanished>,
    ) -> Result<Order, Fault> {
        let (job, Supplies { spec, values, .. }) = (self.job, supplies);
        let grace = (job.deadline.since(since) / 4).min(LONGEST_GRACE);
        Ok(Order {
            token: job.token.to_owned(),
            purpose: self.purpose,
            mode: match job.mode {
                Mode::Change => stackhook_order::Mode::Change,
                Mode::Heal => stackhook_order::Mode::Heal,
                Mode::Redeploy => stackhook_order::Mode::Redeploy,
            },
            repo: job.repo.clone(),
            instance: job.instance.clone(),
            identity: job.identity.clone(),
            cluster: self.cluster(spec.common.site.cluster.as_ref(), &values).await?,
            spec,
            values,
            upstream_pending: job.upstream_pending,
            memo: self.memo()?.map(|memo| memo.tool),
            vanished,
            interrupt_at: job.deadline - grace,
            kill_at: job.deadline - grace / 4,
            places: self.places(),
        })
    }

    async fn cluster(
        &self,
        cluster: Option<&model::Cluster>,
        values: &Values,
    ) -> Result<Option<Cluster>, Fault> {
        let text = |expr: &Expr| {
            let rendered = expr.render(|name| match values.0.get(name) {
                Some(Supplied::Known(text) | Supplied::MayChange(text)) => Ok(text),
                Some(Supplied::Unknown) | None => Err(()),
            });
            rendered.ok()
        };
        match cluster {
            None => Ok(None),
            Some(model::Cluster::Eks(name)) => match text(name) {
                Some(name) => self.eks(name).await,
                None => Ok(None),
            },
            Some(model::Cluster::Server { server, ca, token, .. }) => {
                let ca = ca.as_ref().map_or(Some(None), |ca| text(ca).map(Some));
                let known = text(server).zip(ca).zip(text(token).map(ClusterLogin::Token));
                Ok(known.map(|((server, ca), login)| Cluster { server, ca, login }))
            }
        }
    }

    /// A cluster that is not there is `None`, since the stack may be the one that makes it.
    async fn eks(&self, name: String) -> Result<Option<Cluster>, Fault> {
        let target = self.jobs.access.target(self.job).await?;
        let describe = aws_sdk_eks::Client::new(target.config()).describe_cluster().name(&name);
        let described = match describe.send().await.sorted(&format!("DescribeCluster on {name}")) {
            Err(fault) if fault.is("ResourceNotFoundException") => None,
            other => other?.cluster,
        };
        let reachable = described.and_then(|cluster| {
            let ca = cluster.certificate_authority.and_then(|authority| authority.data);
            Some(Cluster { server: cluster.endpoint?, ca, login: ClusterLogin::Eks(name.clone()) })
        });
        let needs_it = self.job.identity.engine() == "kubernetes" && !self.job.upstream_pending;
        if reachable.is_none() && needs_it {
            let (account, region) = (target.account(), target.region());
            return Err(Fault::permanent(format!(
                "Account {account} has no running EKS cluster `{name}` in {region}. Correct the \
                 target's `cluster`."
            )));
        }
        Ok(reachable)
    }

    /// The instance's files as one archive, so that the job needs no right to any other file.
    pub(crate) async fn sources(&self) -> Result<Vec<u8>, Fault> {
        let files: &BTreeMap<String, tree::File> = &self.job.desired.files;
        let reads: Vec<_> = files.values().map(|file| self.job.sources.read(file)).collect();
        let mut contents = futures::stream::iter(reads).buffered(READS_AT_ONCE);
        let (mut archive, mut size) = (tar::Builder::new(Vec::new()), 0);
        for (path, file) in files {
            let Some(content) = contents.try_next().await? else { break };
            size += content.len() as u64;
            if size > MAX_SOURCE_BYTES {
                let limit = MAX_SOURCE_BYTES >> 20;
                return Err(Fault::permanent(format!("The stack's files take over {limit} MB.")));
            }
            let mut header = tar::Header::new_gnu();
            header.set_mode(if file.mode == tree::Mode::Plain { 0o644 } else { 0o755 });
            header.set_mtime(MODIFIED);
            let packed = if file.mode == tree::Mode::Symlink {
                header.set_entry_type(tar::EntryType::Symlink);
                header.set_size(0);
                archive.append_link(&mut header, path, &*String::from_utf8_lossy(&content))
            } else {
                header.set_size(content.len() as u64);
                archive.append_data(&mut header, path, &*content)
            };
            packed
                .map_err(|error| Fault::permanent(format!("{path} cannot be packed: {error}")))?;
        }
        archive.into_inner().map_err(|error| Fault::permanent(error.to_string()))
    }
}

/// The same for every job, so that what tools pack is too. Zip files cannot be older than 1980.
const MODIFIED: u64 = 946_684_800;
