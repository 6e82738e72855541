//! Judges a cluster by policies, and repairs what they enforce.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::drift::Drift;
use stackhook_domain::plan::{Effect, Plan};
use stackhook_domain::problem::quoted;
use stackhook_kubernetes::object::Key;
use stackhook_kubernetes::policy::{self, Fault, Mode, Rule, Violation};
use stackhook_kubernetes::spec::Spec;
use stackhook_kubernetes::survey::Seen;
use stackhook_kubernetes::{Kind, Lookup, UNKNOWN};

use super::api::{Api, Pass, Write, core};
use super::patience::Patience;
use super::render::Sources;
use crate::context::Context;
use crate::tool::{Error, Result};

/// Not the manager of applies, since a policy owns nothing.
const MANAGER: &str = "stackhook-policy";
/// An object that needs more repairs than this in one apply is being changed back.
const MOST_REPAIRS: usize = 5;

/// The rules of one instance.
pub(super) struct Policies(Vec<Rule>);

/// The objects that a plan showed as deleted, by `uid`. An apply deletes no others.
pub(super) struct Condemned(BTreeSet<String>);

/// What one look at the cluster found.
#[derive(Default)]
struct Findings {
    /// Each with its kind, if the cluster has that.
    violations: Vec<(Violation, Option<Kind>)>,
    /// What the job may not read.
    unchecked: Vec<String>,
}

impl Policies {
    pub(super) async fn read(cx: &Context, spec: &Spec, mode: Option<Mode>) -> Result<Self> {
        let sources = Sources::open(cx, spec, None).await?;
        let mut rules = Vec::new();
        for (file, document) in sources.documents(true).await? {
            let found = policy::rules(&document, mode);
            let refuse = |it: policy::Flaw| format!("In {file}, at `{}`: {}.", it.path, it.cause);
            rules.extend(found.map_err(refuse).map_err(Error::Failed)?);
        }
        Ok(Self(rules))
    }

    pub(super) async fn plan(&self, cx: &Context, api: &Api) -> Result<(Plan, Condemned)> {
        let findings = self.evaluate(cx, api).await?;
        let mut plan = Plan { warnings: findings.warnings(), ..Plan::default() };
        let mut condemned = BTreeSet::new();
        for (violation, kind) in findings.violations.iter().filter(|(it, _)| it.repairs) {
            plan.actions.push(violation.action(kind.as_ref(), &|text| cx.has_secret(text)));
            if let Fault::Present(live) = &violation.fault {
                condemned.insert(live.text("metadata.uid").to_owned());
            }
        }
        // A policy is there to change what others made, so its first apply is no adoption.
        plan.effect = match cx.order().memo {
            _ if plan.actions.is_empty() => Effect::Nothing,
            None => Effect::Create,
            Some(_) => Effect::Update,
        };
        Ok((plan, Condemned(condemned)))
    }

    pub(super) async fn drift(&self, cx: &Context, api: &Api) -> Result<Drift> {
        let Findings { violations, unchecked } = self.evaluate(cx, api).await?;
        let drifted = violations.iter().map(|(it, _)| it.drifted(&|text| cx.has_secret(text)));
        Ok(Drift { resources: drifted.collect(), unchecked })
    }

    /// Repairs until a look finds nothing more to repair. Gives the violations that are left.
    pub(super) async fn enforce(
        &self,
        cx: &Context,
        api: &Api,
        spec: &Spec,
        Condemned(condemned): Condemned,
    ) -> Result<Vec<String>> {
        let mut patience = Patience::new(cx, spec.health_seconds);
        let mut repairs = BTreeMap::<Key, usize>::new();
        loop {
            let mut findings = self.evaluate(cx, api).await?;
            let mut lacking = Vec::new();
            for (violation, kind) in findings.violations.iter_mut().filter(|(it, _)| it.repairs) {
                let uid = violation.live().text("metadata.uid");
                if matches!(violation.fault, Fault::Present(_)) && !condemned.contains(uid) {
                    violation.repairs = false;
                    continue;
                }
                let key = &violation.key;
                let lack = repair(cx, api, violation, kind.as_ref()).await?;
                let count = repairs.entry(key.clone()).or_default();
                *count += usize::from(lack.is_none());
                if *count > MOST_REPAIRS + self.0.len() {
                    return Err(Error::Failed(format!(
                        "{violation} Each repair is undone, by another rule or by a controller."
                    )));
                }
                lacking
                    .push(format!("{key}: {}", lack.as_deref().unwrap_or("it was just repaired")));
            }
            if lacking.is_empty() {
                return Ok(findings.warnings());
            }
            patience.wait(&lacking).await?;
            api.forget_kinds();
        }
    }

    async fn evaluate(&self, cx: &Context, api: &Api) -> Result<Findings> {
        let mut findings = Findings::default();
        let namespaces = match self.0.iter().any(Rule::selects_namespaces) {
            true => api.list(cx, (&core("namespaces", false), "Namespace"), "", None).await?,
            false => None,
        };
        for rule in &self.0 {
            let key = rule.key();
            let kind = api.kind(cx, rule.definition.text("apiVersion"), &key.kind).await?;
            let places: Vec<&str> = match (&kind, &namespaces) {
                _ if key.full_name().contains(UNKNOWN) => {
                    findings.skip(cx, rule, &key)?;
                    continue;
                }
                // Objects that exist under another version would pass unseen.
                (None, _) if api.any_version(cx, &key).await?.is_some() => {
                    let version = quoted(rule.definition.text("apiVersion"));
                    return Err(flawed(
                        rule,
                        &format!("has {key} in {version}, which the cluster does not serve"),
                    ));
                }
                (Some(kind), _) if !kind.namespaced => vec![""],
                (_, Some(all)) if rule.selects_namespaces() => all
                    .iter()
                    .filter(|it| rule.holds_in(it))
                    .map(|it| it.text("metadata.name"))
                    .collect(),
                (_, None) if rule.selects_namespaces() => {
                    findings.skip(cx, rule, &Key { namespace: "*".to_owned(), ..key })?;
                    continue;
                }
                (Some(_), _) if key.namespace.is_empty() => {
                    return Err(flawed(
                        rule,
                        &format!("needs a `namespaceSelector` or a namespace for {key}"),
                    ));
                }
                _ => vec![&key.namespace],
            };
            for namespace in places {
                findings.judge(cx, api, rule, kind.as_ref(), namespace).await?;
            }
        }
        Ok(findings)
    }
}

impl Findings {
    async fn judge(
        &mut self,
        cx: &Context,
        api: &Api,
        rule: &Rule,
        kind: Option<&Kind>,
        namespace: &str,
    ) -> Result<()> {
        let key = Key { namespace: namespace.to_owned(), ..rule.key() };
        let live = match kind {
            None => Some(Vec::new()),
            Some(kind) if key.name.is_empty() => {
                api.list(cx, (kind, &key.kind), namespace, None).await?
            }
            Some(kind) => match api.see(cx, kind, &key).await? {
                Seen::Present(live) => Some(vec![live]),
                Seen::Absent => Some(Vec::new()),
                Seen::Forbidden => None,
            },
        };
        let Some(live) = live else { return self.skip(cx, rule, &key) };
        for violation in rule.judge(namespace, &live) {
            // With the right to write, the server can tell a real difference from a default.
            let result = match (&violation.fault, kind) {
                (Fault::Differs { mended, .. }, Some(kind))
                    if !mended.to_string().contains(UNKNOWN) =>
                {
                    let how = Write::Replace(MANAGER);
                    api.write(cx, (kind, &violation.key), how, mended, Pass::Dry).await.ok()
                }
                _ => None,
            };
            let left = match result {
                Some(result) => violation.given(&result),
                None => Some(violation),
            };
            self.violations.extend(left.map(|violation| (violation, kind.cloned())));
        }
        Ok(())
    }

    /// A rule that is enforced never passes because it could not be checked.
    fn skip(&mut self, cx: &Context, rule: &Rule, key: &Key) -> Result<()> {
        if rule.mode == Mode::Enforce && cx.order().purpose.writes() {
            return Err(flawed(rule, &format!("is about {key}, which the job may not read")));
        }
        self.unchecked.push(format!("{} {}", key.type_name(), key.full_name()));
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let left =
            self.violations.iter().filter(|(it, _)| !it.repairs).map(|(it, _)| it.to_string());
        left.chain(self.unchecked.iter().map(|it| format!("{} is unchecked.", quoted(it))))
            .collect()
    }
}

fn flawed(rule: &Rule, cause: &str) -> Error {
    Error::Failed(format!("The policy {} {cause}.", quoted(&rule.policy)))
}

/// Makes one attempt, and says why it has to wait if it does.
async fn repair(
    cx: &Context,
    api: &Api,
    Violation { key, fault, .. }: &Violation,
    kind: Option<&Kind>,
) -> Result<Option<String>> {
    let Some(kind) = kind else { return Ok(Some("the cluster does not have its kind yet".into())) };
    let (how, body) = match fault {
        Fault::Present(live) if live.has("metadata.deletionTimestamp") => {
            return Ok(Some("it is being deleted".to_owned()));
        }
        Fault::Present(live) => {
            api.delete(cx, kind, key, live.text("metadata.uid")).await?;
            cx.log(&format!("Deleted {key}"));
            return Ok(None);
        }
        Fault::Missing(body) => (Write::Create(MANAGER), body),
        Fault::Differs { mended, .. } => (Write::Replace(MANAGER), mended),
    };
    match api.write(cx, (kind, key), how, body, Pass::Real).await {
        Ok(_) => {
            cx.log(&format!("Repaired {key}"));
            Ok(None)
        }
        // A later rule may make its namespace.
        Err(fault) if fault.is_premature() || fault.code() == Some(404) => {
            Ok(Some(fault.doing("repair it").to_string()))
        }
        Err(fault) => Err(fault.doing(format_args!("repair {key}"))),
    }
}
