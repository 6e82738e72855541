//! What Argo CD's and Helm's annotations ask of a sync.

use serde_json::Value as Json;
use stackhook_domain::problem::quoted;

use crate::json::Lookup;

const WAVE: &str = "argocd.argoproj.io/sync-wave";
const HOOK: &str = "argocd.argoproj.io/hook";
const HOOK_DELETION: &str = "argocd.argoproj.io/hook-delete-policy";
/// Holds `Prune=false`, `Delete=false` and `Force=true`.
pub(crate) const OPTIONS: &str = "argocd.argoproj.io/sync-options";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const HELM_HOOK_DELETION: &str = "helm.sh/hook-delete-policy";
const HELM_KEEP: &str = "helm.sh/resource-policy";

/// The parts of a sync and of a deletion, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Before the manifests.
    PreSync,
    /// With the manifests.
    Sync,
    /// Once all is healthy.
    PostSync,
    /// After a failure.
    SyncFail,
    /// Before the instance is deleted.
    PreDelete,
    /// After that.
    PostDelete,
}

/// Which syncs a hook runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// All of them.
    Any,
    /// Those up to the first that succeeds.
    Install,
    /// The later ones.
    Upgrade,
}

/// An object that runs during a sync, instead of being kept as the sources have it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hook {
    /// When it runs. With no phase it never does.
    pub phases: Vec<(Phase, Occasion)>,
    /// Whether the last run's object is deleted first.
    pub delete_before: bool,
    /// Whether it is deleted once its phase has succeeded.
    pub delete_on_success: bool,
    /// Whether it is deleted once its phase has failed.
    pub delete_on_failure: bool,
}

/// How one object is synced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// Lower waves are healthy before higher ones start.
    pub wave: i32,
    /// `None` for an ordinary object.
    pub hook: Option<Hook>,
    /// Whether it may be deleted and made again to change a field that cannot change.
    pub force: bool,
    /// Whether it stays when it leaves the sources.
    pub outlives_sources: bool,
    /// Whether it stays when the instance is deleted.
    pub outlives_instance: bool,
}

impl Rules {
    /// Reads the annotations of `body`, or says which one is wrong.
    pub fn of(body: &Json) -> Result<Self, String> {
        let option = |wanted: &str| words(body, OPTIONS).any(|option| option == wanted);
        let kept = body.annotation(HELM_KEEP) == Some("keep");
        Ok(Self {
            wave: wave(body)?,
            hook: hook(body)?,
            force: option("Force=true"),
            outlives_sources: kept || option("Prune=false") || option("Prune=confirm"),
            outlives_instance: kept || option("Delete=false") || option("Delete=confirm"),
        })
    }

    /// Whether the object is never sent.
    pub fn is_skipped(&self) -> bool {
        self.hook.as_ref().is_some_and(|hook| hook.phases.is_empty())
    }
}

fn words<'a>(body: &'a Json, key: &str) -> impl Iterator<Item = &'a str> {
    let list = body.annotation(key).unwrap_or_default();
    list.split(',').map(str::trim).filter(|word| !word.is_empty())
}

fn wave(body: &Json) -> Result<i32, String> {
    let written = [WAVE, HELM_WEIGHT].map(|key| (key, body.at("metadata.annotations").member(key)));
    let Some((key, value)) = written.into_iter().find(|(_, value)| !value.is_null()) else {
        return Ok(0);
    };
    (value.as_str().and_then(|text| text.trim().parse().ok()))
        .ok_or_else(|| format!("`{key}` must be a whole number in quotes, such as \"-1\""))
}

fn hook(body: &Json) -> Result<Option<Hook>, String> {
    let Some(key) = [HOOK, HELM_HOOK].into_iter().find(|key| words(body, key).next().is_some())
    else {
        return Ok(None);
    };
    let mut hook = Hook::default();
    for word in words(body, key) {
        hook.phases.push(match word {
            "PreSync" => (Phase::PreSync, Occasion::Any),
            "Sync" => (Phase::Sync, Occasion::Any),
            "PostSync" => (Phase::PostSync, Occasion::Any),
            "SyncFail" => (Phase::SyncFail, Occasion::Any),
            "PreDelete" | "pre-delete" => (Phase::PreDelete, Occasion::Any),
            "PostDelete" | "post-delete" => (Phase::PostDelete, Occasion::Any),
            "pre-install" => (Phase::PreSync, Occasion::Install),
            "pre-upgrade" => (Phase::PreSync, Occasion::Upgrade),
            "post-install" => (Phase::PostSync, Occasion::Install),
            "post-upgrade" => (Phase::PostSync, Occasion::Upgrade),
            "crd-install" => return Ok(None),
            "Skip" => return Ok(Some(Hook::default())),
            // Tests and rollbacks are commands of Helm's own, and Helm ignores unknown words.
            _ if key == HELM_HOOK => continue,
            _ => return Err(format!("`{key}` has the unknown phase {}", quoted(word))),
        });
    }
    for word in words(body, HOOK_DELETION).chain(words(body, HELM_HOOK_DELETION)) {
        match word {
            "BeforeHookCreation" | "before-hook-creation" => hook.delete_before = true,
            "HookSucceeded" | "hook-succeeded" => hook.delete_on_success = true,
            "HookFailed" | "hook-failed" => hook.delete_on_failure = true,
            _ if key == HELM_HOOK => {}
            _ => return Err(format!("`{HOOK_DELETION}` has the unknown policy {}", quoted(word))),
        }
    }
    // A Job or Pod that is left over would not run again.
    let runs_once = matches!(body.text("kind"), "Job" | "Pod");
    hook.delete_before |= runs_once || !(hook.delete_on_success || hook.delete_on_failure);
    Ok(Some(hook))
}
