//! Selectors that match nothing, and waves.

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

const TARGETS: &str = "
targets:
  a: { region: eu-west-1, after: e }
  b: { region: eu-west-2 }
  c: { region: eu-west-3, labels: { ring: canary } }
  d: { region: us-east-1 }
  e: { region: us-east-2 }
";

fn fleet(rollout: &str) -> String {
    format!("{TARGETS}stacks:\n  s: {{ targets: all, rollout: {rollout}, kit: {{}} }}")
}

/// Each target with its wave, in apply order.
fn waves(config: &str) -> String {
    let place = |it: &Instance| format!("{}{}", it.id.target(), it.wave.as_ref().unwrap().number);
    Vec::from_iter(valid(config, &[]).instances().iter().map(place)).join(" ")
}

#[test]
fn a_selector_that_matches_nothing_is_a_warning_with_the_labels() {
    let config = format!("{TARGETS}stacks:\n  s: {{ targets: ring=canry, kit: {{}} }}");
    let workspace = valid(&config, &[]);
    assert!(workspace.instances().is_empty() && workspace.empty_for_each.contains("s"));
    assert!(lines(&workspace.warnings).contains("The targets have `ring: canary`."));
}

#[test]
fn waves_take_what_is_left_and_the_rest_goes_last() {
    assert_eq!(waves(&fleet("[{ count: 1 }, { percent: 50 }]")), "b0 c1 d1 e1 a2");
    assert_eq!(waves(&fleet("[{ targets: ring=canary }, { count: 2 }]")), "c0 b1 d1 e2 a2");
    assert_eq!(waves(&fleet("[{ count: 9 }, { count: 1 }]")), "b0 c0 d0 e0 a0");
    let branched = fleet("[{ count: 1 }]").replace("us-east-1", "us-east-1, branch: release");
    assert_eq!(waves(&branched), "b0 d0 c1 e1 a1");
    let emptied = valid(&fleet("[{ targets: c }, { targets: ring=canary }]"), &[]);
    assert!(lines(&emptied.warnings).contains("this wave is empty"));
}

#[test]
fn a_rollout_is_not_in_the_digest_and_its_alarms_join_verify() {
    let plain = valid(&fleet("[{ count: 1 }]").replace("rollout: [{ count: 1 }], ", ""), &[]);
    let rollout = "[{ targets: c, pause: 9m, alarms: ['${{ stacks.s.outputs.A }}'] }], \
                   verify: { alarms: own, for: 1m }";
    let watched = valid(&fleet(rollout), &[]);
    for ours in watched.instances() {
        let theirs = plain.get(&ours.id).unwrap();
        assert_eq!((ours.source, &ours.references), (theirs.source, &theirs.references));
        let watch = ours.watch_in_wave().map(|it| (it.alarms.len(), it.period.as_secs()));
        assert_eq!(watch, (ours.id.target() == "c").then_some((2, 540)));
        assert!(!ours.wave.as_ref().unwrap().halts());
    }
}

#[test]
fn a_rollout_that_cannot_work_is_refused() {
    for (rollout, cause) in [
        ("[]", "a list of 1 to 50 waves"),
        ("[{ pause: 1m }]", "exactly one of"),
        ("[{ count: 1, percent: 5 }]", "exactly one of"),
        ("[{ count: 0 }]", "from 1 to"),
        ("[{ percent: 101 }]", "from 1 to 100"),
        ("[{ count: 1, pause: 2d }]", "to a day"),
        ("[{ count: 1, confrim: true }]", "Did you mean `confirm`?"),
        ("[{ count: 1, alarms: [] }]", "names no alarm"),
        ("[{ count: 1, alarms: '${{ ssm.x }}' }]", "cannot name a wave's alarm"),
        ("[{ targets: z }]", "unknown target `z`"),
        ("[{ targets: a }]", "the `rollout` of `s` would wait for ever"),
    ] {
        let found = problems(Bench::new().resolve(&repository(&fleet(rollout), &[])));
        assert!(found.contains(cause), "{rollout}: {found}");
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// A valid config has an order in which nothing waits for what comes later.
    #[test]
    fn waves_never_deadlock(
        after in prop::collection::vec(0..8_usize, 4),
        needs in prop::collection::vec(0..4_usize, 2),
        sizes in prop::collection::vec(prop::collection::vec(0..10_usize, 1..3), 2),
    ) {
        let mut config = "targets:\n".to_owned();
        for (at, after) in after.iter().enumerate() {
            let after = if *after > at && *after < 4 { format!("t{after}") } else { String::new() };
            config += &format!("  t{at}: {{ region: eu-west-{at}, after: [{after}] }}\n");
        }
        let rollout = |sizes: &[usize]| {
            let wave = |size: &usize| match size {
                0..4 => format!("{{ targets: t{size} }}"),
                4..7 => format!("{{ count: {} }}", size - 3),
                _ => format!("{{ percent: {} }}", size * 5),
            };
            Vec::from_iter(sizes.iter().map(wave)).join(", ")
        };
        let needs = if needs[0] == 0 { format!("x@t{}", needs[1]) } else { "x".to_owned() };
        config += &format!("stacks:\n  x: {{ targets: all, rollout: [{}], kit: {{}} }}\n", rollout(&sizes[0]));
        config += &format!("  y: {{ targets: all, depends_on: {needs}, rollout: [{}], kit: {{}} }}\n", rollout(&sizes[1]));
        match Bench::new().resolve(&repository(&config, &[])) {
            Ok(workspace) => for (at, ours) in workspace.instances().iter().enumerate() {
                for later in &workspace.instances()[at..] {
                    let after = &workspace.targets[ours.id.target()].after;
                    prop_assert!(!later.wave.as_ref().unwrap().precedes(ours.wave.as_ref().unwrap()));
                    prop_assert!(!ours.upstreams.contains(&later.id));
                    prop_assert!(after.iter().all(|target| target != later.id.target()));
                }
            },
            refused => {
                let (found, named) = (problems(refused), sizes.concat().iter().any(|size| *size < 4));
                prop_assert!(found.contains("in a cycle") || (named && found.contains("wait for ever")), "{}", found);
            }
        }
    }
}
