//! `review_env`, `verify`, and a target's site.

use super::*;

const TARGETS: &str = "targets: { prod: {}, sandbox: { region: eu-north-1, review_envs: true } }\n";

fn review(stacks: &str) -> Result<Workspace, Unresolved> {
    let mut bench = Bench::new();
    let tree = bench.tree(&repository(&format!("{TARGETS}stacks:\n{stacks}"), &[]));
    // The plain workspace is remembered first, as in dispatch.
    _ = bench.run(|resolver| resolver.resolve(&tree));
    bench.run(|resolver| resolver.resolve_review(&tree, 12))
}

fn refusal(config: &str) -> String {
    problems(Bench::new().resolve(&repository(config, &[])))
}

#[test]
fn copies_refer_to_each_other_and_to_what_is_shared() {
    let stacks = "  net: { targets: [prod, sandbox], kit: {} }
  db: { targets: [prod, sandbox], review_env: { target: sandbox }, kit: {} }
  web:
    review_env: { target: sandbox, url: 'https://${{ stacks.web.outputs.Host }}', ttl: 3d }
    kit: { db: '${{ stacks.db.name }}', net: '${{ stacks.net.name }}' }
";
    let plain = valid(&format!("{TARGETS}stacks:\n{stacks}"), &[]);
    assert!(plain.has_reviews && plain.instances().iter().all(|it| it.review_env.is_none()));
    assert!(!labels(&plain).contains(&"web@sandbox"));

    let workspace = review(stacks).unwrap();
    let web = instance(&workspace, "web@sandbox");
    assert_eq!(web.identity.as_str(), "111111111111/eu-north-1/kit/web-r12");
    assert_eq!((&web.spec["db"], &web.spec["net"]), (&json!("db-r12"), &json!("net")));
    assert_eq!(web.review_env.as_ref().unwrap().ttl.as_secs(), 3 * 24 * 60 * 60);
    assert_eq!(upstreams(&workspace, "web@sandbox"), ["db@sandbox", "net@sandbox"]);
    assert_eq!(instance(&workspace, "web@prod").source, instance(&plain, "web@prod").source);
}

#[test]
fn a_copy_needs_a_marked_target_and_its_upstreams_there() {
    let unmarked =
        format!("{TARGETS}stacks: {{ a: {{ review_env: {{ target: prod }}, kit: {{}} }} }}");
    assert!(refusal(&unmarked).contains("takes no review environments"));
    let stacks =
        "  a: { kit: {} }\n  b: { review_env: { target: sandbox }, depends_on: a, kit: {} }";
    assert!(problems(review(stacks)).contains("does not go to the target `sandbox`"));
}

#[test]
fn verify_may_use_its_own_outputs_and_changes_no_digest() {
    let stack = |verify: &str| format!("stacks: {{ a: {{ {verify} kit: {{ outputs: [Url] }} }} }}");
    let watched =
        valid(&stack("verify: { url: '${{ stacks.a.outputs.Url }}/up', for: 90s },"), &[]);
    let a = instance(&watched, "a");
    assert_eq!(a.source, instance(&valid(&stack(""), &[]), "a").source);
    assert!(a.upstreams.is_empty() && a.references.is_empty());
    assert_eq!(a.verify.as_ref().map(|it| (it.period.as_secs(), it.roll_back)), Some((90, false)));

    for (verify, cause) in [
        ("{ for: 5m }", "watches nothing"),
        ("{ url: example.com }", "must start with"),
        ("{ url: '${{ stacks.a.outputs.Uri }}' }", "has no output `Uri`"),
        ("{ url: 'https://x/${{ secrets.ssm./s }}' }", "cannot be used here"),
        ("{ alarms: a, on_failure: rolback }", "`rollback`"),
    ] {
        let found = refusal(&stack(&format!("verify: {verify},")));
        assert!(found.contains(cause), "{found}");
    }
}

#[test]
fn a_jobs_site_counts_in_its_digest_and_its_token_is_a_secret() {
    let config =
        |site: &str| format!("targets: {{ t: {{ {site} }} }}\nstacks: {{ a: {{ kit: {{}} }} }}");
    let sites = ["", "network: private", "cluster: { eks: one }", "cluster: { eks: two }"];
    let digests: BTreeSet<_> =
        sites.iter().map(|site| instance(&valid(&config(site), &[]), "a@t").source).collect();
    assert_eq!(digests.len(), sites.len());

    let in_clear = config("cluster: { server: 'https://k', token: hunter2 }");
    assert!(refusal(&in_clear).contains("token must be a secret"));
    assert!(refusal(&config("cluster: { server: 'https://k' }")).contains("how to reach it"));
}
