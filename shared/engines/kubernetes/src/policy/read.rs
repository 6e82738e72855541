//! Reads `Policy` and `ConfigurationPolicy` documents.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use stackhook_domain::problem::quoted;

use super::{Demand, Mode, Rule};
use crate::json::{Lookup, any_text, child, is_empty, members};
use crate::object::{Key, check_address, encode_secret};

const GROUP: &str = "policy.open-cluster-management.io";
const NO_TEMPLATES: &str = "policy.open-cluster-management.io/disable-templates";

/// These say where policies go, which stackhook's targets do.
const PLACEMENT: [&str; 5] =
    ["Placement", "PlacementRule", "PlacementBinding", "PolicySet", "ManagedClusterSetBinding"];

/// What is wrong in a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// Where: keys and list positions, with dots between them.
    pub path: String,
    /// The cause and what to do, in lower case at first and with no full stop at the end.
    pub cause: String,
}

/// A value, and its path in the document.
struct Part<'a> {
    path: String,
    value: &'a Json,
}

/// The rules in `document`, in order. `mode` overrides its `remediationAction`.
pub fn rules(document: &Json, mode: Option<Mode>) -> Result<Vec<Rule>, Flaw> {
    let root = Part { path: String::new(), value: document };
    match Key::of(document).class() {
        (GROUP, "Policy") => policy(&root, mode),
        (group, kind)
            if group.ends_with("open-cluster-management.io") && PLACEMENT.contains(&kind) =>
        {
            Ok(Vec::new())
        }
        _ => configuration(&root, mode),
    }
}

fn policy(root: &Part<'_>, mode: Option<Mode>) -> Result<Vec<Rule>, Flaw> {
    let spec = root.get("spec");
    spec.only(&["disabled", "remediationAction", "policy-templates", "copyPolicyMetadata"])?;
    if spec.get("disabled").parsed::<bool>()? == Some(true) {
        return Ok(Vec::new());
    }
    let mode = mode.or(remediation(&spec)?);
    let mut rules = Vec::new();
    for template in spec.get("policy-templates").items()? {
        template.only(&["objectDefinition", "ignorePending"])?;
        rules.extend(configuration(&template.get("objectDefinition"), mode)?);
    }
    Ok(rules)
}

fn configuration(root: &Part<'_>, mode: Option<Mode>) -> Result<Vec<Rule>, Flaw> {
    let key = Key::of(root.value);
    if key.class() != (GROUP, "ConfigurationPolicy") {
        let kind = quoted(&key.type_name());
        return Err(
            root.flaw(format!("expected a `Policy` or `ConfigurationPolicy`, found {kind}"))
        );
    }
    let spec = root.get("spec");
    spec.only(&[
        "remediationAction",
        "namespaceSelector",
        "object-templates",
        "pruneObjectBehavior",
        // These shape the reports and the pace of Open Cluster Management's own controller.
        "severity",
        "customMessage",
        "evaluationInterval",
    ])?;
    spec.get("pruneObjectBehavior").choice(&[("None", ())])?;
    let informs_only = spec.value.text("remediationAction").eq_ignore_ascii_case("informonly");
    let mode = mode.filter(|_| !informs_only).or(remediation(&spec)?).unwrap_or(Mode::Inform);
    let namespaces = spec.get("namespaceSelector").parsed()?.unwrap_or_default();
    let demands = [
        ("musthave", Demand::Has),
        ("mustonlyhave", Demand::OnlyHas),
        ("mustnothave", Demand::Lacks),
    ];
    let rule = |template: Part<'_>| {
        template.only(&[
            "complianceType",
            "metadataComplianceType",
            "objectDefinition",
            "objectSelector",
            "recreateOption",
            "recordDiff",
        ])?;
        template.get("recreateOption").choice(&[("None", ())])?;
        let demand = template.get("complianceType").choice(&demands)?;
        let demand = demand.ok_or_else(|| template.flaw("this needs a `complianceType`"))?;
        Ok(Rule {
            policy: key.name.clone(),
            mode,
            definition: definition(&template.get("objectDefinition"), root.value)?,
            demand,
            metadata: template.get("metadataComplianceType").choice(&demands)?.unwrap_or(demand),
            namespaces: Clone::clone(&namespaces),
            objects: template.get("objectSelector").parsed()?,
        })
    };
    spec.get("object-templates").items()?.into_iter().map(rule).collect()
}

fn remediation(spec: &Part<'_>) -> Result<Option<Mode>, Flaw> {
    let modes =
        [("inform", Mode::Inform), ("enforce", Mode::Enforce), ("informonly", Mode::Inform)];
    spec.get("remediationAction").choice(&modes)
}

fn definition(part: &Part<'_>, policy: &Json) -> Result<Json, Flaw> {
    let mut body = part.value.clone();
    if body.text("apiVersion").is_empty() || body.text("kind").is_empty() {
        return Err(part.flaw("an `objectDefinition` needs an `apiVersion` and a `kind`"));
    }
    // A name that is not text would read as none, and the rule would be about every object.
    if body.has("metadata.name") && body.text("metadata.name").is_empty() {
        return Err(part.get("metadata").get("name").flaw("a name must be text, and not empty"));
    }
    if policy.annotation(NO_TEMPLATES) != Some("true") && any_text(&body, &|it| it.contains("{{")) {
        return Err(part.flaw(format!(
            "Go templates in policies are not supported. Use `${{{{ … }}}}`, or annotate the \
             `ConfigurationPolicy` with `{NO_TEMPLATES}: \"true\"` to keep the braces as text"
        )));
    }
    check_address(&body).map_err(|cause| part.flaw(cause))?;
    if Key::of(&body).is_secret() {
        encode_secret(&mut body).map_err(|cause| part.flaw(cause))?;
    }
    Ok(body)
}

impl Part<'_> {
    fn get(&self, key: &str) -> Self {
        Self { path: child(&self.path, key), value: self.value.member(key) }
    }

    fn flaw(&self, cause: impl Into<String>) -> Flaw {
        Flaw { path: self.path.clone(), cause: cause.into() }
    }

    fn items(&self) -> Result<Vec<Self>, Flaw> {
        let name = self.path.rsplit('.').next().unwrap_or_default();
        let items = self
            .value
            .as_array()
            .ok_or_else(|| self.flaw(format!("expected the list `{name}`")))?;
        let part = |(index, value)| Self { path: child(&self.path, index), value };
        Ok(items.iter().enumerate().map(part).collect())
    }

    /// Refuses every other key, since a policy with a part left out would judge wrongly.
    fn only(&self, known: &[&str]) -> Result<(), Flaw> {
        let mut given = members(self.value).filter(|(_, value)| !is_empty(value));
        match given.find(|(key, _)| !known.contains(&key.as_str())) {
            Some((key, _)) => Err(self.get(key).flaw(format!("{} is not supported", quoted(key)))),
            None => Ok(()),
        }
    }

    /// Any letter case will do.
    fn choice<C: Copy>(&self, choices: &[(&str, C)]) -> Result<Option<C>, Flaw> {
        let Some(text) = self.parsed::<String>()?.filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        chosen.map(|(_, choice)| Some(*choice)).ok_or_else(|| {
            let names = stackhook_domain::problem::listed(choices.iter().map(|(name, _)| *name));
            self.flaw(format!("{} is not supported. Choose from {names}", quoted(&text)))
        })
    }

    fn parsed<T: DeserializeOwned>(&self) -> Result<Option<T>, Flaw> {
        serde_json::from_value(self.value.clone()).map_err(|error| self.flaw(error.to_string()))
    }
}
