//! Someone at the command line, whose calls meet the same faults as a function's.

mod work_tree;

use std::sync::Arc;
use std::time::Duration;

use stackhook_domain::command::Selection;
use stackhook_domain::ids::{InstanceId, Repo};
use stackhook_domain::report::Stage;
use stackhook_domain::time::Timestamp;
use stackhook_driver::operator::{self, Ticket};
use stackhook_driver::{Error, Platform};

pub use self::work_tree::Local;
use crate::forge::REPO;
use crate::installation::platform;
use crate::process::{Process, Role};
use crate::world::World;

const CALLER: &str = "arn:aws:iam::111111111111:user/olga";
const POLL: Duration = Duration::from_secs(10);
const POLLS: usize = 200;

/// A command line.
#[derive(Clone, Debug)]
pub enum Order {
    /// `stackhook freeze [STACK] --reason fire`
    Freeze(Option<&'static str>),
    /// `stackhook thaw`
    Thaw,
    /// `stackhook rollback STACK [--to RUN] --yes`
    Rollback(&'static str, Option<String>),
    /// `stackhook redeploy STACK`
    Redeploy(&'static str),
    /// `stackhook drift`, without the wait.
    Scan,
    /// `stackhook apply`, in a clone.
    Apply(Local),
}

/// What operators have done, as far as the judge needs it.
#[derive(Default)]
pub(crate) struct Desk {
    /// The freezes that were confirmed to their operator, and of which stack.
    pub freezes: Vec<(Option<&'static str>, Span)>,
    pub thaws: Vec<Span>,
    /// The stacks that were named in rollbacks and redeploys.
    pub rollbacks: Vec<&'static str>,
    pub redeploys: Vec<&'static str>,
    /// The resources in the plans of rollbacks that were confirmed.
    pub read: Vec<String>,
}

/// While a command ran.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub from: Timestamp,
    pub until: Timestamp,
}

struct Operator {
    world: World,
    platform: Platform,
    repo: Repo,
}

/// What the command prints. It never ends if its process dies.
pub(crate) async fn run(world: World, order: Order) -> String {
    let process = Arc::new(Process::new(&world, Role::Operator, 0));
    world.state().tell(&process.name, format_args!("orders {order:?}"));
    let operator = Operator { world, platform: platform(&process), repo: Repo::at(REPO) };
    let printed = match operator.carry_out(order).await {
        Ok(Ok(printed)) => printed,
        Ok(Err(refusal)) => format!("error: {refusal}"),
        Err(error) => format!("error: {error}"),
    };
    operator.world.state().tell(&process.name, format_args!("reads: {printed}"));
    printed
}

fn only(stack: &str) -> Selection {
    Selection(vec![stack.to_owned()])
}

type Printed = Result<Result<String, String>, Error>;

impl Operator {
    async fn carry_out(&self, order: Order) -> Printed {
        let (platform, repo, from) = (&self.platform, &self.repo, self.world.state().now);
        match order {
            Order::Freeze(stack) => {
                let stacks = stack.map(only).unwrap_or_default();
                let frozen = operator::freeze(platform, repo, &stacks, CALLER, "fire").await?;
                let mut state = self.world.state();
                let span = Span { from, until: state.now };
                state.desk.freezes.extend(frozen.is_ok().then_some((stack, span)));
                Ok(frozen.map(|()| "frozen".to_owned()))
            }
            Order::Thaw => {
                let index = self.world.state().desk.thaws.len();
                self.world.state().desk.thaws.push(Span { from, until: Timestamp(u64::MAX) });
                let thawed = operator::thaw(platform, repo, &Selection::default(), CALLER).await;
                let mut state = self.world.state();
                state.desk.thaws[index].until = state.now;
                Ok(thawed?.map(|_| "thawed".to_owned()))
            }
            Order::Rollback(stack, to) => self.roll_back(stack, to.as_deref()).await,
            Order::Redeploy(stack) => {
                self.world.state().desk.redeploys.push(stack);
                self.follow(operator::redeploy(platform, repo, &only(stack), CALLER, None).await?)
                    .await
            }
            Order::Apply(local) => self.apply(&local).await,
            Order::Scan => operator::start_scan(platform, repo).await.map(|_| Ok("started".into())),
        }
    }

    async fn roll_back(&self, stack: &'static str, to: Option<&str>) -> Printed {
        let (platform, repo) = (&self.platform, &self.repo);
        let number = match operator::plan_rollback(platform, repo, &only(stack), to).await? {
            Ok(number) => number,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let probe = async || operator::rollback_plans(platform, repo, number).await;
        let Some(plans) = self.poll(probe).await? else { return Ok(Err("no plan yet".into())) };
        {
            let desk = &mut self.world.state().desk;
            let actions = plans.into_iter().flat_map(|it| it.plan).flat_map(|plan| plan.actions);
            desk.read.extend(actions.map(|action| action.name));
            desk.rollbacks.push(stack);
        }
        self.follow(operator::roll_back(platform, repo, number, CALLER, None).await?).await
    }

    async fn follow(&self, ticket: Result<Ticket, String>) -> Printed {
        let ticket = match ticket {
            Ok(ticket) => ticket,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let probe = async || operator::receipt(&self.platform, &self.repo, &ticket).await;
        let line = |(instance, stage): &(InstanceId, Stage)| {
            format!("{}: {}", instance.label(), stage.describe(str::to_owned, &Default::default()))
        };
        let receipt = self.poll(probe).await?.unwrap_or(Err("it has not ended".to_owned()));
        Ok(receipt.map(|stages| stages.iter().map(line).collect::<Vec<_>>().join("; ")))
    }

    async fn poll<T>(
        &self,
        probe: impl AsyncFn() -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        for _ in 0..POLLS {
            self.world.sleep(POLL).await;
            if let Some(answer) = probe().await? {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }
}
