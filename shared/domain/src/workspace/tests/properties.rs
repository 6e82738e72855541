//! Seeded property tests.

use proptest::prelude::*;

use super::merging::{behind, merged};
use super::*;
use crate::testing::seeded;

const STACKS: usize = 6;

/// For each stack, the version of its entry and of its file; 0 is absent.
type State = Vec<(u8, u8)>;

fn any_state() -> impl Strategy<Value = State> {
    prop::collection::vec((0..4_u8, 0..4_u8), STACKS)
}

fn files_of(state: &State) -> Listing {
    let numbered = || state.iter().enumerate();
    let entry = |(n, (entry, _)): (usize, &(u8, u8))| {
        (*entry > 0).then(|| format!("s{n}: {{ watch: ['d/{n}/*'], kit: {{ v: {entry} }} }}"))
    };
    let entries: Vec<_> = numbered().filter_map(entry).collect();
    let mut files = repository(&format!("stacks: {{ {} }}", entries.join(", ")), &[]);
    let present = numbered().filter(|(_, (_, file))| *file > 0);
    files.extend(present.map(|(n, (_, file))| (format!("d/{n}/f"), file.to_string())));
    files
}

fn sources(workspace: &Workspace) -> Vec<(&InstanceId, Digest)> {
    workspace.instances().iter().map(|instance| (&instance.id, instance.source)).collect()
}

/// Files, folders and links that come and go at a few paths.
fn any_files() -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    let paths = ["d/a", "d/a/x", "d/a/y", "d/b", "d/b/x", "d/é", "d/e\u{301}", "e", "e/x", "p"];
    let contents = ["1", "2", "#!", "-> ../e", "-> d/a/x", "-> b"];
    let file = (prop::sample::select(paths.to_vec()), prop::sample::select(contents.to_vec()));
    prop::collection::vec(file, 0..5)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_order_respects_dependencies_however_they_are_written(
        edges in prop::collection::btree_set((0..STACKS, 0..STACKS), 0..12),
        names in Just(Vec::from_iter(0..STACKS)).prop_shuffle(),
        written in Just(Vec::from_iter(0..STACKS)).prop_shuffle(),
    ) {
        let edges: Vec<_> = edges.into_iter().filter(|(from, to)| from > to).collect();
        let entry = |n: &usize| {
            let onward = edges.iter().filter(|(from, _)| from == n);
            let onward: Vec<_> = onward.map(|(_, to)| format!("s{}", names[*to])).collect();
            format!("  s{}: {{ depends_on: {onward:?}, kit: {{}} }}\n", names[*n])
        };
        let resolve = |order: &[usize]| valid(&format!("stacks:\n{}", String::from_iter(order.iter().map(entry))), &[]);
        let (workspace, reordered) = (resolve(&names), resolve(&written));
        let position = |n: usize| labels(&workspace).iter().position(|label| *label == format!("s{}", names[n])).unwrap();
        prop_assert!(edges.iter().all(|(from, to)| position(*from) > position(*to)));
        prop_assert_eq!(sources(&workspace), sources(&reordered));
    }

    #[test]
    fn a_digest_changes_exactly_when_the_instances_own_inputs_do(old in any_state(), new in any_state()) {
        let mut bench = Bench::new();
        let [before, after] = [&old, &new].map(|state| bench.resolve(&files_of(state)).unwrap());
        for n in (0..STACKS).filter(|n| old[*n].0 > 0 && new[*n].0 > 0) {
            let source = |workspace| instance(workspace, &format!("s{n}")).source;
            prop_assert_eq!(source(&before) == source(&after), old[n] == new[n]);
        }
    }

    #[test]
    fn as_merged_equals_the_merge_commit(base in any_state(), head in any_state(), tip in any_state()) {
        let merge = |base: u8, head: u8, tip: u8| match () {
            _ if base == tip || head == tip => (head, false),
            _ if base == head => (tip, false),
            _ => (if head == 0 { tip } else { head }, true),
        };
        let (mut commit, mut conflicts) = (State::new(), Vec::new());
        for n in 0..STACKS {
            let (entry, entry_conflicts) = merge(base[n].0, head[n].0, tip[n].0);
            let (file, file_conflicts) = merge(base[n].1, head[n].1, tip[n].1);
            commit.push((entry, file));
            conflicts.extend((file_conflicts && entry > 0).then(|| format!("s{n}: d/{n}/f")));
            conflicts.extend(entry_conflicts.then(|| format!("s{n}: stacks.s{n}")));
        }
        let workspace = merged(&files_of(&base), &files_of(&head), &files_of(&tip)).unwrap();
        let expected = Bench::new().resolve(&files_of(&commit)).unwrap();
        prop_assert_eq!(sources(&workspace), sources(&expected));
        prop_assert_eq!(behind(&workspace), conflicts);
    }

    #[test]
    fn what_was_remembered_never_changes_a_result(
        commits in prop::collection::vec(any_files(), 8),
        entry in prop::sample::select(vec![
            "watch: ['d/*/x'], kit: {}",
            "watch: ['d/a/*', 'e/**'], kit: {}",
            "watch: ['**/x'], kit: {}",
            "watch: ['d/é/*'], kit: { file: p }",
            "for_each: 'd/*', kit: { code: '${{ each.path }}' }",
        ]),
    ) {
        let mut warm = Bench::new();
        for commit in commits {
            let files = repository(&format!("stacks: {{ s: {{ {entry} }} }}"), &commit);
            prop_assert_eq!(warm.resolve(&files), Bench::new().resolve(&files));
        }
    }

    #[test]
    fn any_value_is_accepted_or_refused_with_its_cause(
        key in prop::sample::select(vec!["targets", "for_each", "region", "depends_on", "watch", "wait_for", "kit"]),
        text in r"(\$\{\{ ?| ?\}\}|each|target|stacks|file|secrets|\.(key|vars|name|outputs|ssm)|[./*{}\[\]@#$,\\ aé]){0,10}",
    ) {
        let mut entry = json!({"kit": {}});
        entry[key] = json!(if key == "kit" { json!({"v": text}) } else { json!(text) });
        let result = Bench::new().resolve(&repository(&format!("stacks: {{ a: {entry} }}"), &[("a/a", "")]));
        if result.is_err() {
            prop_assert!(!problems(result).contains("with no cause"));
        }
    }
}
