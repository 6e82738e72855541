use stackhook_domain::drift::{self, Drift};

use super::secrets::{TEMPLATE, deployed};
use super::*;
use crate::decide::drift::{Checked, Finding, Mismatch, options};
use crate::decide::overwritten::Overwritten;
use crate::decide::secrecy::Secrecy;
use crate::decide::stack::Member;

const NOW: i64 = 1_000_000;

fn finding(name: &str, status: &str, mismatches: &[[&str; 3]]) -> Finding {
    let mismatch = |[pointer, expected, actual]: &[&str; 3]| Mismatch {
        pointer: pointer.to_string(),
        expected: Some(expected.to_string()),
        actual: Some(actual.to_string()),
    };
    let mismatches = mismatches.iter().map(mismatch).collect();
    Finding { name: name.to_owned(), status: status.to_owned(), at: Some(NOW), mismatches }
}

fn check(names: &[&str], findings: &[Finding]) -> Drift {
    let member = |name: &&str| Member { name: name.to_string(), ..Member::default() };
    let template = template(TEMPLATE);
    let checked = Checked {
        prefix: "",
        members: &names.iter().map(member).collect::<Vec<_>>(),
        findings,
        began: Some(NOW),
        secrecy: &Secrecy::new([&template], []),
        masker: &deployed().masker(),
    };
    let mut drift = Drift::default();
    checked.add_to(&mut drift);
    drift
}

#[test]
fn only_a_current_finding_of_in_sync_counts_as_in_order() {
    let findings = [
        finding("Fine", "IN_SYNC", &[]),
        finding("Gone", "DELETED", &[]),
        finding("Odd", "UNKNOWN", &[]),
        Finding { at: Some(0), ..finding("Old", "IN_SYNC", &[]) },
        finding("NoLongerInTheStack", "DELETED", &[]),
    ];
    let drift = check(&["Fine", "Gone", "Odd", "Old", "Unlisted"], &findings);
    assert_eq!(drift.unchecked, ["Odd", "Old", "Unlisted"]);
    assert_eq!(drift.resources.iter().map(|one| &*one.name).collect::<Vec<_>>(), ["Gone"]);
}

#[test]
fn values_fed_by_a_secret_are_hidden_whatever_they_are() {
    let mismatches = [
        ["/Environment/Variables/db.url", "db://u:rotated away@host", "db://u:by hand@host"],
        ["/Environment/Variables/LEVEL", "info", "debug"],
    ];
    let drift = check(&["Function"], &[finding("Function", "MODIFIED", &mismatches)]);
    let drift::Change::Modified(properties) = &drift.resources[0].change else { panic!() };
    let shown: Vec<_> = properties.iter().map(|p| [show(&p.expected), show(&p.actual)]).collect();
    assert_eq!(shown, [["(Hidden)", "(Hidden)"], ["info", "debug"]]);
}

#[test]
fn a_mask_compared_with_its_own_secret_is_no_drift() {
    let stored = |actual| [finding("Stored", "MODIFIED", &[["/Value", "****", actual]])];
    assert_eq!(check(&["Stored"], &stored("correct horse")), Drift::default());
    assert_eq!(check(&["Stored"], &stored("by hand")).resources.len(), 1);
}

const QUEUES: &str = "\
Resources:
  Jobs: { Type: AWS::SQS::Queue, Properties: { Name: café, Policy: { Count: 5 } } }
  Old: { Type: AWS::SQS::Queue }
";

/// The report on a stack whose live template is `case.before`.
fn overwritten(case: &Case) -> String {
    let overwritten = Overwritten {
        identity: &identity(),
        wanted: &case.wanted(Some(&case.stack)),
        applied: &template(&case.after),
        live: Some(&template(&case.before)),
        stack: &case.stack,
        memo: case.memo.as_ref(),
        masker: &case.masker(),
    };
    let mut found = Drift::default();
    overwritten.add_to(&mut found);
    let lines = found.resources.iter().flat_map(|one| match &one.change {
        drift::Change::Deleted => vec![format!("{} deleted", one.name)],
        drift::Change::Modified(all) => (all.iter())
            .map(|p| {
                format!("{} {}: {} -> {}", one.name, p.path, show(&p.expected), show(&p.actual))
            })
            .collect(),
    });
    lines
        .chain(found.unchecked.iter().map(|name| format!("? {name}")))
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn someone_elses_template_is_reported_property_by_property() {
    let mut case = Case::new(QUEUES);
    case.before = QUEUES.replace('é', "?");
    assert_eq!(overwritten(&case), "");

    case.before = case.before.replace("Count: 5", "Count: 6, More: x").replace("Old", "New");
    assert_eq!(
        overwritten(&case),
        "app Template: as in the repository -> as someone else deployed it\n\
         Jobs Policy.Count: 5 -> 6\n\
         Jobs Policy.More: (Absent) -> x\n\
         New Type: (Absent) -> AWS::SQS::Queue\n\
         Old deleted"
    );
}

#[test]
fn after_someone_elses_update_a_no_echo_value_counts_as_unchecked() {
    assert_eq!(overwritten(&deployed()), "? Parameters.Password");
}

#[test]
fn a_role_that_the_stack_did_not_have_is_drift() {
    let mut case = Case::new(QUEUES).applied();
    case.stack.options.role = Some("admin".to_owned());
    for (had, is_drift) in [(None, false), (Some("admin"), false), (Some(""), true)] {
        let mut memo = case.memo.clone().unwrap();
        memo.role = had.map(str::to_owned);
        let found = options(&case.wanted(None), &case.stack, Some(&memo), &case.masker());
        assert_eq!(found.iter().any(|one| one.path == "ServiceRole"), is_drift, "{had:?}");
    }
}

#[test]
fn a_heal_shows_only_what_it_puts_back_and_never_the_template_as_live() {
    let drifted = |action, name, status: &str| super::Change {
        drift: status.to_owned(),
        ..change(action, name, "SQS::Queue")
    };
    let noted = Detail { is_untouched: true, ..detail("Policy.Count", &["6", "6"]) };
    let changes = [
        with(drifted("Modify/False", "Jobs", "MODIFIED"), &[detail("Name", &[]), noted]),
        drifted("Modify/True", "Old", "DELETED"),
    ];
    assert_eq!(
        Case::new(QUEUES).plan(listed(&changes)),
        "Update\nUpdate Jobs\n  Name: (Unknown) -> café\nCreate Old"
    );
}
