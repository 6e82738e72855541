use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::drift::{Change, Drift, Drifted, Property};
use crate::ids::{InstanceId, Sha};
use crate::plan::{Action, Data, Difference, Effect, Plan, Value, Verb};

const LIMIT: usize = 65_536;

fn action(verb: Verb, name: &str, before: &str, after: &str) -> Action {
    let (before, after) = (Value::Text(before.into()), Value::Text(after.into()));
    let replaces = verb == Verb::Replace;
    Action {
        verb,
        resource_type: "AWS::SQS::Queue".into(),
        name: name.into(),
        data: replaces.then_some(Data::Lost),
        security: false,
        differences: vec![Difference { path: "Setting".into(), before, after, replaces }],
    }
}

fn row(stack: &str, actions: Vec<Action>) -> Row {
    Row {
        instance: InstanceId::of(stack, "default"),
        stage: Stage::Planned,
        plan: Some(Plan { effect: Effect::Update, actions, ..Plan::default() }),
        upstreams: vec![InstanceId::of("shared", "default")],
    }
}

fn fitted(rows: &[Row], limit: usize) -> (String, bool) {
    let commit = Sha::new("0123456789abcdef");
    let (subject, marker, branch) = (Subject::Plan, "<!-- stackhook -->", "main");
    let report = Report {
        marker,
        subject,
        commit: &commit,
        branch,
        rows,
        warnings: &[],
        choices: &Default::default(),
        review: None,
        voice: Voice::default(),
    };
    report.fitted(limit, "s3://bucket/report.md")
}

/// What a forge would interpret: the text outside fences, code spans and `<code>`.
fn prose(markdown: &str) -> String {
    let mut prose = String::new();
    let mut fenced = false;
    for line in markdown.lines() {
        fenced ^= line.starts_with("```");
        if fenced || line.starts_with("```") {
            continue;
        }
        let mut rest = line;
        while let Some(start) = rest.find(['`']).into_iter().chain(rest.find("<code>")).min() {
            let (before, quoted) = rest.split_at(start);
            prose += before;
            let ticks = "`".repeat(quoted.chars().take_while(|c| *c == '`').count());
            let (open, close) =
                if ticks.is_empty() { ("<code>", "</code>") } else { (&*ticks, &*ticks) };
            rest = quoted.strip_prefix(open).unwrap().split_once(close).expect("an open span").1;
        }
        prose = prose + rest + "\n";
    }
    assert!(!fenced, "an open fence in {markdown}");
    prose
}

#[test]
fn five_hundred_tenants_are_one_line_and_the_risky_one_comes_first() {
    let update = |n| row(&format!("tenant/t{n}"), vec![action(Verb::Update, "Jobs", "30", "60")]);
    let mut rows = vec![row("shared", vec![action(Verb::Update, "Dead", "1", "2")])];
    rows.extend((0..499).map(update));
    rows.push(row("tenant/odd", vec![action(Verb::Replace, "Jobs", "a", "b")]));

    let (text, _) = fitted(&rows, LIMIT);
    let head: Vec<_> = text.lines().take_while(|line| !line.starts_with("<details>")).collect();
    insta::assert_snapshot!(head.join("\n"), @r#"
    <!-- stackhook -->
    ### Plan: `0123456` as merged into `main`

    **501 instances: 500 updates, 1 replacement**

    | Instance | Changes | State |
    | --- | --- | --- |
    | `tenant/odd` | 1 replacement | planned |
    | `shared` | 1 update | planned |
    | 499 × `tenant/*` | 1 update each | planned |

    **Risky actions**

    - `tenant/odd`
      - **replace** `Jobs` (`AWS::SQS::Queue`): its data is lost

    ```mermaid
    flowchart LR
      n0["shared"]
      n1["500 × tenant/*"]
      n0 --> n1
    ```
    "#);
    assert_eq!(text.matches("30 → 60").count(), 1);
}

#[test]
fn a_shortened_list_of_access_changes_says_how_many_it_leaves_out() {
    let role = |n| Action { security: true, ..action(Verb::Update, &format!("Role{n}"), "a", "b") };
    let rows: Vec<_> = (0..300).map(|n| row(&format!("s{n}"), vec![role(n)])).collect();

    let (text, _) = fitted(&rows, 4000);

    let shown = text.matches(": `Role").count();
    assert!(text.contains(&format!("\n- and {} more\n", 300 - shown)), "{text}");
}

#[test]
fn a_plan_past_the_limit_keeps_its_totals_and_every_risky_action() {
    let long = "x".repeat(300);
    let stack = |n| {
        let updates = (0..40).map(|r| action(Verb::Update, &format!("R{n}x{r}"), "a", &long));
        let loss = action(Verb::Replace, &format!("Table{n}"), "a", "b");
        row(&format!("s{n}"), updates.chain([loss]).collect())
    };
    let rows: Vec<_> = (0..300).map(stack).collect();

    let (text, shortened) = fitted(&rows, LIMIT);
    assert!(shortened && text.len() <= LIMIT);
    assert!(text.contains("300 instances: 12000 updates, 300 replacements"));
    assert!((0..300).all(|n| text.contains(&format!("**replace** `Table{n}`"))));
    assert!(text.contains("s3://bucket/report.md"));

    let (text, _) = fitted(&rows, 4000);
    assert!(text.len() <= 4000 && text.contains("more risky actions than fit"));
}

#[test]
fn long_values_are_shown_from_where_they_differ() {
    let [before, after] = ["old", "new"].map(|end| format!("{}{end}", "same ".repeat(200)));
    let (text, shortened) =
        fitted(&[row("s", vec![action(Verb::Update, "R", &before, &after)])], LIMIT);
    assert!(shortened && text.contains("old → …") && text.contains("same new"), "{text}");
}

#[test]
fn a_run_is_over_only_when_nothing_moves() {
    let standing = |stages: &[Stage]| {
        let rows = stages.iter().map(|stage| Row { stage: stage.clone(), ..row("s", Vec::new()) });
        Summary::of(&rows.collect::<Vec<_>>(), &Voice::default()).standing
    };
    let (failed, gated) = (Stage::Failed("no".into()), Stage::Gated(Gate::Manual));
    let behind_it = Stage::Waiting(Wait::Instance(InstanceId::of("s", "default")));
    assert_eq!(standing(&[]), Standing::Succeeded);
    assert_eq!(standing(&[Stage::Applied, Stage::Kept]), Standing::Succeeded);
    assert_eq!(standing(&[failed.clone(), Stage::Applying(None)]), Standing::Moving);
    assert_eq!(standing(&[Stage::Applied, gated.clone(), behind_it]), Standing::Parked);
    assert_eq!(standing(&[failed, gated]), Standing::Failed);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn other_peoples_text_stays_text(
        name in "(@all|/merge|</details>|</code>|-->|#1|`|```|\\||\\\\|\r|\n| |é){1,6}",
    ) {
        let mut rows = vec![row(&name, vec![action(Verb::Replace, &name, &name, &name)]); 2];
        rows[0].plan.as_mut().unwrap().warnings.push(name.clone());
        rows[1].stage = Stage::Failed(name.clone());
        rows.push(Row { stage: Stage::Applying(Some(name.clone())), ..row("shared", Vec::new()) });
        let [expected, actual] = [0; 2].map(|_| Value::Text(name.clone()));
        let change = Change::Modified(vec![Property { path: name.clone(), expected, actual }]);
        let resources = vec![Drifted { name: name.clone(), resource_type: name.clone(), change }];
        let result = Ok(Drift { resources, unchecked: vec![name.clone()] });
        let gate = Gate::Ignored(vec![name.clone()]);
        let heal = Some(drift::Healing::Gated { gate, plan: rows[0].plan.clone().unwrap() });
        rows.push(Row { stage: Stage::Waiting(Wait::Freeze(name.clone())), ..row("s", Vec::new()) });
        let finding = drift::Finding { instance: InstanceId::of(&name, "default"), result, heal };

        for (text, columns) in [(fitted(&rows, LIMIT).0, 3), (drift::issue(&[&finding], LIMIT, &Voice::default()), 4)] {
            let prose = prose(text.split_once('\n').unwrap().1);
            for live in ["@all", "/merge", "#1", "-->"] {
                prop_assert!(!prose.contains(live), "{live} is live in {text}");
            }
            prop_assert_eq!(prose.matches("</details>").count(), prose.matches("<details>").count());
            prop_assert!(!text.contains('\r') && !text.contains("\n/"), "{text}");
            for line in text.lines().filter(|line| line.starts_with('|')) {
                prop_assert_eq!(line.replace("\\|", "").matches('|').count(), columns + 1, "{}", line);
            }
        }
    }
}
