//! Damaged input meets our parsers, with every engine's pure half. It is accepted, or refused with
//! a place, and nothing panics. `STACKHOOK_FUZZ_CASES` sets how many seeds each part gets.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use fastrand::Rng;
use stackhook_domain::command;
use stackhook_domain::ids::InstanceId;
use stackhook_domain::workspace::{Cache, Home, Resolver, Unresolved};
use stackhook_world::tools::checkout;

type Files = Vec<(String, Vec<u8>)>;

/// What means something to YAML, JSON, TOML, globs, references or text.
#[rustfmt::skip]
const SPLINTERS: &[&str] = &[
    "${{", "}}", "${{ each.key }}", "${{ stacks.a.outputs.", "${{ secrets.ssm./x#", "${{ file.../", "@",
    "{", "}", "[", "]", ": ", "- ", "? ", ",", "=", "#", "\"", "'", "`", "\\", "*", "**", "&a ", "*a", "<<: ",
    "!Ref ", "!!", "|", ">-", "---\n", "\n", "\r\n", "\t", " ", "\0", "\u{feff}", "é", "e\u{301}", "😀",
    "\u{202e}", "../", "/", ".", "~", "null", "-1", "0", "18446744073709551616", "1e999", "--",
];

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("STACKHOOK_FUZZ_CASES").map_or(100, |cases| cases.parse().unwrap())
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = (start + rng.usize(..12)).min(bytes.len());
        let splinter = SPLINTERS[rng.usize(..SPLINTERS.len())].as_bytes();
        let (range, new) = match rng.u8(..10) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (start..start, vec![rng.u8(..)]),
            2 => (start..start, bytes[rng.usize(..=start)..start].to_vec()),
            3 => (start..end, Vec::new()),
            4..7 => (start..end, splinter.to_vec()),
            _ => (start..start, splinter.to_vec()),
        };
        bytes.splice(range, new);
    }
}

fn files_below(root: &Path, folder: &Path) -> Files {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let read = |path: &Path| match path.is_dir() {
        true => files_below(root, path),
        false => {
            vec![(path.strip_prefix(root).unwrap().display().to_string(), fs::read(path).unwrap())]
        }
    };
    paths.iter().flat_map(|path| read(path)).collect()
}

/// Whether the repository is accepted.
fn resolve(files: &Files) -> bool {
    let home = Home { account: "111111111111".into(), region: "eu-west-1".into() };
    let (models, cache) = (stackhook_engines::models(), Cache::default());
    match (Resolver { models: &models, home: &home, cache: &cache }).resolve_files(files) {
        Ok(_) => true,
        Err(Unresolved::Invalid(problems)) => {
            assert!(problems.first().is_some_and(|first| first.is_error()), "{problems:?}");
            for problem in &problems {
                let placed = files.iter().any(|(path, _)| *path == *problem.file);
                assert!(placed && problem.line > 0 && !problem.message.is_empty(), "{problem:?}");
            }
            false
        }
        Err(other) => panic!("{other:?}"),
    }
}

/// Damages one of the files that `chosen` selects, once per seed.
fn fuzz(name: &str, files: &Files, chosen: impl Fn(&str) -> bool) {
    assert!(resolve(files), "{name} is refused as it is");
    let places: Vec<_> = (0..files.len()).filter(|&at| chosen(&files[at].0)).collect();
    let mut refused = 0;
    for seed in seeds() {
        let (mut rng, mut files) = (Rng::with_seed(seed), files.clone());
        let at = places[rng.usize(..places.len())];
        damage(&mut files[at].1, &mut rng);
        let Ok(accepted) = catch_unwind(AssertUnwindSafe(|| resolve(&files))) else {
            let (path, content) = &files[at];
            panic!("{name}, seed {seed}: {path} is {:?}", String::from_utf8_lossy(content));
        };
        refused += usize::from(!accepted);
    }
    assert!(refused > 0, "no damage to {name} reached a parser");
}

#[test]
fn the_examples_configs_and_the_files_that_they_name() {
    for example in fs::read_dir(checkout().join("examples")).unwrap() {
        let root = example.unwrap().path();
        if root.join("stackhook.yaml").exists() {
            let (name, files) = (root.display().to_string(), files_below(&root, &root));
            fuzz(&name, &files, |path| path == "stackhook.yaml");
            fuzz(&name, &files, |path| !path.ends_with(".md"));
        }
    }
}

fn with_values(values: &str) -> Files {
    let config = "version: 1\nstacks:\n  a: { cloudformation: { template: t, parameter_files: values } }\n  \
                  b: { cloudformation: { template: t, parameters: { P: x } } }\n";
    let template = "Parameters: { P: { Type: String } }\nOutputs: { Out: { Value: !Ref P } }\n\
                    Resources: { Queue: { Type: AWS::SQS::Queue } }\n";
    let files = [("stackhook.yaml", config), ("t", template), ("values", values)];
    files.map(|(path, text)| (path.to_owned(), text.as_bytes().to_vec())).into()
}

#[test]
fn parameter_files_of_every_format() {
    for values in [
        r#"[{"ParameterKey": "P", "ParameterValue": "a b"}]"#,
        r#"{"Parameters": {"P": "a"}, "Tags": {"team": "x"}}"#,
        r#"["P=a,b"]"#,
        "P: [a, b]\n",
        "# comment\nP=\"a b\"\n",
        "[default.deploy.parameters]\nparameter_overrides = \"P=\\\"a b\\\"\"\n",
    ] {
        fuzz(values, &with_values(values), |path| path == "values");
    }
}

#[test]
fn references_of_every_kind() {
    for reference in [
        "stacks.b@default.outputs.Out",
        "stacks.b.name",
        "external.network.outputs.Vpc",
        "ssm./a/b.c",
        "secrets.secretsmanager.db#password",
        "target.region",
        "commit.sha",
        "file.t",
    ] {
        let mut files = with_values("");
        let (prefix, suffix) = ("{ P: '${{ ", " }}' }");
        let config = |inner: &str| {
            let config = String::from_utf8(with_values("").remove(0).1).unwrap();
            let inner = inner.replace('\'', "''");
            config
                .replace("parameter_files: values", &format!("parameters: {prefix}{inner}{suffix}"))
        };
        files[1].1 =
            String::from_utf8_lossy(&files[1].1).replace("String", "String, NoEcho: true").into();
        files[0].1 = config(reference).into();
        assert!(resolve(&files), "{reference} is refused as it is");
        for seed in seeds() {
            let mut damaged = reference.as_bytes().to_vec();
            damage(&mut damaged, &mut Rng::with_seed(seed));
            let damaged = String::from_utf8_lossy(&damaged);
            files[0].1 = config(&damaged).into();
            assert!(catch_unwind(AssertUnwindSafe(|| resolve(&files))).is_ok(), "{damaged:?}");
        }
    }
}

#[test]
fn a_damaged_command_never_widens_to_every_stack() {
    let instances = ["api@prod", "tenant/é@prod"].map(InstanceId::new);
    for seed in seeds().flat_map(|seed| seed * 10..seed * 10 + 10) {
        let mut stacks = "api@prod \"tenant/{é,b}*\"".as_bytes().to_vec();
        damage(&mut stacks, &mut Rng::with_seed(seed));
        let stacks = String::from_utf8_lossy(&stacks);
        if let Some(Ok(command)) =
            command::parse(&format!("stackhook apply {stacks}"), &Default::default())
        {
            let first_line = stacks.lines().next().unwrap_or_default();
            assert_eq!(command.stacks.is_everything(), first_line.trim().is_empty(), "{stacks:?}");
            let picked = command.stacks.pick(instances.iter().map(|id| (id, ())));
            assert!(picked.is_err() || picked.is_ok_and(|it| !it.is_empty()), "{stacks:?}");
        }
    }
}
