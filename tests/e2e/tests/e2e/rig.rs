//! An engine alone on the stand-in, under a driver that can die and stop where a test says.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::Client;
use stackhook_domain::ids::{Identity, InstanceId, Repo};
use stackhook_domain::model::Cache;
use stackhook_domain::plan::Plan;
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::File;
use stackhook_domain::workspace::{Home, Resolver};
use stackhook_driver::ports::engine::{
    Desired, Directive, Engine, Job, Mode, Opaque, Outcome, Purpose, Retry, Sources, Step,
};
use stackhook_engines::Settings;
use stackhook_world::aws::{AwsControl, StandaloneAws};
use stackhook_world::ministack::{ACCOUNT, REGION, sdk_config};

const PATIENCE: Duration = Duration::from_secs(120);
const SUPPORT: &str = "\
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: target
      AssumeRolePolicyDocument:
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { AWS: '*' } }]
      ManagedPolicyArns: [arn:aws:iam::aws:policy/AdministratorAccess]
";

pub struct Rig {
    _servers: StandaloneAws,
    pub control: AwsControl,
    /// For clients that call as the administrator.
    pub config: SdkConfig,
    pub client: Client,
    engines: Vec<Box<dyn Engine>>,
    cache: Cache,
    tokens: AtomicU64,
}

#[async_trait::async_trait]
impl Sources for Rig {
    async fn read(&self, file: &File) -> Result<Arc<[u8]>, Retry> {
        Ok(self.cache.get(&file.hash).expect("a file that was resolved"))
    }
}

impl Rig {
    pub async fn start() -> Result<Self> {
        let servers = StandaloneAws::start().await?;
        let config = sdk_config(&servers.proxy.url()).await;
        let settings = Settings {
            role: format!("arn:aws:iam::{ACCOUNT}:role/target"),
            bucket: "unused".to_owned(),
            template_hosts: Vec::new(),
            grants: Default::default(),
        };
        let rig = Self {
            control: servers.proxy.control()?,
            client: Client::new(&config),
            engines: stackhook_engines::engines(&config, settings),
            config,
            cache: Cache::default(),
            tokens: AtomicU64::default(),
            _servers: servers,
        };
        let support = rig.client.create_stack().stack_name("support").template_body(SUPPORT);
        support.capabilities("CAPABILITY_NAMED_IAM".into()).send().await?;
        rig.at_rest("support").await?;
        Ok(rig)
    }

    /// An operation on the first instance of a repository with these files. It has not taken a step.
    pub fn operation(&self, purpose: Purpose, files: &[(&str, &str)]) -> Result<Operation<'_>> {
        let home = Home { account: ACCOUNT.to_owned(), region: REGION.to_owned() };
        let resolver =
            Resolver { models: &stackhook_engines::models(), home: &home, cache: &self.cache };
        let workspace = resolver.resolve_files(files).map_err(|why| anyhow!("{why:?}"))?;
        let instance = workspace.instances().first().context("no instance")?;
        let (spec, files) = (instance.spec.unpack(), instance.files.clone());
        Ok(Operation {
            rig: self,
            token: format!("{:032x}", self.tokens.fetch_add(1, Ordering::Relaxed)),
            purpose,
            mode: Mode::Change,
            identity: instance.identity.clone(),
            desired: Desired { spec, files, values: Default::default(), verify: None },
            memo: None,
            directive: Directive::Prepare,
            state: None,
            saved: None,
            plans: Vec::new(),
            notes: Vec::new(),
        })
    }

    /// The stack's status once nothing runs on it, or `absent`.
    pub async fn at_rest(&self, name: &str) -> Result<String> {
        let began = Instant::now();
        loop {
            let stacks = self.stacks().await?;
            let status =
                stacks.into_iter().find(|(found, _)| found == name).map(|(_, status)| status);
            match status.as_deref() {
                Some(status) if status.ends_with("PROGRESS") && !status.starts_with("REVIEW") => {
                    ensure!(began.elapsed() < PATIENCE, "{name} stays {status}");
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                status => return Ok(status.unwrap_or("absent").to_owned()),
            }
        }
    }

    pub async fn stacks(&self) -> Result<Vec<(String, String)>> {
        let stacks =
            self.client.describe_stacks().into_paginator().items().send().try_collect().await?;
        let named = stacks
            .into_iter()
            .filter_map(|it| Some((it.stack_name?, it.stack_status?.to_string())));
        Ok(named.collect())
    }
}

/// Keeps the engine's state as the driver does, and agrees to every plan that can be applied.
pub struct Operation<'a> {
    rig: &'a Rig,
    token: String,
    purpose: Purpose,
    pub mode: Mode,
    pub identity: Identity,
    pub desired: Desired,
    pub memo: Option<Opaque>,
    pub directive: Directive,
    state: Option<Opaque>,
    saved: Option<Opaque>,
    pub plans: Vec<Plan>,
    /// What it said while it waited.
    pub notes: Vec<String>,
}

impl Operation<'_> {
    async fn ask(&self) -> Result<Step> {
        let job = Job {
            token: &self.token,
            purpose: self.purpose,
            mode: self.mode,
            repo: &Repo::new("acme/infra"),
            log: "applies/acme/infra/log",
            deadline: Timestamp(u64::MAX),
            instance: &InstanceId::of("app", "default"),
            identity: &self.identity,
            desired: &self.desired,
            memo: self.memo.as_ref(),
            upstream_pending: false,
            sources: self.rig,
        };
        let engine = self.rig.engines.iter().find(|engine| engine.key() == self.identity.engine());
        Ok(engine
            .context("no such engine")?
            .step(&job, self.state.as_ref(), self.directive)
            .await?)
    }

    /// Takes a step. Gives the outcome if it was the last.
    pub async fn step(&mut self) -> Result<Option<Outcome>> {
        match self.ask().await? {
            Step::Ended(outcome) => return Ok(Some(outcome)),
            Step::Wait { state, note, .. } => {
                self.notes.extend(note);
                self.state = Some(state);
                tokio::time::sleep(Duration::from_millis(20)).await;
                return Ok(None);
            }
            Step::Act(state) => self.state = Some(state),
            Step::Planned { state, plan } => {
                let applies = matches!(self.purpose, Purpose::Apply | Purpose::Delete);
                self.directive = if applies { Directive::Proceed } else { Directive::Stop };
                self.state = Some(state);
                self.plans.push(plan);
            }
        }
        self.saved = self.state.clone();
        Ok(None)
    }

    /// Takes a step, and loses its result together with all that was not saved.
    pub async fn die(&mut self) -> Result<()> {
        self.ask().await?;
        self.state = self.saved.clone();
        Ok(())
    }

    /// Steps until there is a plan.
    pub async fn prepare(&mut self) -> Result<()> {
        while self.plans.is_empty() {
            let outcome = self.step().await?;
            ensure!(outcome.is_none(), "it ended without a plan: {outcome:?}");
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<Outcome> {
        let began = Instant::now();
        loop {
            if let Some(outcome) = self.step().await? {
                return Ok(outcome);
            }
            ensure!(began.elapsed() < PATIENCE, "it stays at {:?}", self.state);
        }
    }
}
