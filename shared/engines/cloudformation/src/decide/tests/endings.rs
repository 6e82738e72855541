use stackhook_aws::Masker;

use crate::decide::ending::{Operation, Verdict, judge};
use crate::decide::names::{Names, Place, SCRATCH_PREFIX};
use crate::decide::stack::{Mark, Standing, Status};
use crate::decide::trail::{Event, Trail, conceal, culprit};

fn mark(status: &str, updated: i64) -> Mark {
    Mark { id: "id".to_owned(), status: Status::new(status), updated: Some(updated) }
}

/// Each line is `NAME STATUS REASON`; the name `-` is the stack's own.
fn trail(lines: &[&str]) -> Trail {
    let event = |line: &&str| {
        let mut words = line.splitn(3, ' ').map(str::to_owned);
        let name = words.next().unwrap();
        Event {
            of_stack: name == "-",
            physical_id: Some(name.to_lowercase()),
            status: Status::new(words.next().unwrap()),
            reason: words.next(),
            name,
            ..Event::default()
        }
    };
    Trail::new(lines.iter().map(event).collect())
}

fn verdict(now: &Mark, trail: Option<&Trail>, looks: u32) -> Verdict {
    judge(Operation::Execute, &mark("UPDATE_COMPLETE", 1), now, trail, looks)
}

#[test]
fn success_needs_our_end_and_a_fresh_read() {
    let ended = trail(&["- UPDATE_IN_PROGRESS", "- UPDATE_COMPLETE"]);
    assert_eq!(verdict(&mark("UPDATE_COMPLETE", 2), Some(&ended), 0), Verdict::Succeeded);
    assert_eq!(verdict(&mark("UPDATE_COMPLETE", 2), None, 0), Verdict::LookAgain);
    for stale in [mark("UPDATE_COMPLETE", 1), mark("UPDATE_COMPLETE", 0)] {
        assert_eq!(verdict(&stale, Some(&ended), 99), Verdict::LookAgain);
    }
}

#[test]
fn another_operation_is_never_taken_for_ours() {
    let now = mark("UPDATE_COMPLETE", 3);
    let later = ["- UPDATE_IN_PROGRESS", "- UPDATE_COMPLETE"];
    let failed = ["- UPDATE_IN_PROGRESS", "- UPDATE_ROLLBACK_COMPLETE"];
    let rolled_back = Verdict::Failed(Status::new("UPDATE_ROLLBACK_COMPLETE"));
    assert_eq!(verdict(&now, Some(&trail(&[failed, later].concat())), 0), rolled_back);
    assert_eq!(verdict(&now, Some(&trail(&[later, later].concat())), 0), Verdict::Overtaken);
    assert_eq!(verdict(&now, None, 99), Verdict::Overtaken);
}

#[test]
fn a_repeated_status_starts_no_operation() {
    let start = Event {
        token: Some("ours".to_owned()),
        ..trail(&["- CREATE_IN_PROGRESS"]).events.remove(0)
    };
    assert!(start.starts("ours", Operation::Execute.starts()));
    assert!(!Event { repeats: true, ..start }.starts("ours", Operation::Execute.starts()));
}

#[test]
fn a_deletion_that_is_called_off_is_a_failure() {
    let before = mark("CREATE_COMPLETE", 1);
    let trail = trail(&["- DELETE_IN_PROGRESS", "- CREATE_COMPLETE Export in use"]);
    let verdict = judge(Operation::Delete, &before, &before, Some(&trail), 2);
    assert_eq!(verdict, Verdict::Failed(before.status));
}

#[test]
fn the_cause_is_the_first_failure_that_was_not_cancelled() {
    let trail = trail(&[
        "- UPDATE_IN_PROGRESS",
        "Topic UPDATE_FAILED Resource update cancelled",
        "Queue UPDATE_FAILED too long",
        "- UPDATE_ROLLBACK_IN_PROGRESS",
        "Table UPDATE_FAILED gone",
        "- UPDATE_ROLLBACK_FAILED",
    ]);
    assert_eq!(culprit(&trail.events).unwrap().0.name, "Queue");
    assert_eq!(culprit(trail.rollback()).unwrap().0.name, "Table");
}

#[test]
fn reasons_that_cannot_be_masked_are_withheld_and_the_cause_is_still_found() {
    let mut trail = trail(&[
        "Topic UPDATE_FAILED Resource update cancelled",
        "Queue UPDATE_FAILED bad: hunter2",
    ]);
    conceal(&mut trail.events, None);
    let (cause, _) = culprit(&trail.events).unwrap();
    assert_eq!((&*cause.name, cause.line().contains("hunter2")), ("Queue", false));
}

#[test]
fn a_resource_that_cleanup_could_not_delete_is_a_warning() {
    let trail = trail(&[
        "- UPDATE_IN_PROGRESS",
        "Retried DELETE_FAILED busy",
        "Bucket DELETE_FAILED not empty",
        "Retried DELETE_COMPLETE",
        "- UPDATE_COMPLETE",
    ]);
    let warnings = trail.left_behind(Some(&Masker::default()));
    assert!(matches!(&warnings[..], [one] if one.contains("Delete bucket by hand. not empty")));
}

#[test]
fn an_unheard_of_status_is_never_acted_on() {
    assert_eq!(Status::new("REFACTOR_IN_PROGRESS").standing(), Standing::Busy);
    assert_eq!(Status::new("REFACTOR_COMPLETE").standing(), Standing::NeedsPerson);
}

#[test]
fn names_are_what_cloudformation_accepts_and_differ_by_round() {
    let names = |round| Names { token: "0123456789abcdef0123456789abcdef", stack: "app", round };
    let scratch = names(0).change_set(Place::Scratch);
    assert!(scratch.stack.starts_with(SCRATCH_PREFIX));
    assert_ne!(scratch.stack, names(1).change_set(Place::Scratch).stack);
    for name in [scratch.stack, scratch.name, names(u32::MAX).request("execute", "arn:a/b")] {
        assert!(name.len() <= 128 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
    }
}
