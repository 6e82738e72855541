//! The part of a config that binds later changes: its rules, and where its targets are.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::fleet::{DISCOVERED_BY, Discovery};
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::rules::{Labels, Removed, RuleBook, Rules, Setting};
use stackhook_domain::workspace::{Instance, Workspace};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Charter {
    targets: BTreeMap<String, Place>,
    rule_book: RuleBook,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Place {
    account: String,
    region: String,
    /// `None` is the default branch.
    branch: Option<String>,
    after: Vec<String>,
    labels: Labels,
}

impl Charter {
    pub(super) fn of(workspace: &Workspace) -> Self {
        let targets = workspace.targets.iter().map(|(name, target)| {
            let place = Place {
                account: target.account.clone(),
                region: target.region.clone(),
                branch: target.branch.clone(),
                after: target.after.clone(),
                labels: target.labels.clone(),
            };
            (name.clone(), place)
        });
        Self { targets: targets.collect(), rule_book: workspace.rule_book.clone() }
    }

    /// The branches that targets name.
    pub(super) fn branches(&self) -> impl Iterator<Item = &str> {
        self.targets.values().filter_map(|place| place.branch.as_deref())
    }

    pub(super) fn is_followed(&self, branch: &str) -> bool {
        self.branches().any(|followed| followed == branch)
    }

    pub(crate) fn has_target(&self, target: &str) -> bool {
        self.targets.contains_key(target)
    }

    /// Whether `target` was discovered, and its entry in `workspace` no longer stands for it.
    pub(super) fn has_lost(&self, target: &str, workspace: &Workspace) -> bool {
        self.lost_by(target, workspace).is_some()
    }

    /// The `discover` in `workspace` that stood for `target`, and no longer does.
    pub(super) fn lost_by<'w>(
        &self,
        target: &str,
        workspace: &'w Workspace,
    ) -> Option<&'w Discovery> {
        let entry = self.targets.get(target)?.labels.get(DISCOVERED_BY)?;
        workspace.discoveries.get(entry).filter(|_| !workspace.targets.contains_key(target))
    }

    /// The branch that `target` follows, if it names one.
    pub(super) fn branch_of(&self, target: &str) -> Option<&str> {
        self.targets.get(target)?.branch.as_deref()
    }

    /// The targets that `branch`, whose config this is, may deploy to.
    ///
    /// `default` is the default branch's charter, unless `branch` is the default one. A branch
    /// cannot grant itself a target.
    pub(super) fn targets_of(&self, branch: &str, default: Option<&Self>) -> BTreeSet<String> {
        let follows = |name: &String, place: &Place| match default {
            None => place.branch.as_deref().is_none_or(|followed| followed == branch),
            Some(default) => default.targets.get(name).is_some_and(|granted| {
                granted.branch.as_deref() == Some(branch)
                    && (&granted.account, &granted.region) == (&place.account, &place.region)
            }),
        };
        let targets = self.targets.iter().filter(|(name, place)| follows(name, place));
        targets.map(|(name, _)| name.clone()).collect()
    }

    /// The targets on which a commit must be live before it comes to `target`.
    pub(super) fn before<'a>(&'a self, target: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut open) = (BTreeSet::new(), vec![target]);
        while let Some(target) = open.pop() {
            let earlier = self.targets.get(target).into_iter().flat_map(|place| &place.after);
            open.extend(earlier.map(String::as_str).filter(|name| found.insert(*name)));
        }
        found
    }

    /// Why `target` cannot be deployed in order, if one that it comes after is not among `ours`.
    pub(super) fn disorder(&self, target: &str, ours: &BTreeSet<String>) -> Option<String> {
        let other = self.before(target).into_iter().find(|earlier| !ours.contains(*earlier))?;
        Some(format!(
            "The target {target} is `after` {other}, which follows another branch. Let both follow \
             one branch, or remove the `after`."
        ))
    }

    pub(super) fn asks_for_approvals(&self) -> bool {
        let mut settings = self.rule_book.0.iter().flat_map(|rule| &rule.settings);
        settings.any(|setting| matches!(setting, Setting::Approvals(needed) if *needed > 0))
    }

    /// The rules that it gives to an instance of this name.
    pub(super) fn rules_for(&self, instance: &InstanceId) -> Rules {
        let labels = self.targets.get(instance.target()).map(|place| &place.labels);
        self.rule_book.rules_for(instance, labels.unwrap_or(&Labels::new()))
    }

    /// The rules that `workspace` and `charters` give to an instance that the first no longer has.
    /// If its target is gone too, the labels are those that `former` knew.
    pub(super) fn rules_of_removed(
        workspace: &Workspace,
        instance: &InstanceId,
        former: Option<&Self>,
        charters: &[&Self],
    ) -> Rules {
        let now = workspace.targets.get(instance.target()).map(|target| &target.labels);
        let then = || Some(&former?.targets.get(instance.target())?.labels);
        let none = Labels::new();
        let start = match has_moved(workspace, instance) {
            true => Rules { removed: Removed::Delete, ..Rules::default() },
            false => Rules::default(),
        };
        let own = now.or_else(then).unwrap_or(&none);
        let own = workspace.rule_book.overriding(start.clone(), instance, own);
        let mut rules = charters.iter().fold(own, |rules, charter| {
            let labels = charter.targets.get(instance.target()).map_or(&none, |it| &it.labels);
            rules.strictest(&charter.rule_book.overriding(start.clone(), instance, labels))
        });
        // It may be out of reach for good, and a deletion would then fail for ever.
        if former.is_some_and(|former| former.has_lost(instance.target(), workspace)) {
            rules.removed = Removed::Keep;
        }
        rules
    }

    /// `rules`, tightened by what this charter says of `instance`, which was called `former` in it.
    pub(super) fn bind(
        &self,
        rules: &Rules,
        instance: &Instance,
        former: Option<&InstanceId>,
    ) -> Rules {
        self.bind_at(rules, &instance.id, &instance.identity, former)
    }

    /// Like [`Charter::bind`], for the instance `id` at `identity`.
    pub(super) fn bind_at(
        &self,
        rules: &Rules,
        id: &InstanceId,
        identity: &Identity,
        former: Option<&InstanceId>,
    ) -> Rules {
        let is_at = |place: &Place| {
            place.account == identity.account() && place.region == identity.region()
        };
        let mut names = vec![id.clone()];
        names.extend(former.cloned());
        if former.is_none() && !self.targets.get(id.target()).is_some_and(is_at) {
            // Otherwise a new name for production's account and region would escape its rules.
            let neighbours = self.targets.iter().filter(|(_, place)| is_at(place));
            names.extend(neighbours.map(|(target, _)| InstanceId::of(id.stack(), target)));
        }
        names.iter().fold(rules.clone(), |rules, name| rules.strictest(&self.rules_for(name)))
    }
}

/// Whether `placement` has taken `instance` off a target that is still there. It is then deleted,
/// unless a rule says `removed: keep`.
pub(super) fn has_moved(workspace: &Workspace, instance: &InstanceId) -> bool {
    !workspace.movable_copies(instance.stack()).is_empty()
        && workspace.targets.contains_key(instance.target())
        && workspace.get(instance).is_none()
}
