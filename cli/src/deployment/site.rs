//! Who does the work: the repository's installation if it has one, and otherwise this process.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use aws_config::{BehaviorVersion, SdkConfig};
use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::Repo;
use stackhook_domain::name::Name;
use stackhook_domain::served::Served;
use stackhook_domain::workspace::{Home, Instance};
use stackhook_driver::Platform;
use stackhook_driver::work_tree::{Local, Remote, owned_elsewhere};
use stackhook_engines::{User, UserBucket};

use super::launcher::Threads;
use super::{Options, worker};
use crate::installed::Installed;
use crate::{origin, output};

const CHECK_SETTINGS: &str = "check your AWS settings";

pub(crate) enum Site {
    Local(Box<Local>, Threads),
    /// `caller` is the user's ARN, for the history.
    Remote {
        remote: Box<Remote>,
        caller: String,
    },
}

impl Site {
    pub(super) fn launcher(&self) -> Option<Threads> {
        if let Self::Local(_, launcher) = self { Some(launcher.clone()) } else { None }
    }
}

/// Where the user's credentials lead.
pub(super) struct Account {
    /// What targets default to.
    pub(super) home: Home,
    aws: SdkConfig,
    caller: String,
    repo: Option<Repo>,
    installation: Presence,
}

enum Presence {
    None,
    /// It has never deployed this repository, but may own the same stacks for another.
    Stranger(Platform),
    InCharge(Box<Remote>),
}

impl Account {
    pub(super) async fn find(dir: &Path, options: &Options) -> Result<Self> {
        let aws = aws_config::load_defaults(BehaviorVersion::latest()).await;
        let region = aws.region().context("no AWS region is set; set AWS_REGION or AWS_PROFILE")?;
        let (sts, name) = (aws_sdk_sts::Client::new(&aws), &options.choice.installation);
        let look = async {
            if options.no_installation { Ok(None) } else { Installed::look(&aws, name).await }
        };
        let (identity, installed) = tokio::join!(sts.get_caller_identity().send(), look);
        let identity =
            identity.with_context(|| format!("cannot tell who you are; {CHECK_SETTINGS}"))?;
        let (account, caller) = (identity.account.zip(identity.arn))
            .with_context(|| format!("AWS did not say who you are; {CHECK_SETTINGS}"))?;
        let installed =
            installed.context("cannot look for an installation, which --no-installation skips")?;
        ensure!(
            installed.is_some() || options.no_installation || *name == Name::default().to_string(),
            "there is no installation {name} in {region}; correct --installation, or choose another \
             AWS profile"
        );

        let forge = installed.as_ref().map_or("", |installed| installed.parameter("ForgeUrl"));
        let of_origin = || origin::repo(&origin::address(dir).ok()?, forge).ok();
        let repo = options.choice.repo.clone().or_else(of_origin);
        let installation = match &installed {
            Some(installed) => presence(installed, repo.as_ref()).await?,
            None => Presence::None,
        };
        let home = Home { account, region: region.to_string() };
        Ok(Self { home, aws, caller, repo, installation })
    }

    /// Only an installation discovers targets and places stacks.
    pub(super) fn fleet(&self) -> Fleet {
        match &self.installation {
            Presence::InCharge(remote) => remote.fleet().clone(),
            Presence::None | Presence::Stranger(_) => Fleet::default(),
        }
    }

    /// Who works on `chosen`, of the work tree at `root`.
    pub(super) async fn site(
        self,
        root: &Path,
        options: &Options,
        chosen: &[&Instance],
    ) -> Result<Site> {
        let Self { home: Home { account, region }, aws, caller, repo, installation } = self;
        match installation {
            Presence::InCharge(remote) => {
                output::note(&format!("the installation in {account} {region} does the work"));
                return Ok(Site::Remote { remote, caller });
            }
            Presence::Stranger(platform) => {
                if let Some(owned) = owned_elsewhere(&platform, chosen).await? {
                    bail!("{owned}; work in a clone of that, or name it with --repo");
                }
            }
            Presence::None => {}
        }
        if let Some(other) = chosen.iter().find(|it| it.identity.account() != account) {
            bail!(
                "{} is in account {}, and your credentials are for {account}; choose another AWS \
                 profile, or name the stacks of one target, as in '*@TARGET'",
                other.id.label(),
                other.identity.account()
            );
        }
        output::note(&format!(
            "no installation has this repository; working as {caller} in {region}"
        ));
        let bucket = match options.bucket.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => Some(bucket(&aws, name).await?),
            None => None,
        };
        let folder = root.file_name().unwrap_or_default().to_string_lossy();
        let repo = repo.unwrap_or_else(|| {
            Repo::at(&format!("local/{}", folder.replace([' ', ':', '@'], "-")))
        });
        let user = User { account, bucket, template_hosts: options.template_host.clone() };
        let (local, launcher) = worker::local(&aws, user, repo, options.parallel.into());
        Ok(Site::Local(Box::new(local), launcher))
    }
}

async fn presence(installed: &Installed, repo: Option<&Repo>) -> Result<Presence> {
    let (platform, served) = (installed.platform()?, installed.parameter("Repositories"));
    let remote = match repo.filter(|repo| Served::parse(served).includes(repo)) {
        Some(repo) => Remote::open(&platform, repo).await?,
        None => None,
    };
    Ok(remote.map_or(Presence::Stranger(platform), |remote| Presence::InCharge(Box::new(remote))))
}

/// A bucket says where it is even when it is asked in another region.
async fn bucket(aws: &SdkConfig, name: &str) -> Result<UserBucket> {
    let name = name.trim_start_matches("s3://").trim_end_matches('/');
    ensure!(!name.contains('/'), "--bucket takes a bucket's name, with no path");
    let region = match aws_sdk_s3::Client::new(aws).head_bucket().bucket(name).send().await {
        Ok(head) => head.bucket_region.or_else(|| aws.region().map(ToString::to_string)),
        Err(error) => {
            let moved =
                error.raw_response().filter(|answer| matches!(answer.status().as_u16(), 301 | 400));
            let region = moved.and_then(|answer| answer.headers().get("x-amz-bucket-region"));
            let Some(region) = region.map(str::to_owned) else {
                return Err(error).context(format!(
                    "cannot use the bucket {name}; create it, or correct --bucket"
                ));
            };
            Some(region)
        }
    };
    Ok(UserBucket { name: name.to_owned(), region: region.unwrap_or_default() })
}
