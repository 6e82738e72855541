use stackhook_domain::drift::{self, Drift};

use super::secrets::{TEMPLATE, deployed};
use super::*;
use crate::decide::drift::{Checked, Finding, Mismatch};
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
