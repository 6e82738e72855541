//! Imports point inward, toward `domain`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use stackhook_world::process::output_of;
use stackhook_world::tools::checkout;

/// A crate may import only crates of earlier layers.
const LAYERS: [&[&str]; 9] = [
    &["domain"],
    &["driver", "hooks", "policy", "order", "stateful"],
    &["store", "forge", "aws", "terraform", "pulumi", "kubernetes"],
    &["cloudformation", "ecs", "ec2", "jobs", "fleet"],
    &["adopt", "engines", "runtime"],
    &["worker"],
    &["webhook", "dispatch", "planner", "applier", "scheduler", "console", "job"],
    &["stackhook"],
    &["world", "simulation", "e2e"],
];

/// What a crate must not link, directly or through others of ours, by the starts of the names.
const NEVER: [(&str, &[&str]); 7] = [
    ("domain", &["tokio", "futures", "async-", "aws-", "reqwest", "fastrand"]),
    ("driver", &["tokio", "aws-", "reqwest", "fastrand"]),
    ("hooks", &["driver", "tokio", "aws-", "reqwest"]),
    ("webhook", &["driver", "reqwest", "aws-sdk-dynamodb", "aws-sdk-s3", "aws-sdk-cloudformation"]),
    ("planner", &["forge"]),
    ("applier", &["forge"]),
    ("scheduler", &["forge", "engines", "cloudformation"]),
];

type Imports = BTreeMap<String, BTreeSet<String>>;

/// The ordinary dependencies of each of our crates, whose names lose their `stackhook-`.
async fn imports() -> Result<Imports> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(checkout()).args([
        "metadata",
        "--no-deps",
        "--offline",
        "--format-version=1",
    ]);
    let metadata: Value = serde_json::from_str(&output_of(cargo).await?)?;
    let name = |of: &Value| of["name"].as_str().unwrap_or_default().replace("stackhook-", "");
    let packages = metadata["packages"].as_array().context("no packages")?;
    let imports = packages.iter().map(|package| {
        let all = package["dependencies"].as_array().into_iter().flatten();
        (name(package), all.filter(|import| import["kind"].is_null()).map(name).collect())
    });
    Ok(imports.collect())
}

fn linked_by<'a>(name: &str, imports: &'a Imports) -> BTreeSet<&'a str> {
    let direct = imports.get(name).into_iter().flatten();
    direct.flat_map(|import| linked_by(import, imports).into_iter().chain([&**import])).collect()
}

#[tokio::test]
async fn every_import_points_to_an_earlier_layer() -> Result<()> {
    let imports = imports().await?;
    let layer = |name: &str| {
        let layer = LAYERS.iter().position(|layer| layer.contains(&name));
        layer.with_context(|| format!("give the crate {name} a place in LAYERS"))
    };
    for (name, imported) in &imports {
        let own = layer(name)?;
        for import in imported.iter().filter(|import| imports.contains_key(*import)) {
            assert!(layer(import)? < own, "{name} imports {import}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn pure_crates_stay_pure_and_only_dispatch_talks_to_the_forge() -> Result<()> {
    let imports = imports().await?;
    for (name, never) in NEVER {
        let linked = linked_by(name, &imports);
        assert!(!linked.is_empty(), "there is no crate {name}");
        for import in linked {
            assert!(!never.iter().any(|start| import.starts_with(start)), "{name} links {import}");
        }
    }
    Ok(())
}
