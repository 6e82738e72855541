//! Random stories, and scenarios written by hand.

mod branches;
mod requests;
mod reviews;
mod rules;
mod seeds;

use crate::{ADA, BOB, CLEO, READER, Simulation};

/// `app` takes an output of `net`; `side` stands alone.
const CONFIG: &str = r#"version: 1
stacks:
  net: { toy: { template: net.toy } }
  app: { toy: { template: app.toy, parameters: { In: "${{ stacks.net.outputs.Out }}" } } }
  side: { toy: { template: side.toy } }
"#;

/// A repository with [`CONFIG`] deployed, which took three deployments.
fn deployed() -> Simulation {
    Simulation::with(&[
        ("stackhook.yaml", CONFIG),
        ("net.toy", "output Out 1"),
        ("app.toy", "output Out {In}"),
        ("side.toy", "output Out 1\ndata Db 1"),
    ])
}

/// What was deployed after [`deployed`].
fn later_deployments(world: &Simulation) -> Vec<String> {
    world.deployments().split_off(3)
}

fn out(world: &Simulation, stack: &str) -> String {
    world.outputs(stack).unwrap()["Out"].clone()
}
