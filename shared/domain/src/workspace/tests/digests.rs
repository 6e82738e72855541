//! What does and does not make an instance due.

use super::*;

const CONFIG: &str = "
targets:
  default: { vars: { size: large, zone: a, unused: 1 } }
stacks:
  net: { kit: { cidr: 10.0.0.0/16 } }
  app:
    watch: [src/**]
    kit: { file: p.yaml, size: '${{ target.vars.size }}', count: 1, vpc: '${{ stacks.net.outputs.Vpc }}', key: '${{ secrets.ssm./a#b }}' }";

const FILES: [(&str, &str); 4] = [
    ("p.yaml", "Zone: ${{ target.vars.zone }}"),
    ("src/a/main.py", "print()"),
    ("src/.env", "A=1"),
    ("README.md", "text"),
];

/// The digest of the last instance, after replacing text in every path and content.
fn digest_after(edits: &[(&str, &str)]) -> Digest {
    let mut files = repository(CONFIG, &FILES);
    for (old, new) in edits {
        let before = files.clone();
        files = files
            .iter()
            .map(|(path, text)| (path.replace(old, new), text.replace(old, new)))
            .collect();
        assert_ne!(files, before, "{old:?} is nowhere");
    }
    Bench::new().resolve(&files).unwrap().instances().last().unwrap().source
}

/// If this fails, a release would plan every deployed instance again.
#[test]
fn the_recipe_is_pinned() {
    insta::assert_snapshot!(digest_after(&[]), @"2cdccc7097df531d58575a3645cc4aeb");
}

#[test]
fn what_an_instance_does_not_use_changes_nothing() {
    let same: [&[(&str, &str)]; 9] = [
        &[("stacks:", "# a comment\n\nstacks:")],
        &[("file: p.yaml, ", ""), ("count: 1,", "count: 1, file: \"p.yaml\",")],
        &[("unused: 1", "unused: 2")],
        &[("text", "other text")],
        &[("10.0.0.0", "10.1.0.0")],
        &[("'${{ target.vars.size }}'", "large")],
        &[
            ("stacks:", "rules: [{ approvals: 2 }]\nstacks:"),
            ("    watch", "    depends_on: net\n    wait_for: { checks: b }\n    watch"),
        ],
        &[("app:", "web:"), ("count: 1", "count: 1, name: app")],
        &[("net: { kit: {", "base: { kit: { name: net,"), ("stacks.net", "stacks.base")],
    ];
    for edits in same {
        assert_eq!(digest_after(edits), digest_after(&[]), "{edits:?}");
    }
}

#[test]
fn whatever_it_uses_changes_its_digest() {
    let edits = [
        ("size: large", "size: small"),
        ("zone: a", "zone: b"),
        ("count: 1", "count: '1'"),
        ("Zone", "Area"),
        ("print()", "exit()"),
        ("main.py", "other.py"),
        ("A=1", "A=2"),
        ("README.md", "src/README.md"),
        ("outputs.Vpc", "outputs.Subnet"),
        ("/a#b", "/a#c"),
        ("cidr:", "name: other, cidr:"),
        ("app:", "web:"),
        ("default: {", "default: { region: us-east-1,"),
    ];
    let digests: BTreeSet<_> =
        edits.iter().map(|edit| digest_after(&[*edit])).chain([digest_after(&[])]).collect();
    assert_eq!(digests.len(), edits.len() + 1);
}

#[test]
fn fingerprints_cover_what_nothing_uses() {
    let before = valid(CONFIG, &FILES);
    let after = valid(
        &CONFIG.replace("unused: 1", "unused: 2"),
        &[&FILES[..3], &[("README.md", "new")]].concat(),
    );
    let differs =
        |input: Input| before.fingerprint(&input).unwrap() != after.fingerprint(&input).unwrap();
    assert!(differs(Input::File("README.md".into())) && differs(Input::Target("default".into())));
    assert!(!differs(Input::Entry("app".into())) && !differs(Input::File("p.yaml".into())));
    assert_eq!(before.fingerprint(&Input::File("gone".into())), None);
}
