//! Reads a commit again and again, until its fleet leaves nothing open.

use std::collections::BTreeMap;

use stackhook_domain::fleet::{Candidate, Choices, Discovery, Fleet, Placement, Room};
use stackhook_domain::ids::{InstanceId, Sha};
use stackhook_domain::problem::Location;
use stackhook_domain::reference::Reference;
use stackhook_domain::workspace::{CONFIG_FILE, Workspace};

use super::Surveys;
use crate::dispatch::charter::Charter;
use crate::dispatch::context::Context;
use crate::dispatch::inputs;
use crate::dispatch::library::Reading;
use crate::error::Result;
use crate::instance::Instances;

/// Each round settles one more level of placed stacks that need each other.
const MAX_ROUNDS: usize = 32;

/// What is to be read, and for whom.
#[derive(Clone, Copy)]
pub(in crate::dispatch) struct Course<'a> {
    /// The merge base, the head and the branch's tip; for one commit, that three times.
    pub commits: [&'a Sha; 3],
    /// Only stacks on targets that follow this branch are placed.
    pub branch: &'a str,
    /// The default branch's charter, if that is another branch.
    pub authority: Option<&'a Charter>,
    /// Choices that requests have shown. They come after the fleet's own, and before any new one.
    pub precedents: &'a [Choices],
    pub trust: Trust<'a>,
}

/// What may be surveyed.
#[derive(Clone, Copy)]
pub(in crate::dispatch) enum Trust<'a> {
    /// Anything.
    Branch,
    /// No cluster that takes a secret, unless it is reached as this workspace of the branch has it.
    Request(Option<&'a Workspace>),
    /// Nothing.
    Stranger,
}

/// A commit, and the fleet that it was read with.
pub(in crate::dispatch) struct Charted {
    pub reading: Reading,
    pub fleet: Fleet,
}

impl Surveys {
    /// Completes `fleet` for the course. `None` until the answers that it has asked for are in.
    pub(in crate::dispatch) async fn chart(
        &mut self,
        cx: &Context<'_>,
        course: Course<'_>,
        mut fleet: Fleet,
    ) -> Result<Option<Charted>> {
        let (mut picks, [_, head, _]) = (BTreeMap::new(), course.commits);
        let may_ask = !matches!(course.trust, Trust::Stranger);
        for _ in 0..MAX_ROUNDS {
            let reading = cx.library.merged(cx.repo(), course.commits, &fleet).await?;
            let Some(workspace) = reading.clone().workspace() else {
                return Ok(Some(Charted { reading, fleet }));
            };
            let mut next = Fleet { choices: fleet.choices.clone(), ..Fleet::default() };
            for (entry, Discovery { query, .. }) in &workspace.discoveries {
                let before = fleet.rosters.get(entry);
                let same = before.filter(|roster| roster.query == *query);
                if same.is_none() && may_ask && self.listing(query).is_none() {
                    self.list(cx, entry, query, head).await?;
                }
                let answer = self.listing(query).filter(|listing| listing.is_answered());
                let roster = same.cloned().or_else(|| Some(answer?.roster(before)));
                next.rosters.extend(roster.map(|roster| (entry.clone(), roster)));
            }
            if next.rosters.len() < workspace.discoveries.len() {
                return Ok(None);
            }
            if next.rosters == fleet.rosters {
                let open = self.choose(&workspace, course, &mut next.choices, &mut picks);
                if open.is_empty() && next.choices == fleet.choices {
                    return Ok(Some(Charted { reading, fleet }));
                } else if !open.is_empty() && !may_ask {
                    return Ok(None);
                }
                self.measure(cx, &workspace, &open, head).await?;
                if open.iter().any(|it| !self.rooms.contains_key(&it.probe.identity)) {
                    return Ok(None);
                }
            }
            fleet = next;
        }
        let at = Location::start_of(CONFIG_FILE, "");
        let problem = at.error("stacks with `placement` keep moving each other");
        let problem = problem.with_help("Let only the first of a chain of stacks have it.");
        Ok(Some(Charted { reading: Reading::Invalid(vec![problem]), fleet }))
    }

    /// Brings `choices` up to date as far as it can, and gives what has to be measured for more.
    fn choose(
        &self,
        workspace: &Workspace,
        course: Course<'_>,
        choices: &mut Choices,
        picks: &mut BTreeMap<String, u64>,
    ) -> Vec<Candidate> {
        let targets = Charter::of(workspace).targets_of(course.branch, course.authority);
        let mut ours = workspace.placements.clone();
        ours.retain(|_, Placement { candidates, .. }| {
            candidates.retain(|it| targets.contains(&it.target));
            !candidates.is_empty()
        });
        choices.retain(|stack, _| ours.contains_key(stack));
        let (mut open, mut changed) = (Vec::new(), false);
        let room = |it: &Candidate| self.room(it, workspace, course.trust);
        for waits in [false, true] {
            for (stack, placement) in ours.iter().filter(|(_, it)| it.waits == waits) {
                let all = [&*choices].into_iter().chain(course.precedents);
                let earlier: Vec<_> = all.filter_map(|choices| choices.get(stack)).collect();
                let mut lacking = placement.to_measure(&earlier);
                lacking.retain(|it| room(it).is_none());
                if !lacking.is_empty() {
                    open.extend(lacking.into_iter().cloned());
                    continue;
                }
                let known = |it: &Candidate| room(it).unwrap_or(Ok(Room::default()));
                let choice = placement.choose(&earlier, known, picks);
                changed |= choices.get(stack) != Some(&choice);
                choices.insert(stack.clone(), choice);
            }
            if changed || !open.is_empty() {
                break;
            }
        }
        open
    }

    /// `None` if it has yet to be measured.
    fn room(
        &self,
        candidate: &Candidate,
        workspace: &Workspace,
        trust: Trust<'_>,
    ) -> Option<std::result::Result<Room, String>> {
        let Candidate { target, probe, is_plain } = candidate;
        let is_reviewed = |branch: &Workspace| {
            branch.targets.get(target).zip(workspace.targets.get(target)).is_some_and(
                |(it, ours)| {
                    let place = (probe.identity.account(), probe.identity.region());
                    *is_plain && it.site == ours.site && (&*it.account, &*it.region) == place
                },
            )
        };
        if let Trust::Request(branch) = trust
            && probe.references.iter().any(Reference::is_secret)
            && !branch.is_some_and(is_reviewed)
        {
            return Some(Err("its token is not used before the merge, which chooses anew".into()));
        }
        self.rooms.get(&probe.identity).cloned()
    }

    async fn measure(
        &mut self,
        cx: &Context<'_>,
        workspace: &Workspace,
        candidates: &[Candidate],
        commit: &Sha,
    ) -> Result<()> {
        let unasked = candidates.iter().filter(|it| !self.is_asked(&it.probe));
        let unasked: BTreeMap<_, _> = unasked.map(|it| (&it.probe.identity, it)).collect();
        let references = unasked.values().flat_map(|it| &it.probe.references);
        let upstreams = references.filter_map(|reference| match reference {
            Reference::Output { instance, .. } => Some(workspace.get(instance)?.identity.clone()),
            _ => None,
        });
        let upstreams = upstreams.collect();
        let records = Instances::read(cx.platform, upstreams).await?;
        for Candidate { target, probe, .. } in Vec::from_iter(unasked.into_values()) {
            let output = |up: &_, key: &_| inputs::deployed(&records, cx.repo(), up, key);
            let values = inputs::supplied(workspace, &probe.references, commit, None, output);
            let asked = match inputs::missing(&values) {
                Some(_) => Err("the stack that makes its cluster is not deployed yet".to_owned()),
                None => {
                    self.ask(cx, probe, InstanceId::of("placement", target), commit, values).await?
                }
            };
            self.rooms.extend(asked.err().map(|cause| (probe.identity.clone(), Err(cause))));
        }
        Ok(())
    }
}
