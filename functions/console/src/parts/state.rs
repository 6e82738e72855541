//! States, as a word and a colour.

use askama::Template;
use askama::filters::HtmlSafe;
use stackhook_domain::policy::{POLICY_STACK, Standing};
use stackhook_domain::report::text::{code, cut};
use stackhook_domain::report::{self, Gate, Stage, Voice, Wait};
use stackhook_driver::console::Brief;
use stackhook_driver::history::Verdict;

use super::Prose;

const LONGEST_CAUSE: usize = 4000;

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    Bad,
    Wait,
    Busy,
    Note,
    Idle,
    Good,
}

impl Tone {
    pub(crate) fn class(&self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Wait => "wait",
            Self::Busy => "busy",
            Self::Note => "note",
            Self::Idle => "idle",
            Self::Good => "good",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Template)]
#[template(source = r#"<span class="state {{ tone.class() }}">{{ word }}</span>"#, ext = "html")]
pub(crate) struct Badge {
    pub tone: Tone,
    pub word: &'static str,
}

impl HtmlSafe for Badge {}

impl From<(Tone, &'static str)> for Badge {
    fn from((tone, word): (Tone, &'static str)) -> Self {
        Self { tone, word }
    }
}

impl From<&Stage> for Badge {
    fn from(stage: &Stage) -> Self {
        Self::from(match stage {
            Stage::Failed(_) => (Tone::Bad, "failed"),
            Stage::Behind(_) => (Tone::Bad, "behind"),
            Stage::Cancelled => (Tone::Bad, "cancelled"),
            Stage::Skipped(_) => (Tone::Idle, "skipped"),
            Stage::Gated(_) => (Tone::Wait, "to confirm"),
            Stage::Waiting(Wait::Instance(_) | Wait::Target(_)) => (Tone::Idle, "waiting"),
            Stage::Waiting(_) if stage.is_parked() => (Tone::Wait, "waiting"),
            Stage::Waiting(_) => (Tone::Busy, "queued"),
            Stage::Planning(_) => (Tone::Busy, "planning"),
            Stage::Applying(_) => (Tone::Busy, "applying"),
            Stage::Planned => (Tone::Good, "planned"),
            Stage::Kept => (Tone::Idle, "kept"),
            Stage::Applied | Stage::UpToDate => (Tone::Good, "live"),
            Stage::Pinned(_) | Stage::WorkTree(_) => (Tone::Note, "pinned"),
        })
    }
}

impl From<report::Standing> for Badge {
    fn from(standing: report::Standing) -> Self {
        Self::from(match standing {
            report::Standing::Moving => (Tone::Busy, "running"),
            report::Standing::Parked => (Tone::Wait, "waiting"),
            report::Standing::Failed => (Tone::Bad, "failed"),
            report::Standing::Succeeded => (Tone::Good, "succeeded"),
        })
    }
}

impl From<Verdict> for Badge {
    fn from(verdict: Verdict) -> Self {
        let tone = match verdict {
            Verdict::Succeeded => Tone::Good,
            Verdict::Failed => Tone::Bad,
            Verdict::Cancelled => Tone::Idle,
        };
        Self { tone, word: verdict.word() }
    }
}

impl From<Standing> for Badge {
    fn from(standing: Standing) -> Self {
        Self::from(match standing {
            Standing::Compliant => (Tone::Good, "compliant"),
            Standing::Waived => (Tone::Note, "waived"),
            Standing::Violated => (Tone::Wait, "violation"),
            Standing::Denied => (Tone::Bad, "denied"),
        })
    }
}

/// What a badge does not say of a stage.
pub(crate) fn describe(stage: &Stage, voice: &Voice) -> Option<Prose> {
    let text = match stage {
        Stage::Gated(Gate::Unshown(names)) if !names.is_empty() => {
            let names = report::text::some_of(names.iter().map(String::as_str), 10);
            format!("no request showed what happens to {names}")
        }
        Stage::Gated(gate) => gate.to_string(),
        Stage::Planning(Some(note)) | Stage::Applying(Some(note)) => code(note),
        Stage::Waiting(Wait::Turn) => return None,
        Stage::Waiting(_)
        | Stage::Behind(_)
        | Stage::Skipped(_)
        | Stage::Kept
        | Stage::Pinned(_)
        | Stage::WorkTree(_) => stage.describe(code, voice),
        _ => return None,
    };
    Some(Prose::of(&text))
}

/// A failure's cause, without its link to the bucket.
pub(crate) fn cause(text: &str) -> String {
    cut(report::split_log(text).0.trim_end(), LONGEST_CAUSE)
}

/// What people look for among a repository's instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flag {
    Failed,
    Waiting,
    Running,
    Drifted,
    Unchecked,
    Noncompliant,
    Held,
    Pinned,
    Frozen,
}

impl Flag {
    pub(crate) const ALL: [Self; 9] = [
        Self::Failed,
        Self::Waiting,
        Self::Running,
        Self::Drifted,
        Self::Unchecked,
        Self::Noncompliant,
        Self::Held,
        Self::Pinned,
        Self::Frozen,
    ];

    /// Its word is also its value in the query `show`.
    pub(crate) fn badge(self) -> Badge {
        Badge::from(match self {
            Self::Failed => (Tone::Bad, "failed"),
            Self::Waiting => (Tone::Wait, "waiting"),
            Self::Running => (Tone::Busy, "running"),
            Self::Drifted => (Tone::Wait, "drifted"),
            Self::Unchecked => (Tone::Idle, "unchecked"),
            Self::Noncompliant => (Tone::Wait, "noncompliant"),
            Self::Held => (Tone::Note, "held"),
            Self::Pinned => (Tone::Note, "pinned"),
            Self::Frozen => (Tone::Note, "frozen"),
        })
    }

    pub(crate) fn applies(self, brief: &Brief) -> bool {
        let (stage, found) = (&brief.stage, brief.drift.as_ref().map(|finding| &finding.result));
        let differs = matches!(found, Some(Ok(drift)) if !drift.resources.is_empty());
        // A policy on a cluster is a stack, and its drift is a violation.
        let is_policy = || {
            brief.instance.stack().starts_with(POLICY_STACK)
                && brief.identity.engine() == "kubernetes"
        };
        match self {
            Self::Failed => stage.is_bad(),
            Self::Waiting => !stage.is_good() && !stage.is_bad() && !stage.is_moving(),
            Self::Running => stage.is_moving(),
            Self::Drifted => differs && !is_policy(),
            Self::Unchecked => matches!(found, Some(Err(_))),
            Self::Noncompliant => brief.breach.is_some() || (differs && is_policy()),
            Self::Held => brief.held_by.is_some(),
            Self::Pinned => brief.pin.is_some(),
            Self::Frozen => brief.frozen,
        }
    }

    /// What is true of `brief` besides its stage.
    pub(crate) fn tags(brief: &Brief) -> Vec<Badge> {
        let tag = |flag: Self| match flag {
            Self::Failed | Self::Waiting | Self::Running => None,
            _ if !flag.applies(brief) => None,
            Self::Noncompliant => Some(brief.breach.unwrap_or(Standing::Violated).into()),
            _ => Some(flag.badge()),
        };
        Self::ALL.into_iter().filter_map(tag).collect()
    }
}
