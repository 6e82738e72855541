//! A strict CloudFormation in front of the emulator's lax one.
//!
//! The emulator still validates templates, deploys resources and judges IAM. This layer refuses what
//! AWS refuses, and supplies what the emulator lacks. Calls on one stack are handled one at a time.

mod change;
mod change_sets;
mod create_change_set;
mod diff;
mod drift;
mod emulator;
mod evaluate;
mod events;
mod exchange;
mod execution;
mod form;
mod locations;
mod paging;
mod planning;
mod record;
mod resource_types;
mod rules;
mod stack_policy;
mod stacks;
mod status;
mod steering;
mod submission;
mod template;
mod xml;

pub use rules::StackRules;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use hyper::StatusCode;

use self::emulator::Emulator;
use self::exchange::Exchange;
use self::form::Form;
use self::record::{Record, unique};
use self::xml::Xml;
use super::lock;
use super::signing::Keys;
use super::upstream::Upstream;
use super::wire::{Answer, Protocol, Request, form_value, stack_name};
use crate::ministack::{ACCOUNT, REGION};

/// A stack's name in an account and region.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    account: String,
    region: String,
    name: String,
}

type SharedRecord = Arc<tokio::sync::Mutex<Record>>;

pub(super) struct CloudFormation {
    upstream: Upstream,
    records: Mutex<BTreeMap<Place, SharedRecord>>,
    /// The stack's name by the id of a change set or drift detection. For a nested change set it is the root's.
    owners: Mutex<HashMap<String, String>>,
    rules: Mutex<BTreeMap<String, StackRules>>,
}

impl CloudFormation {
    pub(super) fn new(upstream: Upstream) -> Self {
        Self {
            upstream,
            records: Mutex::default(),
            owners: Mutex::default(),
            rules: Mutex::default(),
        }
    }

    /// The stack that a request is about, however it says so.
    pub(super) fn stack_of(&self, request: &Request) -> Option<String> {
        let field = |name| form_value(&request.body, name);
        let owned = field("ChangeSetName").or_else(|| field("StackDriftDetectionId"));
        let owner = owned.and_then(|id| lock(&self.owners).get(&id).cloned());
        owner.or_else(|| field("StackName").map(|name| stack_name(&name).to_owned()))
    }

    pub(super) async fn answer(
        &self,
        caller: Keys,
        region: &str,
        stack: Option<&str>,
        request: &Request,
    ) -> Answer {
        let place = Place {
            account: caller.account.clone(),
            region: region.into(),
            name: stack.unwrap_or_default().into(),
        };
        let record = if stack.is_some() { self.record(&place) } else { SharedRecord::default() };
        let mut record = record.lock().await;
        let mut exchange = self.exchange(caller, &place, &mut record);
        exchange.request = Form::parse(&request.body);
        let from_python =
            request.header("user-agent").is_some_and(|agent| agent.contains("Botocore"));
        exchange.own_endpoint =
            request.header("host").filter(|_| from_python).map(|host| format!("http://{host}/"));

        let mut result = match exchange.run().await {
            Ok(result) => result,
            Err(refusal) => {
                return Answer::error(
                    Protocol::Query,
                    "cloudformation",
                    refusal.status,
                    &refusal.code,
                    &refusal.message,
                );
            }
        };
        let action = exchange.request.get("Action");
        let new_ids = match action {
            "CreateChangeSet" => exchange.record.change_sets.iter().map(|set| set.id()).collect(),
            "DetectStackDrift" => vec![result.get("StackDriftDetectionId")],
            _ => Vec::new(),
        };
        lock(&self.owners)
            .extend(new_ids.into_iter().map(|id| (id.to_owned(), place.name.clone())));
        if stack.is_none() {
            self.impose_on_lists(&place, &mut result).await;
        }

        result.name = format!("{action}Result");
        let mut body = String::new();
        let metadata = Xml::fields("ResponseMetadata", [("RequestId", &unique())]);
        Xml::node(&format!("{action}Response"), [result, metadata]).write(&mut body);
        Answer::new(StatusCode::OK, "text/xml", body)
    }

    async fn impose_on_lists(&self, place: &Place, result: &mut Xml) {
        for list in ["Stacks", "StackSummaries"] {
            for stack in result.members_mut(list) {
                let record = self
                    .record(&Place { name: stack.get("StackName").to_owned(), ..place.clone() });
                record.lock().await.impose_on(stack);
            }
        }
    }

    pub(super) fn set_rules(&self, prefix: String, rules: StackRules) {
        lock(&self.rules).insert(prefix, rules);
    }

    /// Sets the status of the stacks that have this name, in whichever account and region.
    pub(super) async fn set_status(&self, name: &str, status: &str) -> Result<()> {
        // A stack that was made past the proxy has no record yet.
        self.record(&Place { account: ACCOUNT.into(), region: REGION.into(), name: name.into() });
        let mut outcomes = Vec::new();
        for (place, record) in
            self.records_under(name).into_iter().filter(|(place, _)| place.name == name)
        {
            let mut record = record.lock().await;
            outcomes.push(
                self.exchange(Keys::administrator(&place.account), &place, &mut record)
                    .set_status(status)
                    .await,
            );
        }
        Ok(outcomes.into_iter().reduce(Result::or).unwrap_or(Ok(()))?)
    }

    pub(super) async fn release(&self, prefix: &str) -> Result<()> {
        for (_, rules) in
            lock(&self.rules).iter_mut().filter(|(ruled, _)| ruled.starts_with(prefix))
        {
            rules.hold = false;
        }
        for (place, record) in self.records_under(prefix) {
            let mut record = record.lock().await;
            self.exchange(Keys::administrator(&place.account), &place, &mut record)
                .release()
                .await?;
        }
        Ok(())
    }

    fn record(&self, place: &Place) -> SharedRecord {
        Arc::clone(lock(&self.records).entry(place.clone()).or_default())
    }

    fn records_under(&self, prefix: &str) -> Vec<(Place, SharedRecord)> {
        let records = lock(&self.records);
        let under = records.iter().filter(|(place, _)| place.name.starts_with(prefix));
        under.map(|(place, record)| (place.clone(), Arc::clone(record))).collect()
    }

    fn exchange<'a>(&'a self, caller: Keys, place: &Place, record: &'a mut Record) -> Exchange<'a> {
        // Of the prefixes that fit a name, the longest sorts last.
        let rules = lock(&self.rules)
            .iter()
            .rfind(|(prefix, _)| place.name.starts_with(*prefix))
            .map(|(_, it)| it.clone());
        Exchange {
            emulator: Emulator {
                upstream: &self.upstream,
                caller,
                region: place.region.clone(),
                alias: record.alias.clone(),
            },
            record,
            rules: rules.unwrap_or_default(),
            request: Form::default(),
            name: place.name.clone(),
            own_endpoint: None,
            authorised: false,
        }
    }
}
