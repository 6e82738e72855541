//! Drift-aware change sets, which the emulator lacks.
//!
//! Its drift detection gives the live side of the comparison. An execution first puts the drifted
//! resources back as they were last deployed, and the emulator's usual update goes on from there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::emulator::{As, Emulator, Outcome, Refusal};
use super::form::Form;
use super::template::{at, entries, map_scalars, text};
use super::xml::Xml;

/// A resource that is not as it was last deployed.
#[derive(Clone)]
pub(super) struct Drifted {
    pub logical_id: String,
    pub kind: String,
    pub physical_id: String,
    /// Its properties as they were deployed.
    pub expected: Value,
    /// The live values of the properties that differ, null for one that is gone. `None` if the
    /// resource is.
    pub actual: Option<BTreeMap<String, Value>>,
}

impl Drifted {
    fn read(drift: &Xml) -> Option<Self> {
        let properties = |side| {
            map_scalars(&serde_json::from_str(drift.get(side)).unwrap_or_default(), &|text| text)
        };
        let live = properties("ActualProperties");
        let differing = drift.members("PropertyDifferences").iter().filter_map(|difference| {
            let name = difference.get("PropertyPath").split('/').nth(1)?;
            Some((name.to_owned(), at(&live, name).clone()))
        });
        Some(Self {
            logical_id: drift.get("LogicalResourceId").to_owned(),
            kind: drift.get("ResourceType").to_owned(),
            physical_id: drift.get("PhysicalResourceId").to_owned(),
            expected: properties("ExpectedProperties"),
            actual: match drift.get("StackResourceDriftStatus") {
                "MODIFIED" => Some(differing.collect()),
                "DELETED" => None,
                _ => return None,
            },
        })
    }

    pub(super) fn status(&self) -> &'static str {
        if self.actual.is_some() { "MODIFIED" } else { "DELETED" }
    }

    /// The `deployed` resource as it is now.
    pub(super) fn live(&self, mut deployed: Value) -> Option<Value> {
        let mut properties = at(&deployed, "Properties").as_object().cloned().unwrap_or_default();
        properties.extend(self.actual.clone()?);
        properties.retain(|_, value| !value.is_null());
        deployed["Properties"] = properties.into();
        Some(deployed)
    }
}

impl Emulator<'_> {
    /// The drifted resources of a stack, by logical id.
    pub(super) async fn drifted(&self, stack: &str) -> Outcome<BTreeMap<String, Drifted>> {
        self.ask("DetectStackDrift", [("StackName", stack)]).await?;
        let request = Form::new("DescribeStackResourceDrifts", [("StackName", stack)]);
        let drifts = self.list(As::Administrator, request, "StackResourceDrifts").await?;
        Ok(drifts.iter().filter_map(Drifted::read).map(|it| (it.logical_id.clone(), it)).collect())
    }

    /// Puts a queue's attributes or a parameter's value back. Tags and other types stay as they are.
    pub(super) async fn repair(&self, drifted: &Drifted) -> Outcome<()> {
        let Drifted { kind, physical_id, expected, actual, .. } = drifted;
        let attributes: Value = entries(expected)
            .filter(|(name, _)| !["QueueName", "Tags"].contains(&name.as_str()))
            .filter(|(name, _)| actual.as_ref().is_none_or(|actual| actual.contains_key(*name)))
            .map(|(name, it)| (name.clone(), it.as_str().map_or(it.to_string(), str::to_owned)))
            .collect();
        let (service, target, input) = match (kind.as_str(), actual) {
            ("AWS::SQS::Queue", Some(_)) => {
                let input = json!({ "QueueUrl": physical_id, "Attributes": attributes });
                ("sqs", "AmazonSQS.SetQueueAttributes", input)
            }
            ("AWS::SQS::Queue", None) => {
                let name = physical_id.rsplit('/').next();
                (
                    "sqs",
                    "AmazonSQS.CreateQueue",
                    json!({ "QueueName": name, "Attributes": attributes }),
                )
            }
            ("AWS::SSM::Parameter", _) => {
                let [value, kind] = ["Value", "Type"].map(|name| text(expected, name));
                let input =
                    json!({ "Name": physical_id, "Value": value, "Type": kind, "Overwrite": true });
                ("ssm", "AmazonSSM.PutParameter", input)
            }
            _ => return Err(Refusal::invalid(format!("The stand-in cannot put back a {kind}."))),
        };
        if self.succeeds(service, target, input).await? {
            return Ok(());
        }
        Err(Refusal::invalid(format!("The emulator refused {target} on {physical_id}.")))
    }
}
