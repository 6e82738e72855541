//! A button that someone pressed in the console. It is judged as a comment is, and what a comment
//! can ask for goes to its run as the same [`Instruction`].

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::command::{Command, Selection, Verb};
use stackhook_domain::digest::Hasher;
use stackhook_domain::ids::InstanceId;
use stackhook_domain::report::answer::Refusal;
use stackhook_domain::report::text::code;
use stackhook_domain::time::Timestamp;

use super::Dispatcher;
use super::access::Access;
use super::branch;
use super::context::Context;
use super::conversation::{Cue, Instruction, Page};
use super::preview::Preview;
use super::request::{self, RequestRecord};
use crate::console::{Pressed, RunName, Said, Wish};
use crate::error::{Error, Result};
use crate::history::{self, Entry, Found, Kind, Trail, Verdict};
use crate::names::RunId;
use crate::operator;
use crate::ports::forge::{ForgeError, User};
use crate::record::{Leased, Next, Record, Stepper, notify, peek};

const KEPT: Duration = Duration::from_secs(24 * 60 * 60);
/// After this long, whoever pressed the button may no longer want what it does.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Press {
    pub pressed: Pressed,
    /// Whether it is answered, or with the run that will answer it.
    judged: bool,
    /// Whether the history has what it needs of it.
    recorded: bool,
    failures: u32,
}

impl Press {
    pub(crate) fn new(pressed: Pressed) -> Self {
        Self { pressed, judged: false, recorded: false, failures: 0 }
    }
}

impl Record for Press {
    type Notice = Said;

    fn blank() -> Option<Self> {
        None
    }

    fn absorb(&mut self, said: Said) {
        self.judged = true;
        if !self.pressed.answers.contains(&said) {
            self.pressed.answers.push(said);
        }
    }
}

/// Gives a run's answer to the button with this number.
pub(super) async fn answer(cx: &Context<'_>, number: u64, said: Said) -> Result<()> {
    notify::<Press>(cx.platform, &RunId::Command(cx.repo().clone(), number).key(), said).await
}

pub(super) struct Run<'a> {
    cx: Context<'a>,
    number: u64,
}

impl<'a> AsRef<Context<'a>> for Run<'a> {
    fn as_ref(&self) -> &Context<'a> {
        &self.cx
    }
}

#[async_trait]
impl Stepper for Run<'_> {
    type Record = Press;

    async fn pass(&self, record: &mut Leased<Press>) -> Result<Next> {
        let press = &mut record.state;
        if !press.judged {
            let said = self.judge(&mut press.pressed).await;
            press.pressed.setback = said.as_ref().err().map(|error| setback(error).to_owned());
            press.pressed.answers.extend(said?);
            press.judged = true;
        }
        if let Some(said) = press.pressed.answers.first().filter(|_| !press.recorded) {
            self.put_on_record(&press.pressed, said).await?;
            press.recorded = true;
        }
        Ok(Next::Over(KEPT))
    }

    fn failures(state: &mut Press) -> &mut u32 {
        &mut state.failures
    }
}

impl<'a> Run<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, run: RunId, number: u64) -> Self {
        Self { cx: Context::new(dispatcher, run), number }
    }

    /// The answer; `None` if a run will give it.
    async fn judge(&self, pressed: &mut Pressed) -> Result<Option<Said>> {
        // Before the forge is asked, so that the refusal does not wait for an outage to end.
        if self.cx.now().since(pressed.at) > PATIENCE {
            let minutes = PATIENCE.as_secs() / 60;
            return Ok(Some(said(Err(format!(
                "the command was held up for over {minutes} minutes; press the button again if \
                 you still want it"
            )))));
        }
        let (platform, repo, user) = (self.cx.platform, self.cx.repo(), &pressed.user);
        if !self.cx.forge.can_write(repo, user).await? {
            return Ok(Some(self.refuse(&Refusal::NoWriteAccess(user.login.clone()))));
        }
        if let Wish::Freeze { stacks, .. } | Wish::Thaw { stacks } = &pressed.wish
            && let Some(refusal) = self.outsider(user, stacks.as_deref()).await?
        {
            return Ok(Some(self.refuse(&refusal)));
        }
        let named = |stacks: &Option<String>| stacks.as_deref().map_or("every stack".into(), code);
        let done = match &pressed.wish {
            Wish::Confirm { run, marks, seen } => {
                let (page, seen) = (Page::Lines(marks.clone()), pressed.at.min(*seen));
                return self.pass_on(run, self.instruction(user, Verb::Apply, page, seen)).await;
            }
            Wish::Cancel { run, marks } => {
                let (page, at) = (Page::Lines(marks.clone()), pressed.at);
                return self.pass_on(run, self.instruction(user, Verb::Cancel, page, at)).await;
            }
            Wish::RollBack { preview } => {
                let key = RunId::Preview(repo.clone(), *preview).key();
                let drafts = peek::<Preview>(platform, &key).await?.map(|preview| preview.drafts);
                // It is about one target, and so about one branch.
                match drafts.and_then(|drafts| drafts.into_values().next()) {
                    Some(draft) => {
                        let page = Page::Preview(*preview);
                        let instruction = self.instruction(user, Verb::Rollback, page, pressed.at);
                        return self.pass_on(&RunName::Branch(draft.branch), instruction).await;
                    }
                    None => Err("the rollback's plan has expired; ask for it again".to_owned()),
                }
            }
            Wish::PlanRollback { instance, to } => {
                let (stacks, to) =
                    (Selection(vec![instance.to_string()]), to.map(|id| id.to_string()));
                let planned =
                    operator::plan_rollback(platform, repo, &stacks, to.as_deref()).await?;
                pressed.preview = planned.as_ref().ok().copied();
                planned.map(|_| format!("Planning the rollback of {}.", code(instance.label())))
            }
            Wish::Freeze { stacks, reason } => {
                let pattern = stacks.as_deref();
                operator::freeze_from_console(platform, repo, pattern, &user.login, reason)
                    .await?
                    .map(|()| format!("Froze {}.", named(stacks)))
            }
            Wish::Thaw { stacks } => {
                operator::thaw_from_console(platform, repo, stacks.as_deref(), &user.login)
                    .await?
                    .map(|()| format!("Thawed {}.", named(stacks)))
            }
            Wish::Scan => {
                operator::start_scan(platform, repo).await?;
                Ok("Scanning for drift.".to_owned())
            }
        };
        Ok(Some(said(done)))
    }

    fn refuse(&self, refusal: &Refusal) -> Said {
        Said { text: refusal.markdown(&self.cx.voice()), refused: true, instance: None }
    }

    fn instruction(&self, user: &User, verb: Verb, page: Page, written: Timestamp) -> Instruction {
        let cue = Cue { thread: None, comment: self.number, written };
        Instruction { cue, user: user.clone(), command: Command::bare(verb), page: Some(page) }
    }

    async fn pass_on(&self, run: &RunName, instruction: Instruction) -> Result<Option<Said>> {
        let (cx, key) = (&self.cx, run.id(self.cx.repo()).key());
        // A notice would make a record for a run that does not exist.
        if cx.platform.item(&key).await?.is_none() {
            return Ok(Some(self.refuse(&Refusal::NothingTo(instruction.command.verb.word()))));
        }
        match run {
            RunName::Branch(name) => branch::instruct(cx, name, &instruction).await?,
            RunName::Request(_) => {
                let notice = request::Notice::Instruction(Box::new(instruction));
                notify::<RequestRecord>(cx.platform, &key, notice).await?;
            }
        }
        Ok(None)
    }

    /// The refusal, if `user` is not among the `appliers` of all that `stacks` covers.
    async fn outsider(&self, user: &User, stacks: Option<&str>) -> Result<Option<Refusal>> {
        let (cx, mut access) = (&self.cx, Access::default());
        let stacks = Selection(stacks.map(str::to_owned).into_iter().collect());
        let branches = branch::all(cx.platform, cx.repo()).await?;
        let default = branches.iter().find(|(_, branch)| branch.is_default());
        let default = default.and_then(|(_, branch)| branch.basis.as_ref());
        for (_, branch) in &branches {
            let Some(basis) = &branch.basis else { continue };
            let lines = basis.ledger.load(cx.platform).await?.0.into_values();
            let all: Vec<InstanceId> = lines.map(|line| line.instance).collect();
            let covered = stacks.pick(all.iter().map(|id| (id, id))).unwrap_or_default();
            for instance in covered {
                let mut appliers = basis.charter.rules_for(instance).appliers;
                appliers.extend(
                    default.into_iter().flat_map(|it| it.charter.rules_for(instance).appliers),
                );
                if !access.includes(cx, &appliers, user).await? {
                    return Ok(Some(Refusal::NotAnApplier(user.login.clone(), instance.clone())));
                }
            }
        }
        Ok(None)
    }

    /// A comment is its own record. Freezes, thaws and rollbacks write their own entries.
    async fn put_on_record(&self, pressed: &Pressed, said: &Said) -> Result<()> {
        let (kind, run) = match &pressed.wish {
            _ if said.refused => return Ok(()),
            Wish::Confirm { run, .. } => (Kind::Confirm, Some(run)),
            Wish::Cancel { run, .. } => (Kind::Cancel, Some(run)),
            Wish::Scan => (Kind::Scan, None),
            _ => return Ok(()),
        };
        let request = if let Some(RunName::Request(number)) = run { Some(*number) } else { None };
        let asked_by = Some(pressed.user.login.clone());
        let entry = Entry {
            id: Hasher::new("button").field(self.number.to_be_bytes()).finish(),
            trail: Trail { kind, request, asked_by, ..Trail::default() },
            instance: said.instance.clone(),
            started: pressed.at,
            ended: pressed.at,
            verdict: Verdict::Succeeded,
            detail: Some(said.text.replace('`', "")),
            operation: None,
        };
        history::write(self.cx.platform, self.cx.repo(), &entry).await.map(drop)
    }
}

fn said(done: Found<String>) -> Said {
    let refused = done.is_err();
    Said { text: done.unwrap_or_else(|why| format!("Refused: {why}.")), refused, instance: None }
}

/// Any reader of the repository can see this, so it does not quote the error.
fn setback(error: &Error) -> &'static str {
    match error {
        Error::Forge(ForgeError::Later { .. }) => "The forge is down, or is limiting stackhook.",
        Error::Forge(_) => "The forge refuses stackhook's call; `stackhook doctor` checks why.",
        _ => "A step has failed, and dispatch's log has the cause.",
    }
}
