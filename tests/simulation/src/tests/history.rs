//! What is put on record, and what people are told.

use std::sync::Arc;

use futures::FutureExt as _;
use stackhook_domain::command::Selection;
use stackhook_domain::ids::Repo;
use stackhook_driver::Platform;
use stackhook_driver::history::{self, Entry, Query};
use stackhook_store::memory::MemoryObjects;

use super::*;
use crate::audit::Chat;
use crate::forge::REPO;
use crate::installation::platform;
use crate::process::{Process, Role};
use crate::{Order, Tampering};

impl Simulation {
    fn audited(files: &[(&str, &str)]) -> Self {
        let mut world = Self::default();
        {
            let audit = &mut world.world.state().audit;
            (audit.stored, audit.chat) = (Some(Vec::new()), Some(Chat::default()));
        }
        world.push(ADA, files);
        world.settle();
        world
    }

    pub(super) fn stored(&self) -> Vec<(String, String)> {
        self.world.state().audit.stored.take().unwrap_or_default()
    }

    fn chat<T>(&self, with: impl FnOnce(&mut Chat) -> T) -> T {
        with(self.world.state().audit.chat.as_mut().unwrap())
    }

    /// What the chat has heard since the last call.
    fn news(&self) -> Vec<String> {
        let heard = self.chat(|chat| std::mem::take(&mut chat.heard)).into_iter();
        heard
            .map(|it| {
                format!(
                    "{} {}",
                    it.matter.word(),
                    it.instance.as_ref().map_or("-", |id| id.label())
                )
            })
            .collect()
    }

    /// The history of `stack`, oldest first.
    fn history(&self, stack: &str) -> Vec<String> {
        let objects = MemoryObjects::default();
        for (name, content) in self.world.state().objects.objects() {
            use stackhook_driver::ports::store::Objects as _;
            objects.put(&name, content).now_or_never().unwrap().unwrap();
        }
        let process = Arc::new(Process::new(&self.world, Role::Operator, 0));
        let platform = Platform { objects: Arc::new(objects), ..platform(&process) };
        let query = Query { stacks: Selection(vec![stack.into()]), since: None, limit: 100 };
        let entries = history::entries(&platform, &Repo::at(REPO), &query).now_or_never();
        let line = |Entry { trail, verdict, .. }: &Entry| {
            let by = trail.asked_by.as_deref().unwrap_or("-").rsplit('/').next().unwrap();
            let (kind, approvers) = (trail.kind.word(), trail.approved_by.join(","));
            format!("{kind} {} by {by} [{approvers}]", verdict.word())
        };
        entries.unwrap().unwrap().iter().rev().map(line).collect()
    }
}

fn side(value: u32) -> String {
    format!("output Out {value}\ndata Db 1")
}

fn audited(config: &str) -> Simulation {
    Simulation::audited(&[
        ("stackhook.yaml", config),
        ("net.toy", "output Out 1"),
        ("app.toy", "output Out {In}"),
        ("side.toy", &side(1)),
    ])
}

#[test]
fn the_history_says_who_asked_and_who_approved() {
    let mut world = audited(CONFIG);
    world.deliver_everything_twice();
    let request = world.open(BOB, &[("side.toy", &(side(2) + "\nfails"))]);
    world.settle();
    world.approve(CLEO, request);
    world.merge(ADA, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");
    // The request still shows the instance, but nobody approved this.
    world.push(CLEO, &[("side.toy", &side(3))]);
    world.settle();
    world.operate(Order::Rollback("side", Some(world.first_run("side"))));
    let expected = [
        "apply succeeded by ada []",
        "apply failed by bob [cleo]",
        "apply failed by ada [cleo]",
        "apply succeeded by cleo []",
        "rollback succeeded by olga []",
    ];
    assert_eq!(world.history("side"), expected);
    assert_eq!(world.news(), ["failure side", "rollback side"]);
}

#[test]
fn a_long_history_is_read_page_by_page() {
    let mut world = audited(CONFIG);
    for value in 2..=12 {
        world.push(BOB, &[("side.toy", &side(value))]);
        world.settle();
    }
    assert_eq!((world.history("s*").len(), world.history("net").len()), (12, 1));
    assert!(world.news().is_empty());
}

#[test]
fn what_lasts_is_told_once_also_after_an_outage() {
    let mut world = audited(CONFIG);
    world.chat(|chat| chat.is_down = true);
    world.tamper("app", Tampering::Knob);
    world.push(ADA, &[("side.toy", "output Out 1\ndata Db 2")]);
    world.settle();
    for _ in 0..3 {
        world.operate(Order::Scan);
        world.push(ADA, &[("README", &world.trace().len().to_string())]);
        world.wait(2 * 3600);
    }
    world.push(ADA, &[("stackhook.yaml", "version: 1\nstakcs: {}")]);
    world.settle();
    world.chat(|chat| chat.is_down = false);
    world.wait(1200);
    assert_eq!(world.news(), ["wait side", "drift app", "failure -"]);
}

/// A day that stores what the random stories do not.
pub(super) fn eventful() -> Simulation {
    let targets = "targets:\n  prod: {}\n  box: { region: eu-north-1, review_envs: true }\nstacks:";
    let config = CONFIG.replacen("stacks:", targets, 1);
    let mut world = audited(&config.replace("side: {", "side: { review_env: { target: box },"));
    world.chat(|chat| chat.is_down = true);
    let request = world.open(BOB, &[("side.toy", &side(2))]);
    world.settle();
    world.approve(CLEO, request);
    world.merge(BOB, request);
    world.settle();
    world.operate(Order::Freeze(None));
    world.push(ADA, &[("net.toy", "output Out 2"), ("side.toy", &side(3))]);
    world.settle();
    world.operate(Order::Thaw);
    world.operate(Order::Rollback("side", None));
    world.operate(Order::Redeploy("net"));
    world
}
