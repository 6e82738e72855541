//! The queues, the functions at their ends, and what those can reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_sdk_sqs::types::QueueAttributeName::{ApproximateNumberOfMessages, QueueArn};
use futures::future::{join_all, try_join_all};
use stackhook_domain::message::Probe;
use stackhook_domain::report::text::count;
use stackhook_domain::workspace::Workspace;
use stackhook_driver::ports::store::Lane;
use stackhook_driver::probe::{self, Echo};
use stackhook_driver::{Platform, operator};

use super::{Finding, eventually};
use crate::offline::{Defaults, Offline};
use crate::setup::Link;

/// A queue, and the function that reads it.
struct Station {
    lane: Lane,
    queue: &'static str,
    function: &'static str,
    dead_letters: &'static str,
    /// The check of the role that the function takes in a target.
    role: Option<&'static str>,
}

const STATIONS: [Station; 3] = [
    Station {
        lane: Lane::Events,
        queue: "events",
        function: "dispatch",
        dead_letters: "EventsDeadLettersUrl",
        role: None,
    },
    Station {
        lane: Lane::Plans,
        queue: "plans",
        function: "planner",
        dead_letters: "PlansDeadLettersUrl",
        role: Some("plan_role"),
    },
    Station {
        lane: Lane::Applies,
        queue: "applies",
        function: "applier",
        dead_letters: "AppliesDeadLettersUrl",
        role: Some("apply_role"),
    },
];

/// The names of the targets in each account.
type Accounts = BTreeMap<String, BTreeSet<String>>;

pub(super) struct Inside {
    pub(super) findings: Vec<Finding>,
    pub(super) dispatch_answers: bool,
}

pub(super) async fn examine(
    link: &Link,
    platform: &Platform,
    work_tree: Option<&Path>,
    patience: Duration,
) -> Inside {
    let mut findings = Vec::new();
    let accounts = accounts(link, platform, work_tree, &mut findings).await;
    let asked = STATIONS.iter().map(|it| it.ask(link, platform, &accounts, patience));
    let mut dispatch_answers = false;
    for (station, answer) in STATIONS.iter().zip(join_all(asked).await) {
        findings.push(station.flow(link, &answer, patience).about(station.queue));
        let waiting = station.dead_letters(link).await.unwrap_or_else(|error| {
            let fix = "Upgrade the installation, and use a role with sqs:GetQueueAttributes.";
            Finding::unknown("dead_letters", format!("{error:#}"), fix)
        });
        findings.push(waiting.about(station.queue));
        let Ok(Some(echo)) = answer else { continue };
        match station.role {
            Some(check) => findings.extend(roles(check, station.function, &accounts, &echo)),
            None => {
                dispatch_answers = true;
                findings.push(forge_from_inside(link, echo));
            }
        }
    }
    Inside { findings, dispatch_answers }
}

/// Where the installation deploys for the repository, and where the work tree would have it.
async fn accounts(
    link: &Link,
    platform: &Platform,
    work_tree: Option<&Path>,
    findings: &mut Vec<Finding>,
) -> Accounts {
    let (home, mut accounts) = (&link.installed.home, Accounts::new());
    let mut add = |account: &str, target: &str| {
        accounts.entry(account.to_owned()).or_default().insert(target.to_owned());
    };
    match operator::status(platform, &link.repo).await {
        Ok(branches) => (branches.iter().flat_map(|branch| &branch.instances))
            .for_each(|it| add(it.identity.account(), it.instance.target())),
        Err(error) => findings.push(Finding::unknown(
            "targets",
            format!("those that are deployed cannot be listed: {error}"),
            "Run this under an AWS role that may read the installation's table and bucket.",
        )),
    }
    // A config that is missing or wrong is for `stackhook check` to tell of.
    let read = |dir| -> Option<Workspace> {
        Offline::open(dir, &Defaults::of(home)).ok()?.current().ok()?.ok()
    };
    for (name, target) in work_tree.and_then(read).iter().flat_map(|it| &it.targets) {
        add(&target.account, name);
    }
    if accounts.is_empty() {
        accounts.entry(home.account.clone()).or_default();
    }
    accounts
}

impl Station {
    /// `None` if the function does not answer in time.
    async fn ask(
        &self,
        link: &Link,
        platform: &Platform,
        accounts: &Accounts,
        patience: Duration,
    ) -> Result<Option<Echo>> {
        let accounts: Vec<_> = accounts.keys().cloned().collect();
        let batches = match self.role {
            Some(_) => accounts.chunks(probe::MAX_ACCOUNTS).map(<[_]>::to_vec).collect(),
            None => vec![Vec::new()],
        };
        let echoes = try_join_all(batches.into_iter().map(async |accounts| {
            let asked = Probe { id: platform.clock.random(), repo: link.repo.clone(), accounts };
            probe::send(platform, self.lane, &asked).await?;
            eventually(patience, async || probe::echo(platform, self.lane, &asked).await).await
        }));
        let echoes: Option<Vec<_>> = echoes.await?.into_iter().collect();
        Ok(echoes.into_iter().flatten().reduce(|mut all, echo| {
            all.accounts.extend(echo.accounts);
            all
        }))
    }

    fn flow(&self, link: &Link, answer: &Result<Option<Echo>>, patience: Duration) -> Finding {
        let stack = link.installed.stack_name();
        let function = format!("{stack}-{}", self.function);
        match answer {
            Ok(Some(_)) => Finding::ok("queue", format!("{function} answers")),
            Ok(None) => Finding::fault(
                "queue",
                format!("{function} did not answer within {} s", patience.as_secs()),
                format!(
                    "Look for its errors in the log group /stackhook/{stack}. With none, turn its \
                     SQS trigger on, and lift any reserved concurrency of 0. If it is only busy, \
                     raise --timeout."
                ),
            ),
            Err(error) => Finding::fault(
                "queue",
                format!("{function} cannot be asked: {error:#}"),
                "Run this under an AWS role that may send to the queues and read the bucket. If \
                 either is gone, restore it, or install afresh.",
            ),
        }
    }

    async fn dead_letters(&self, link: &Link) -> Result<Finding> {
        let url = link.installed.output(self.dead_letters)?;
        let get = aws_sdk_sqs::Client::new(&link.installed.aws).get_queue_attributes();
        let get = get.queue_url(&url).attribute_names(ApproximateNumberOfMessages);
        let answer = get.attribute_names(QueueArn).send().await;
        let found = answer.with_context(|| format!("cannot read {url}"))?.attributes;
        let found = found.unwrap_or_default();
        let letters = found.get(&ApproximateNumberOfMessages).and_then(|text| text.parse().ok());
        let (stack, arn) = (link.installed.stack_name(), found.get(&QueueArn));
        Ok(match letters.context("SQS gave no count")? {
            0 => Finding::ok("dead_letters", "none"),
            letters => Finding::fault(
                "dead_letters",
                format!("{} gave up on {}", self.function, count(letters, "message")),
                format!(
                    "Search the log group /stackhook/{stack} for ERROR and mend the cause. Then \
                     run `aws sqs start-message-move-task --source-arn {}`.",
                    arn.map_or("", String::as_str)
                ),
            ),
        })
    }
}

fn forge_from_inside(link: &Link, echo: Echo) -> Finding {
    match echo.forge {
        None => Finding::ok("forge", format!("dispatch can read {}", link.repo)),
        Some(cause) => Finding::fault(
            "forge",
            format!("dispatch cannot read {}: {cause}", link.repo),
            "If the token is in order, check the parameters ForgeUrl, SubnetIds, ForgeProxy and \
             ForgeCaParameter.",
        ),
    }
}

fn roles(check: &'static str, function: &str, accounts: &Accounts, echo: &Echo) -> Vec<Finding> {
    let finding = |(account, targets): (&String, &BTreeSet<String>)| {
        let mut names: Vec<_> = targets.iter().take(5).cloned().collect();
        names.extend((targets.len() > 5).then(|| format!("and {} more", targets.len() - 5)));
        let of =
            if names.is_empty() { String::new() } else { format!(" for {}", names.join(", ")) };
        let finding = match echo.accounts.get(account) {
            None => Finding::ok(check, format!("the {function} can take it{of}")),
            // The worker's own words say what to deploy or to set.
            Some(why) => Finding::fault(check, format!("the {function} cannot take it{of}"), why),
        };
        finding.about(account)
    };
    accounts.iter().map(finding).collect()
}
