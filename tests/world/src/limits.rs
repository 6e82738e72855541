//! Repositories that are past a stated limit, for the test of each refusal and for its benchmark.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;

use crate::harness::samples::queue;

const MEGABYTE: usize = 1 << 20;
const ONE_STACK: &str = "version: 1\nstacks:\n  a:\n    cloudformation:\n      template: a.yaml\n";

/// One way past one limit.
pub struct Excess {
    /// What is too much.
    pub name: &'static str,
    /// What the refusal must say.
    pub refusal: &'static str,
    /// Writes the repository into an empty folder.
    pub write: fn(&Path) -> Result<()>,
}

/// Every limit that `stackhook check` meets.
pub const EXCESSES: [Excess; 9] = [
    Excess {
        name: "a config of 1 MB and a line",
        refusal: "limit of 1 MB",
        write: |folder| config(folder, &format!("{ONE_STACK}{}", "# x\n".repeat(MEGABYTE / 4))),
    },
    Excess {
        name: "YAML that nests 129 deep",
        refusal: "limit of 128",
        write: |folder| {
            config(folder, &(0..129).map(|n| " ".repeat(n) + "a:\n").collect::<String>())
        },
    },
    Excess {
        name: "YAML that nests 500,000 deep",
        refusal: "limit of 128",
        write: |folder| config(folder, &format!("stacks: {}", nested(500_000))),
    },
    Excess {
        name: "JSON that nests 500,000 deep",
        refusal: "limit of 128",
        write: |folder| template(folder, &format!("{{\"Resources\": {}}}", nested(500_000))),
    },
    Excess {
        name: "aliases that expand to a billion values",
        refusal: "10 MB",
        write: |folder| {
            let level =
                |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(10));
            config(folder, &format!("l0: &l0 x\n{}", (1..=9).map(level).collect::<String>()))
        },
    },
    Excess {
        name: "20,100 instances",
        refusal: "limit of 20,000",
        write: |folder| {
            let target = |n| format!("  t{n}: {{ account: \"{n:012}\" }}\n");
            let stack =
                |n| format!("  s{n}: {{ targets: all, cloudformation: {{ template: a.yaml }} }}\n");
            let targets: String = (1..=100).map(target).collect();
            let stacks: String = (1..=201).map(stack).collect();
            template(folder, &queue(30))?;
            config(folder, &format!("version: 1\ntargets:\n{targets}stacks:\n{stacks}"))
        },
    },
    Excess {
        name: "a template of 1 MB and a line",
        refusal: "limit of 1 MB",
        write: |folder| template(folder, &(queue(30) + &"# x\n".repeat(MEGABYTE / 4))),
    },
    Excess {
        name: "a template of 300 MB",
        refusal: "limit of",
        write: |folder| {
            template(folder, "")?;
            zeroes(&folder.join("a.yaml"), 300)
        },
    },
    Excess {
        name: "sources of 251 MB",
        refusal: "limit of 250 MB",
        write: |folder| {
            let properties = "{ Code: code, Handler: main.handler, Runtime: python3.13, Role: r }";
            let function = format!("{{ Type: AWS::Lambda::Function, Properties: {properties} }}");
            template(folder, &format!("Resources:\n  Function: {function}\n"))?;
            fs::create_dir(folder.join("code"))?;
            zeroes(&folder.join("code/data"), 251)
        },
    },
];

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn config(folder: &Path, text: &str) -> Result<()> {
    Ok(fs::write(folder.join("stackhook.yaml"), text)?)
}

fn template(folder: &Path, text: &str) -> Result<()> {
    config(folder, ONE_STACK)?;
    Ok(fs::write(folder.join("a.yaml"), text)?)
}

fn zeroes(path: &Path, megabytes: u64) -> Result<()> {
    Ok(File::create(path)?.set_len(megabytes << 20)?)
}
