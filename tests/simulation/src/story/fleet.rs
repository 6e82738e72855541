//! A story in which clusters come, go and fill up, while people change what is placed on them.
//!
//! `base` is on every cluster, `app` is placed on some, and `door` goes where `app` does. Removals
//! delete with no confirmation, so only the driver's own care stands before a deletion.

use std::collections::BTreeSet;
use std::time::Duration;

use stackhook_domain::ids::Thread;
use stackhook_driver::ports::forge::State as Light;
use stackhook_driver::scheduler::Task;

use super::{AFTER_FAULTS, MINUTE, QUIET, Story};
use crate::faults::Faults;
use crate::forge::{ADA, APPLY, BOB, DANA, Files, Style};
use crate::judge::Verdict;
use crate::people::{self, People};
use crate::toy::Deployment;
use crate::world::State;

/// The first always qualifies, so `app` always has somewhere to go.
const CLUSTERS: [&str; 4] = ["a", "b", "c", "d"];
const CONFIG: &str = "stackhook.yaml";
const LAST: &str = "output Out 9\n";

fn config(count: usize, waved: bool) -> String {
    let rollout = if waved { "rollout: [{ count: 1 }], " } else { "" };
    let toy = |name: &str, upstream: &str| {
        let input = match upstream {
            "" => String::new(),
            _ => format!(", parameters: {{ In: '${{{{ stacks.{upstream}.outputs.Out }}}}' }}"),
        };
        format!("toy: {{ template: {name}.toy, name: '{name}/${{{{ target.name }}}}'{input} }}")
    };
    format!(
        "version: 1
targets:
  edge: {{ discover: {{ eks: {{}}, tag_labels: [Ring] }}, labels: {{ Ring: Main }} }}
stacks:
  base: {{ {rollout}{} }}
  app: {{ targets: Ring=Main, placement: {{ count: {count} }}, {rollout}{} }}
  door: {{ {} }}
rules: [{{ removed: delete, confirm: never }}]
",
        toy("base", ""),
        toy("app", "base"),
        toy("door", "app")
    )
}

fn count_in(files: &Files) -> usize {
    let (_, rest) = files[CONFIG].split_once("placement: { count: ").expect("the story's config");
    rest[..1].parse().expect("a digit")
}

impl Story {
    pub(super) fn play_fleet(mut self) {
        let waved = self.rng.bool();
        self.layout.released = false;
        self.act(|state| {
            let outside = &mut state.cloud.outside;
            outside.listed.extend(["a", "b"].map(|name| (name.to_owned(), Default::default())));
            outside.rooms.extend(CLUSTERS.iter().zip(1..).map(|(it, n)| (format!("edge-{it}"), n)));
            "has the clusters a and b".to_owned()
        });
        self.push_and_confirm(|files| {
            files.insert(CONFIG.to_owned(), config(1, waved));
            files.extend(
                ["base", "app", "door"].map(|it| (format!("{it}.toy"), "output Out 0".into())),
            );
            "the first commit".to_owned()
        });

        let calm = self.rng.u8(0..5) == 0;
        let faults = if calm { Faults::default() } else { Faults::draw(&mut self.rng) };
        self.act(|state| {
            state.faults = faults;
            format!("starts work, under {faults:.3?}")
        });
        let mut people = People(self.rng.fork());
        for _ in 0..self.rng.usize(3..30) {
            self.act(|state| people.stir(state, waved));
            if self.rng.bool() {
                self.executor.invoke(Task::CatchUp);
            }
            self.executor.pass(people.pause(MINUTE * 30) + Duration::from_millis(1));
        }
        self.act(|state| {
            (state.faults, state.stormy_until) = (Faults::default(), state.now);
            state.cloud.outside.listing_fails = false;
            let open = state.repository.open_requests();
            open.iter().for_each(|&number| state.repository.close(state.now, number));
            "stops work, and the faults stop too".to_owned()
        });
        self.executor.settle(AFTER_FAULTS);

        self.push_and_confirm(|files| {
            files.extend(["base", "app", "door"].map(|it| (format!("{it}.toy"), LAST.to_owned())));
            "changes every stack".to_owned()
        });
        self.judge(|state, _| has_converged(state));
        let settled = self.world.state().cloud.deployments.len();
        self.act(|state| {
            state.cloud.outside.rooms.values_mut().for_each(|cpus| *cpus = 100 - *cpus);
            people::push(state, ADA, |files| {
                files.insert("README.md".to_owned(), "Room".to_owned());
                "nothing, while the full clusters empty".to_owned()
            })
        });
        self.executor.settle(QUIET * 2);
        self.judge(|state, _| deletions_were_safe(state));
        let mut state = self.world.state();
        if state.cloud.deployments.len() > settled {
            state.uphold(Err("promise 6: something moved because of room alone".to_owned()));
        }
    }
}

impl People {
    /// Has one thing happen.
    fn stir(&mut self, state: &mut State, waved: bool) -> String {
        let cluster = CLUSTERS[self.0.usize(1..CLUSTERS.len())];
        let request = state.repository.open_requests().pop();
        let outside = &mut state.cloud.outside;
        match (self.0.u8(0..20), request) {
            (0..5, _) => match outside.listed.remove(cluster) {
                Some(_) => format!("sees {cluster} vanish"),
                None => {
                    outside.listed.insert(cluster.to_owned(), Default::default());
                    format!("sees {cluster} appear")
                }
            },
            (5..8, _) => {
                let ring = if self.0.bool() { "Main" } else { "Drained" };
                let tags = outside.listed.entry(cluster.to_owned()).or_default();
                tags.insert("Ring".to_owned(), ring.to_owned());
                format!("tags {cluster} as {ring}")
            }
            (8, _) => {
                outside.listing_fails ^= true;
                format!("sees that listing fails: {}", outside.listing_fails)
            }
            (9, _) => {
                let cpus = self.0.u64(0..10);
                outside.rooms.insert(format!("edge-{cluster}"), cpus);
                format!("leaves {cpus} CPUs on {cluster}")
            }
            (10..13, _) => people::push(state, ADA, |files| self.change(files, waved)),
            (13..17, None) => {
                let tip = state.repository.head().clone();
                let (commit, what) =
                    people::commit(state, ADA, &tip, |files| self.change(files, waved));
                let number = state.repository.open(state.now, ADA, commit);
                state.repository.approve(BOB, number);
                format!("opens #{number}: {what}")
            }
            (13, Some(number)) => {
                people::comment(state, ADA, Thread::Request(number), "stackhook apply")
            }
            (14..17, Some(number)) => {
                match state.repository.merge(state.now, ADA, number, Style::Merge) {
                    Some(commit) => format!("merges #{number} as {}", commit.short()),
                    None => {
                        state.repository.close(state.now, number);
                        format!("closes #{number}")
                    }
                }
            }
            _ => match people::waiting_threads(state).pop() {
                Some(thread) => people::comment(state, DANA, thread, "stackhook apply"),
                None => "waits".to_owned(),
            },
        }
    }

    fn change(&mut self, files: &mut Files, waved: bool) -> String {
        if self.0.bool() {
            let count = self.0.usize(1..4);
            files.insert(CONFIG.to_owned(), config(count, waved));
            return format!("count: {count}");
        }
        let stack = if self.0.bool() { "app" } else { "base" };
        let fails = if self.0.u8(0..4) == 0 { "\nfails" } else { "" };
        let template = format!("output Out {}{fails}", self.0.digit(4));
        files.insert(format!("{stack}.toy"), template.clone());
        format!("{stack}: {template:?}")
    }
}

/// Its stack and its cluster.
fn place(one: &Deployment) -> (&str, &str) {
    one.identity.name().split_once("/edge-").expect("the story's names")
}

/// The clusters on which `deployments` have left `stack` with a template that `is_it`.
fn homes<'a>(
    deployments: impl Iterator<Item = &'a Deployment>,
    stack: &str,
    is_it: fn(&str) -> bool,
) -> BTreeSet<&'a str> {
    let mut homes = BTreeSet::new();
    for one in deployments.filter(|one| one.is_done() && place(one).0 == stack) {
        match one.content.as_ref().is_some_and(|content| is_it(&content.template)) {
            true => homes.insert(place(one).1),
            false => homes.remove(place(one).1),
        };
    }
    homes
}

/// The last commit is on every listed cluster, and placed on just as many as it asks for.
fn has_converged(state: &State) -> Verdict {
    let (repository, listed) = (&state.repository, &state.cloud.outside.listed);
    let status = repository.status(repository.head(), APPLY);
    let [base, app, door] = ["base", "app", "door"]
        .map(|stack| homes(state.cloud.deployments.iter(), stack, |it| it == LAST));
    let qualifies = |name: &&str| listed[*name].get("Ring").is_none_or(|ring| ring == "Main");
    let all: BTreeSet<_> = listed.keys().map(String::as_str).collect();
    let qualified: BTreeSet<_> = all.iter().copied().filter(qualifies).collect();
    let wanted = count_in(repository.git.files(repository.head())).min(qualified.len());
    let holds = status.is_some_and(|(light, _)| *light == Light::Success)
        && base == all
        && app.len() == wanted
        && app.is_subset(&qualified)
        && door == app;
    holds.then_some(()).ok_or_else(|| {
        format!("promise 3: {status:?}, with base on {base:?}, app on {app:?} and door on {door:?} among {listed:?}")
    })
}

/// What is on every cluster is never deleted. A copy goes only while another is live, and only
/// after a commit has asked for fewer or a person has confirmed it.
fn deletions_were_safe(state: &State) -> Verdict {
    let (repository, all) = (&state.repository, &state.cloud.deployments);
    for deletion in all.iter().filter(|one| one.content.is_none()) {
        let ((stack, cluster), at) = (place(deletion), deletion.started);
        let heads = repository.heads.iter().skip(1).filter(|head| head.since <= at);
        let counts: Vec<_> =
            heads.map(|head| count_in(repository.git.files(&head.commit))).collect();
        let asked = counts.windows(2).any(|pair| pair[1] < pair[0])
            || repository.comments.iter().any(|post| post.is_command() && post.created() <= at);
        let mut others = homes(all.iter().filter(|one| one.ends <= at), stack, |_| true);
        others.remove(cluster);
        if stack == "base" || !asked || others.is_empty() {
            let why = format!("asked: {asked}, other copies: {others:?}");
            return Err(format!("promise 1: {} is deleted; {why}", deletion.identity));
        }
    }
    Ok(())
}
