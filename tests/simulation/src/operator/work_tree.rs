//! `stackhook apply`, from a clone of the simulated repository.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{Either, select};
use stackhook_domain::command::Selection;
use stackhook_domain::ids::{InstanceId, Sha};
use stackhook_domain::model::Model;
use stackhook_domain::report::{Row, Stage};
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};
use stackhook_domain::workspace::{Cache, Home, Resolver, Workspace};
use stackhook_driver::work_tree::{Checkout, Remote, Terminal, WorkTree};

use super::{CALLER, Operator, Printed};
use crate::forge::Files;
use crate::installation::{ACCOUNT, REGION};
use crate::toy::ToyModel;
use crate::world::World;

/// What someone does with a clone. Times are seconds since the command began.
#[derive(Clone, Debug, Default)]
pub struct Local {
    /// The files that they have changed.
    pub edits: Vec<(&'static str, String)>,
    /// The stacks that they name.
    pub stacks: Vec<String>,
    /// How many of the branch's last heads the clone lacks.
    pub behind: usize,
    /// How long they take to say yes.
    pub hesitates: u64,
    /// When they press Ctrl-C.
    pub interrupted: Option<u64>,
    /// When the process is killed.
    pub killed: Option<u64>,
}

struct Folder {
    files: Files,
    history: BTreeSet<Sha>,
}

impl Checkout for Folder {
    fn read(&self, files: &[(String, Sha)]) -> Result<Vec<Arc<[u8]>>, String> {
        Ok(files.iter().map(|(path, _)| self.files[path].as_bytes().into()).collect())
    }

    fn contains(&self, commit: &Sha) -> bool {
        self.history.contains(commit)
    }
}

impl Folder {
    fn resolve(&self) -> Workspace {
        let cache = Cache::default();
        let tree = Tree::from_files(self.files.iter().map(|(path, text)| {
            let hash = blob_hash(text.as_bytes());
            cache.insert(hash.clone(), text.as_bytes().into());
            (path, File { mode: Mode::Plain, hash })
        }));
        let home = &Home { account: ACCOUNT.to_owned(), region: REGION.to_owned() };
        let models: &[Box<dyn Model>] = &[Box::new(ToyModel)];
        Resolver { models, home, cache: &cache }.resolve(&tree).expect("the clone is valid")
    }
}

struct Keyboard {
    world: World,
    pressed: Timestamp,
}

#[async_trait]
impl Terminal for Keyboard {
    fn show(&self, _: &InstanceId, _: &Stage) {}

    fn is_interrupted(&self) -> bool {
        self.world.state().now >= self.pressed
    }

    async fn interrupted(&self) {
        let left = self.pressed.since(self.world.state().now);
        self.world.sleep(left).await;
    }
}

fn lines(rows: &[Row]) -> String {
    let line = |Row { instance, stage, .. }: &Row| match stage {
        Stage::Failed(cause) => format!("{}: failed: {cause}", instance.label()),
        _ => {
            format!("{}: {}", instance.label(), stage.describe(str::to_owned, &Default::default()))
        }
    };
    rows.iter().map(line).collect::<Vec<_>>().join("; ")
}

impl Operator {
    pub(super) async fn apply(&self, local: &Local) -> Printed {
        let command = Box::pin(self.plan_and_apply(local));
        let Some(seconds) = local.killed else { return command.await };
        match select(command, self.world.sleep(Duration::from_secs(seconds))).await {
            Either::Left((printed, _)) => printed,
            Either::Right(_) => Ok(Err("killed".to_owned())),
        }
    }

    async fn plan_and_apply(&self, local: &Local) -> Printed {
        let (mut folder, commit, now) = {
            let state = self.world.state();
            let git = &state.repository.git;
            let head = state.repository.heads.iter().nth_back(local.behind).expect("a head");
            let history = git.ancestry(&head.commit).into_iter().cloned().collect();
            (
                Folder { files: git.files(&head.commit).clone(), history },
                head.commit.clone(),
                state.now,
            )
        };
        folder
            .files
            .extend(local.edits.iter().map(|(path, text)| ((*path).to_owned(), text.clone())));
        let workspace = &folder.resolve();
        let all = workspace.instances().iter().map(|instance| (&instance.id, instance));
        let chosen = Selection(local.stacks.clone()).pick(all).expect("the stacks are there");
        let tree = &WorkTree { workspace, chosen, commit, checkout: &folder };
        let pressed = local.interrupted.map(|seconds| now + Duration::from_secs(seconds));
        let (world, pressed) = (self.world.clone(), pressed.unwrap_or(Timestamp(u64::MAX)));
        let terminal = &Keyboard { world, pressed };

        let remote = Remote::open(&self.platform, &self.repo).await?.expect("it is installed");
        let forecast = remote.plan(tree, terminal).await?;
        let stages = || forecast.rows.iter().map(|row| &row.stage);
        if stages().any(Stage::is_bad) || stages().all(|stage| *stage == Stage::UpToDate) {
            return Ok(Ok(lines(&forecast.rows)));
        }
        let offer = match remote.offer(tree, &forecast, CALLER, Some("a try")).await? {
            Ok(offer) => offer,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.world.sleep(Duration::from_secs(local.hesitates)).await;
        Ok(remote.apply(offer, terminal).await?.map(|rows| lines(&rows)))
    }
}
