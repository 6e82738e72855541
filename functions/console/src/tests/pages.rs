//! What the pages show, and what their buttons do.

use std::collections::BTreeSet;

use stackhook_simulation::{CLEO, Tampering};

use super::*;

#[test]
fn a_run_shows_its_plan_and_is_confirmed_and_rolled_back() {
    let mut site = Site::new();
    site.push(&[("net.toy", "output Out 2\nresource Gate 1")]);
    let mut bob = site.signed_in("bob");
    let run = bob.get(RUN);
    run.assert_shows("to confirm net 1 create · the rules make it manual");
    run.assert_shows("create Gate");

    let run = site.press(&mut bob, &run, "Confirm 2 instances");
    run.assert_shows("Applying net , app .");
    run.assert_shows("Every instance is as the branch says");
    assert_eq!(site.world.outputs("app").unwrap()["Out"], "2");

    let instance = bob.get("/instance/acme/infra?name=net");
    instance.assert_shows("Outputs Out 2");
    let preview = site.press(&mut bob, &instance, "Roll back to");
    preview.assert_shows("delete Gate");
    assert_eq!(site.world.outputs("net").unwrap()["Out"], "2");
    site.press(&mut bob, &preview, "Roll back").assert_shows("by bob, until a commit changes it");
    assert_eq!(site.world.outputs("net").unwrap()["Out"], "1");
}

#[test]
fn a_refusal_is_shown_in_the_words_of_a_comment() {
    let mut site = Site::new();
    site.push(&[("net.toy", "output Out 2")]);
    let mut bob = site.signed_in("bob");
    let old = bob.get(RUN);
    site.push(&[("net.toy", "output Out 3")]);
    site.press(&mut bob, &old, "Confirm").assert_shows("Refused: the run has changed since");
    let run = bob.get(RUN);
    site.press(&mut bob, &run, "Cancel").assert_shows("cancelled net");
}

#[test]
fn a_command_that_is_held_up_says_why_and_is_carried_out_later() {
    let mut site = Site::new();
    site.push(&[("net.toy", "output Out 2")]);
    let mut bob = site.signed_in("bob");
    let confirm = bob.get(RUN).form("Confirm");
    site.world.take_forge_down(60);
    let command = bob.post(&confirm, &[]).location();
    site.world.wait(30);
    bob.get(&command).assert_shows("The forge is down");

    site.world.wait(600);
    site.world.settle();
    assert!(bob.get(&command).location().starts_with(RUN));
    assert_eq!(site.world.outputs("net").unwrap()["Out"], "2");
}

#[test]
fn a_command_that_is_held_up_for_too_long_is_refused() {
    let mut site = Site::new();
    let mut bob = site.signed_in("bob");
    let freeze = bob.get(STACKS).form("Freeze").with("stacks", "app").with("reason", "a sale");
    bob.post(&freeze, &[]).location();
    site.world.settle();
    let thaw = bob.get(STACKS).form("Thaw");
    site.world.take_forge_down(1500);
    let command = bob.post(&thaw, &[]).location();
    site.world.wait(1200);
    bob.get(&command).assert_shows("Refused: the command was held up for over 10 minutes");

    site.world.wait(900);
    site.world.settle();
    bob.get(STACKS).assert_shows("app is frozen: a sale");
}

#[test]
fn the_overview_shows_drift_and_freezes_and_finds_by_them() {
    let mut site = Site::new();
    site.world.tamper("net", Tampering::Knob);
    let mut bob = site.signed_in("bob");
    let stacks = bob.get(STACKS);
    let stacks = site.press(&mut bob, &stacks, "Scan");
    stacks.assert_shows("app toy live net toy live drifted");
    bob.get("/instance/acme/infra?name=net").assert_shows("Resource Property Applied Live");

    bob.post(&stacks.form("Freeze").with("stacks", " app ").with("reason", "a sale"), &[])
        .location();
    site.world.settle();
    for (query, row) in [("show=drifted", "net"), ("show=frozen", "app"), ("q=APP+toy", "app")] {
        let page = bob.get(&format!("{STACKS}?{query}"));
        assert_eq!(page.body.matches("scope=\"row\"").count(), 1, "{query}");
        page.assert_shows(&format!("{row} toy live"));
    }
    let stacks = bob.get(STACKS);
    stacks.assert_shows("app is frozen: a sale bob");
    assert!(!site.press(&mut bob, &stacks, "Thaw").body.contains("frozen"));
}

#[test]
fn every_link_leads_to_a_page_on_which_users_text_stays_text() {
    const MARKUP: &str = "<script>alert(1)</script>";
    let config = "version: 1\nstacks:\n  net: { toy: { template: net.toy } }\n  tenant:\n    \
                  for_each: tenants/*\n    depends_on: [net]\n    toy: { template: net.toy }\n";
    let template = |value| format!("resource {MARKUP} {MARKUP}{value}\noutput Out {MARKUP}");
    let files =
        [("stackhook.yaml", config), ("net.toy", &template(1)), ("tenants/a&b é.yaml", "x")];
    let mut site = Site::of(Simulation::with(&files));
    site.push(&[("net.toy", &template(2))]);
    site.world.open(CLEO, &[("net.toy", &template(3))]);
    site.world.open(CLEO, &[("stackhook.yaml", &format!("{config}{MARKUP}: 1"))]);
    let mut ada = site.signed_in("ada");
    let freeze = ada.get(STACKS).form("Freeze").with("reason", MARKUP);
    ada.post(&freeze, &[]).location();
    site.world.settle();

    let search = format!("{STACKS}?q=%22%3E%3Cscript%3Ealert(1)&show=%3Cscript%3Ealert(1)");
    let (mut open, mut seen, mut marked) =
        (vec!["/".to_owned(), search], BTreeSet::new(), BTreeSet::new());
    while let Some(link) = open.pop() {
        let page = ada.get(&link);
        assert_eq!(page.status, 200, "{link}");
        assert!(!page.body.contains("<script>") && !page.body.contains("style="), "{link}");
        let kind = link.split('/').nth(1).unwrap().to_owned();
        marked.extend(page.body.contains("&#60;script&#62;").then_some(kind));
        open.extend(page.links().into_iter().filter(|link| seen.insert(link.clone())));
    }
    assert_eq!(Vec::from_iter(marked), ["history", "instance", "operation", "run", "stacks"]);
}

#[test]
fn a_large_run_is_paged_and_its_button_covers_only_its_page() {
    let config = "version: 1\nstacks:\n  gate: { toy: { template: gate.toy } }\n  tenant:\n    \
                  for_each: tenants/*\n    depends_on: [gate]\n    toy: { template: gate.toy }\n\
                  rules: [{ apply: manual }]";
    let tenants: Vec<_> = (0..600).map(|number| format!("tenants/t{number:03}")).collect();
    let mut files = vec![("stackhook.yaml", config), ("gate.toy", "output Out 1")];
    files.extend(tenants.iter().map(|path| (&**path, "x")));
    let mut ada = Site::of(Simulation::with(&files)).signed_in("ada");

    let run = ada.get(RUN);
    run.assert_shows("601 instances");
    assert_eq!(run.form("Confirm").fields["marks"].split('.').count(), 1);
    assert_eq!(
        ada.get(&format!("{RUN}&page=2")).form("Cancel").fields["marks"].split('.').count(),
        500
    );
    ada.get(&format!("{STACKS}?page=99")).assert_shows("Page 5 of 5");
    ada.get("/graph/acme/infra").assert_shows("tenant/* (600) 600 waiting");
}

#[test]
fn the_history_is_paged_without_a_gap() {
    let mut site = Site::of(Simulation::with(&[
        ("stackhook.yaml", "version: 1\nstacks: { net: { toy: { template: net.toy } } }"),
        ("net.toy", "output Out 0\ntakes 1"),
    ]));
    for value in 1..20 {
        site.world.push(ADA, &[("net.toy", &format!("output Out {value}\ntakes 1"))]);
        site.world.wait(30);
    }
    let mut ada = site.signed_in("ada");
    let first = ada.get("/instance/acme/infra?name=net");
    let second = ada.get(first.links().last().unwrap());
    assert!(!second.body.contains("Older"));
    let links = [first.links(), second.links()].concat();
    let applies: Vec<_> = links.iter().filter(|link| link.contains("&end=")).collect();
    assert_eq!((applies.len(), BTreeSet::from_iter(&applies).len()), (20, 20));
}
