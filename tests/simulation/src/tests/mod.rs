//! Random stories, and scenarios written by hand.

mod branches;
mod buttons;
mod drift;
mod fleets;
mod freezes;
mod history;
mod names;
mod policies;
mod requests;
mod reviews;
mod rollbacks;
mod rules;
mod seeds;
mod shapes;
mod waves;
mod work_trees;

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

const CONFIG_FILE: &str = "stackhook.yaml";

fn ruled(rule: &str) -> String {
    format!("{CONFIG}rules: [{{ {rule} }}]")
}

/// [`deployed`], under one more rule.
fn under(rule: &str) -> Simulation {
    let mut world = deployed();
    world.push(ADA, &[(CONFIG_FILE, &ruled(rule))]);
    world.settle();
    world
}
