//! What the driver may rely on, whichever store it has.

use std::sync::Arc;

use futures::future::try_join_all;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::store::Written::{Conflict, Yes};
use stackhook_driver::ports::store::{MAX_WRITES, Objects, Table};

use super::*;

pub async fn table(table: &dyn Table) -> Result<()> {
    a_write_needs_the_revision_that_it_expects(table).await?;
    a_transaction_is_all_or_nothing(table).await?;
    a_repeated_write_is_known_as_ones_own(table).await?;
    one_of_many_rivals_wins(table).await?;
    reads_are_complete_and_in_order(table).await?;
    due_items_are_listed_until_they_are_done(table).await?;
    what_is_past_a_limit_is_refused_whole(table).await
}

async fn read(table: &dyn Table, key: &Key) -> Result<Option<Item>> {
    Ok(table.get(std::slice::from_ref(key)).await?.remove(0))
}

async fn a_write_needs_the_revision_that_it_expects(table: &dyn Table) -> Result<()> {
    let (key, big) = (key("repo#a b/é", "#name"), u64::MAX);
    assert_eq!(table.write(&[put(&key, Some(1), item(2))]).await?, Conflict);
    assert_eq!(table.write(&[delete(&key, Some(1))]).await?, Conflict);
    assert_eq!(table.write(&[delete(&key, None)]).await?, Yes);
    assert_eq!(table.write(&[put(&key, None, item(big))]).await?, Yes);
    assert_eq!(table.write(&[put(&key, None, item(2))]).await?, Conflict);
    assert_eq!(table.write(&[put(&key, Some(big - 1), item(2))]).await?, Conflict);
    assert_eq!(table.write(&[delete(&key, None)]).await?, Conflict);
    assert_eq!(read(table, &key).await?, Some(item(big)));
    assert_eq!(table.write(&[delete(&key, Some(big))]).await?, Yes);
    assert_eq!(read(table, &key).await?, None);
    assert_eq!(table.write(&[]).await?, Yes);
    Ok(())
}

async fn a_transaction_is_all_or_nothing(table: &dyn Table) -> Result<()> {
    let keys = ["a", "b", "c"].map(|name| key("plan#all", name));
    let [a, b, c] = &keys;
    assert_eq!(table.write(&[put(a, None, item(1)), put(b, None, item(1))]).await?, Yes);
    let change = |of_b| [delete(a, Some(1)), put(b, Some(of_b), item(2)), put(c, None, item(2))];
    assert_eq!(table.write(&change(7)).await?, Conflict);
    assert_eq!(table.get(&keys).await?, [Some(item(1)), Some(item(1)), None]);
    assert_eq!(table.write(&change(1)).await?, Yes);
    assert_eq!(table.get(&keys).await?, [None, Some(item(2)), Some(item(2))]);
    Ok(())
}

async fn a_repeated_write_is_known_as_ones_own(table: &dyn Table) -> Result<()> {
    let [a, b] = ["a", "b"].map(|name| key("plan#own", name));
    let both = [put(&a, Some(1), item(2)), put(&b, None, item(3))];
    for writes in [&[put(&a, None, item(1))][..], &both] {
        assert_eq!([table.write(writes).await?, table.write(writes).await?], [Yes, Yes]);
    }
    let unchanged_and_wrong = [put(&a, Some(2), item(2)), put(&b, None, item(4))];
    assert_eq!(table.write(&unchanged_and_wrong).await?, Conflict);
    Ok(())
}

async fn one_of_many_rivals_wins(table: &dyn Table) -> Result<()> {
    let lock = key("instance#contested", "lock");
    let writes: Vec<_> = (0..8).map(|rival| [put(&lock, None, item(rival))]).collect();
    let results = try_join_all(writes.iter().map(|write| table.write(write))).await?;
    let winners: Vec<_> = (0..).zip(results).filter(|(_, result)| *result == Yes).collect();
    assert_eq!(winners.len(), 1);
    assert_eq!(read(table, &lock).await?, Some(item(winners[0].0)));
    Ok(())
}

async fn reads_are_complete_and_in_order(table: &dyn Table) -> Result<()> {
    // More than a batch of keys, and more than a page of bytes.
    let stored = |n: u64| (key("plan#many", n), Item { body: "x".repeat(6000), ..item(n) });
    let writes: Vec<_> = (0..230).map(stored).map(|(key, item)| put(&key, None, item)).collect();
    for page in writes.chunks(MAX_WRITES) {
        assert_eq!(table.write(page).await?, Yes);
    }
    assert_eq!(table.write(&[put(&key("plan#many-more", 1), None, item(1))]).await?, Yes);

    let asked: Vec<u64> = (0..240).rev().chain([5, 5, 235]).collect();
    let keys: Vec<_> = asked.iter().map(|&n| stored(n).0).collect();
    let expected: Vec<_> = asked.iter().map(|&n| (n < 230).then(|| stored(n).1)).collect();
    assert!(table.get(&keys).await? == expected);
    assert_eq!(table.get(&[]).await?, []);

    let mut expected: Vec<_> = (0..230).map(stored).collect();
    expected.sort_by(|a, b| a.0.cmp(&b.0));
    assert!(table.list("plan#many").await? == expected);
    assert_eq!(table.list("plan#none").await?, []);
    Ok(())
}

async fn due_items_are_listed_until_they_are_done(table: &dyn Table) -> Result<()> {
    let keys: Vec<_> = (0..9).map(|n| key("apply#due", n)).collect();
    let due =
        |n: u64| Item { due: Some(Timestamp(96 + n)), expires: Some(Timestamp(1001)), ..item(1) };
    let writes: Vec<_> = (0..).zip(&keys).map(|(n, key)| put(key, None, due(n))).collect();
    assert_eq!(table.write(&writes).await?, Yes);
    assert_eq!(table.overdue(Timestamp(95)).await?, []);
    assert_eq!(table.overdue(Timestamp(101)).await?, keys[..6]);
    let rounded = Item { expires: Some(Timestamp(2000)), ..due(0) };
    assert_eq!(read(table, &keys[0]).await?, Some(rounded));

    let done = [put(&keys[0], Some(1), item(2)), delete(&keys[1], Some(1))];
    assert_eq!(table.write(&done).await?, Yes);
    assert_eq!(table.overdue(Timestamp(101)).await?, keys[2..6]);
    Ok(())
}

async fn what_is_past_a_limit_is_refused_whole(table: &dyn Table) -> Result<()> {
    let sized = |name: String, size| {
        put(&key("plan#limits", name), None, Item { body: "x".repeat(size), ..item(1) })
    };
    let many = |count, size| (0..count).map(|n: usize| sized(n.to_string(), size)).collect();
    let cases: [(Vec<Write>, &str); 6] = [
        (many(101, 1), "101 writes"),
        (many(1, 400 * 1024), "409600"),
        (many(11, 390 * 1024), "4194304"),
        (vec![sized("a".into(), 1), sized("a".into(), 2)], "twice"),
        (vec![sized(String::new(), 1)], "0 bytes"),
        (vec![sized("é".repeat(513), 1)], "1026 bytes"),
    ];
    for (writes, cause) in cases {
        let error = table.write(&writes).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(table.list("plan#limits").await?, []);
    assert_eq!(table.write(&many(1, 399 * 1024)).await?, Yes);
    Ok(())
}

pub async fn objects(objects: &dyn Objects) -> Result<()> {
    let name = "reports/acme/été 1+1/a@b#c?d%20e";
    let every_byte: Arc<[u8]> = (0..=255).cycle().take(300_000).collect();
    assert_eq!(objects.get(name).await?, None);
    assert_eq!(objects.get_range(name, 0..1).await?, None);
    for content in [every_byte, Arc::from([])] {
        objects.put(name, content.clone()).await?;
        for range in [0..3, 7..7, 299_998..300_010, 300_000..300_001] {
            let part = content.iter().copied().skip(range.start).take(range.len()).collect();
            assert_eq!(objects.get_range(name, range).await?, Some(part));
        }
        assert!(objects.get(name).await? == Some(content));
    }
    for size in [10, 1_000_000] {
        let content: Arc<[u8]> = (0..=255).cycle().take(size).collect();
        objects.put_compact(name, content.clone()).await?;
        assert!(objects.get(name).await? == Some(content));
    }
    for _ in 0..2 {
        objects.delete(name).await?;
        assert_eq!(objects.get(name).await?, None);
    }
    assert!(objects.address(name).ends_with(name));
    assert!(objects.get("").await.is_err());
    assert!(objects.put(&"x".repeat(1025), Arc::from([])).await.is_err());
    what_is_created_stays_and_is_listed_in_order(objects).await
}

async fn what_is_created_stays_and_is_listed_in_order(objects: &dyn Objects) -> Result<()> {
    let names: Vec<_> = (0..25).map(|n| format!("history/a/{n:02}-été +&<@/x")).collect();
    for name in names.iter().rev().map(String::as_str).chain(["history/a", "history/ab/1"]) {
        objects.create(name, Arc::from(*b"first")).await?;
    }
    objects.create(&names[0], Arc::from(*b"second")).await?;
    assert_eq!(objects.get(&names[0]).await?.as_deref(), Some(&b"first"[..]));

    let mut listed = names[..3].to_vec();
    loop {
        let page = objects.list("history/a/", listed.last().map(String::as_str)).await?;
        if page.is_empty() {
            break;
        }
        listed.extend(page);
    }
    assert_eq!(listed, names);
    assert_eq!(objects.list("history/a/", None).await?.first(), names.first());
    assert!(objects.list("history/none/", None).await?.is_empty());
    Ok(())
}

/// `receive` takes every message out of the queues, given how many there should be.
pub async fn queue(
    queue: &dyn Queue,
    receive: impl AsyncFn(usize) -> Result<Vec<(Lane, Message)>>,
) -> Result<()> {
    let mut sent: Vec<_> = (0..23).map(|n| wake(n, Duration::ZERO)).collect();
    sent.extend(["x", "y"].map(|large| wake(large.repeat(600_000), Duration::ZERO)));
    (sent[3].lane, sent[17].lane) = (Lane::Events, Lane::Applies);
    queue.send(&sent).await?;
    queue.send(&[]).await?;
    let too_large = [wake(99, Duration::ZERO), wake("x".repeat(1024 * 1024), Duration::ZERO)];
    assert!(queue.send(&too_large).await.is_err());

    let received = receive(sent.len()).await?;
    assert_eq!(received.len(), sent.len());
    assert!(sent.into_iter().all(|sent| received.contains(&(sent.lane, sent.message))));
    Ok(())
}
