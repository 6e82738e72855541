//! Stacks that have a `build`.

use super::*;

const CONFIG: &str = "version: 1
stacks:
  app:
    watch: [src/]
    build: { run: make, outputs: [code/made/] }
    kit: { code: code, file: values.yaml }
";

fn resolved(config: &str, source: &str) -> Result<Workspace, Unresolved> {
    let mut bench = Bench::new();
    let tree = bench.tree(&[
        ("stackhook.yaml", config),
        ("src/main.c", source),
        ("code/app.py", "app"),
        ("code/made/stale", "stale"),
        ("values.yaml", "where: ${{ target.region }}"),
    ]);
    bench.run(|resolver| resolver.resolve(&tree))
}

fn refusal(config: &str) -> String {
    let Err(Unresolved::Invalid(problems)) = resolved(config, "") else { panic!("accepted") };
    problems[0].to_string()
}

#[test]
fn the_build_gets_what_is_watched_and_the_engine_reads_again_with_its_outputs() {
    let workspace = resolved(CONFIG, "one").unwrap();
    let instance = &workspace.instances()[0];
    let build = Build::of(&instance.spec).unwrap().unwrap();
    assert_eq!(build.recipe.inputs, ["src/main.c".to_owned()].into());
    assert!(instance.files.keys().eq(["code/app.py", "src/main.c", "values.yaml"]));

    let mut bench = Bench::new();
    let values = ("values.yaml", "where: ${{ target.region }}");
    let tree = bench.tree(&[("code/app.py", "app"), ("code/made/lib.so", "lib"), values]);
    bench.blobs.iter().for_each(|(hash, blob)| bench.cache.insert(hash.clone(), blob.clone()));
    let mut files = Files::new(&tree, &bench.cache);
    let built = build.inspect(&*bench.models[0], &instance.id, &instance.identity, &mut files);
    assert_eq!(built.unwrap().spec["file"], json!({ "where": "eu-west-1" }));
    assert!(files.kept().keys().eq(["code/app.py", "code/made/lib.so"]));
}

#[test]
fn its_commands_and_its_inputs_count_in_the_digest() {
    let digest = |config: &str, source| resolved(config, source).unwrap().instances()[0].source;
    assert_ne!(digest(CONFIG, "one"), digest(CONFIG, "two"));
    assert_ne!(digest(CONFIG, "one"), digest(&CONFIG.replace("run: make", "run: ninja"), "one"));
    assert_eq!(digest(CONFIG, "one"), digest(&format!("# A remark\n{CONFIG}"), "one"));
}

#[test]
fn a_mistake_is_refused_before_anything_is_built() {
    for (right, wrong, said) in [
        ("run: make, ", "", "`build` needs `run`"),
        ("run:", "runs: x, run:", "unknown key `runs`"),
        ("[code/made/]", "[]", "`build` needs `outputs`"),
        ("code/made/", "../made", "is not inside the repository"),
        ("code/made/", ".", "is not inside the repository"),
        ("code/made/", "made/*.js", "is not a plain path"),
        ("run: make", "run: 'make ${{ commit.sha }}'", "a command cannot hold a value"),
        ("run:", "env: { A: '${{ ssm./a }}' }, run:", "a build cannot use `ssm./a`"),
        ("values.yaml", "value.yaml", "is not in the repository"),
        ("values.yaml", "code/made/values.yaml", "reads a file that only the build makes"),
    ] {
        let refusal = refusal(&CONFIG.replace(right, wrong));
        assert!(refusal.contains(said), "{wrong}: {refusal}");
    }
}
