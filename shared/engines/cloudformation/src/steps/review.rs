//! From a change set, or from the sources alone, to a plan.

use futures::FutureExt as _;
use futures::future::BoxFuture;
use stackhook_aws::Fault;
use stackhook_domain::plan::{Action, Effect};
use stackhook_driver::ports::engine::{Mode, Purpose, Step};

use super::state::{Aim, Draft, Finish, State, Task};
use super::{Work, act, poll};
use crate::api::Stage;
use crate::decide::change_set::{ChangeSet, Changes, Progress};
use crate::decide::ending::way_forward;
use crate::decide::plan::{Drawn, Evidence, Facts, Ground, is_policy_set, wanted_policy};
use crate::decide::schemas::{Schemas, registered_as};
use crate::decide::stack::{Mark, Stack, Standing, Status};
use crate::decide::unquotable::Unquotable;
use crate::decide::wanted::Wanted;
use crate::model::{Package, Template};

const NOTHING_TO_REDEPLOY: &str = "CloudFormation finds nothing to deploy: the stack has this \
    template and these values. It resolves a `{{resolve:…}}` secret again only when its resource \
    changes, and only `drift: heal` puts back a resource that was changed by hand.";

/// What is being planned.
pub(super) struct Subject<'a> {
    pub(super) draft: Draft,
    /// The stack, unless there is none or it is empty.
    pub(super) stack: Option<&'a Stack>,
    /// Its template, if that has been read already.
    pub(super) earlier: Option<&'a str>,
    /// What goes with it, if it is a wreck.
    pub(super) remains: Vec<Action>,
    pub(super) package: &'a Package,
    pub(super) wanted: &'a Wanted,
}

impl Work<'_> {
    /// The plan of a change set that is complete. Only one that may be executed is kept.
    pub(super) async fn review(&self, subject: Subject<'_>, set: ChangeSet) -> Result<Step, Fault> {
        let Subject { draft, stack, package, wanted, .. } = subject;
        let standing = stack.map_or(Standing::Vacant, |stack| stack.status.standing());
        let is_empty = set.progress == Progress::Empty;
        if let Some(stack) = stack.filter(|_| is_empty && standing == Standing::Halfway) {
            return Err(Fault::permanent(way_forward(&stack.status, self.name())));
        }
        let empty =
            Mark { id: set.stack_id.clone(), status: Status::new(Status::EMPTY), updated: None };
        let evidence = if is_empty {
            Evidence::NoChanges
        } else {
            let at = self.names(draft.round).change_set(draft.place);
            let parameters = set.parameters.clone();
            let is_whole = set.is_valued && set.adds_all_of(&package.template);
            let changes = self.changes(Some(&at.stack), &at.name, set, is_whole).await?;
            let Some(changes) = changes else {
                return self.start_over(draft, draft.place).await;
            };
            Evidence::Changes { changes: Changes { sealed: draft.sealed, ..changes }, parameters }
        };
        let Drawn { mut plan, secret_outputs, sets_policy, .. } =
            self.draw(subject, evidence).await?;
        if is_empty && self.job.mode == Mode::Redeploy {
            plan.warnings.push(NOTHING_TO_REDEPLOY.to_owned());
        }

        let mut memo = wanted.memo(&self.spec, &package.template, self.outside().await?.versions());
        memo.inherited = package.inherited.clone();
        let unquotable = Unquotable::of(&self.spec, stack, Some(&package.template));
        let finish = Finish { memo: Box::new(memo), secret_outputs, sets_policy, unquotable };
        let (round, before) = (draft.round, stack.map_or(empty, Stack::mark));
        let state = match standing {
            _ if self.job.purpose == Purpose::Plan => State::Shown,
            Standing::Wrecked => State::Ready(Task { round, before, aim: Aim::Clear }),
            _ if is_empty => State::InPlace { round, stack: before, finish },
            _ => {
                let state = State::Ready(Task { round, before, aim: Aim::Deploy(finish) });
                if draft.agreed && plan.effect == Effect::Create {
                    return Ok(act(state));
                }
                return Ok(Step::Planned { state: state.stored(), plan });
            }
        };
        if !self.tidy_beside(draft, stack).await? {
            return Ok(poll(State::Drafting(draft)));
        }
        Ok(Step::Planned { state: state.stored(), plan })
    }

    /// The plan of a stack for which no change set can be made, for the reason `why`.
    pub(super) async fn review_sources(
        &self,
        subject: Subject<'_>,
        why: String,
    ) -> Result<Step, Fault> {
        let Subject { draft, stack, .. } = subject;
        if !self.tidy_beside(draft, stack).await? {
            return Ok(poll(State::Drafting(draft)));
        }
        let plan = self.draw(subject, Evidence::SourcesOnly(why)).await?.plan;
        // An apply gets here only with a stack that is stuck or wrecked.
        let state = match stack.filter(|_| self.job.purpose == Purpose::Apply) {
            Some(stack) => {
                let is_stuck = stack.status.standing() == Standing::Stuck;
                let aim = if is_stuck { Aim::Unstick } else { Aim::Clear };
                State::Ready(Task { round: draft.round, before: stack.mark(), aim })
            }
            None => State::Shown,
        };
        Ok(Step::Planned { state: state.stored(), plan })
    }

    /// Completes `set` with its other description, unless it `is_whole`, and with its nested change
    /// sets. `None` if one has gone.
    fn changes<'a>(
        &'a self,
        stack: Option<&'a str>,
        name: &'a str,
        set: ChangeSet,
        is_whole: bool,
    ) -> BoxFuture<'a, Result<Option<Changes>, Fault>> {
        async move {
            let other = if is_whole || (!set.is_valued && set.changes.is_empty()) {
                Vec::new()
            } else {
                let other = self.api.describe(stack, name, !set.is_valued).await?;
                let Some(other) = other else { return Ok(None) };
                other.changes
            };
            let (valued, plain) =
                if set.is_valued { (set.changes, other) } else { (other, set.changes) };
            let mut changes = Changes { plain, valued, ..Changes::default() };
            for change in changes.plain.iter().chain(&changes.valued) {
                let is_new = !changes.nested.contains_key(&change.name);
                let Some(id) = change.nested.as_deref().filter(|_| is_new) else { continue };
                let Some(set) = self.api.describe(None, id, false).await? else { return Ok(None) };
                let Some(nested) = self.changes(None, id, set, false).await? else {
                    return Ok(None);
                };
                changes.nested.insert(change.name.clone(), nested);
            }
            Ok(Some(changes))
        }
        .boxed()
    }

    async fn draw(&self, subject: Subject<'_>, evidence: Evidence) -> Result<Drawn, Fault> {
        let Subject { draft, stack, earlier, remains, package, wanted } = subject;
        let ground = match stack.cloned() {
            None => Ground::Vacant,
            Some(stack) if stack.status.standing() == Standing::Wrecked => {
                Ground::Wreck { stack, remains }
            }
            Some(stack) => {
                let is_empty = matches!(evidence, Evidence::NoChanges);
                let template = if is_empty && wanted.is_certain() {
                    None
                } else if let Some(text) = earlier {
                    Template::read("the live template", text.as_bytes()).ok()
                } else {
                    self.api.template(&stack.id, Stage::Original).await?
                };
                // A deployment takes the memo's word; with nothing to deploy there is time to ask.
                let policy = match wanted_policy(&self.spec, self.memo.as_ref()) {
                    Some(set) if !is_empty && is_policy_set(set, self.memo.as_ref()) => {
                        Some(set.to_owned())
                    }
                    Some(_) => self.api.policy(&stack.id).await?,
                    None => None,
                };
                Ground::Live { stack, template, policy }
            }
        };
        let facts = Facts {
            identity: self.job.identity,
            spec: &self.spec,
            package,
            wanted,
            memo: self.memo.as_ref(),
            masker: self.outside().await?.masker(),
            planned_as: &self.names(draft.round).change_set(draft.place).stack,
            ground,
            evidence,
        };
        // Drawn without schemas, a plan guesses the worst, and so names every type worth asking.
        let mut drawn = facts.draw(&Schemas::default());
        if !drawn.guessed.is_empty() {
            drawn = facts.draw(&self.schemas(&drawn).await?);
        }
        self.check_exports(&mut drawn).await?;
        Ok(drawn)
    }

    async fn schemas(&self, drawn: &Drawn) -> Result<Schemas, Fault> {
        let mut known = self.engine.schemas.lock().await;
        let mut schemas = Schemas::default();
        for kind in &drawn.guessed {
            let Some(registered) = registered_as(kind) else { continue };
            if !known.contains_key(registered) {
                known.insert(registered.to_owned(), self.api.replacing(registered).await?);
            }
            schemas.0.extend(known.get(registered).cloned().flatten().map(|s| (kind.clone(), s)));
        }
        Ok(schemas)
    }

    /// CloudFormation would accept the change set, and fail only when it is executed.
    async fn check_exports(&self, drawn: &mut Drawn) -> Result<(), Fault> {
        let mut refusals = Vec::new();
        for threat in &drawn.threats {
            if !threat.certain && self.job.purpose == Purpose::Apply {
                continue;
            }
            let importers = self.api.importers(&threat.export).await?;
            if !importers.is_empty() {
                let list = if threat.certain { &mut refusals } else { &mut drawn.plan.warnings };
                list.push(threat.explain(&importers));
            }
        }
        if refusals.is_empty() { Ok(()) } else { Err(Fault::permanent(refusals.join(" "))) }
    }
}
