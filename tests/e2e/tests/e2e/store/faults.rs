//! Answers that AWS gives and the emulator never does, from a scripted server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use stackhook_driver::ports::store::{Table, Written};
use stackhook_world::ministack::sdk_config;

use super::*;

type Answer = (StatusCode, Value);

struct Script {
    config: SdkConfig,
    calls: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Script {
    /// Gives `answers` in turn, and the last one from then on. It ends with the test's runtime.
    async fn serve(answers: impl Into<VecDeque<Answer>>) -> Result<Self> {
        let (answers, calls) =
            (Arc::new(Mutex::new(answers.into())), Arc::<Mutex<Vec<_>>>::default());
        let record = calls.clone();
        let answer = move |headers: HeaderMap, body: String| async move {
            let action = headers["x-amz-target"].to_str().unwrap().rsplit('.').next().unwrap();
            record.lock().unwrap().push((action.to_owned(), body.parse().unwrap()));
            let mut answers = answers.lock().unwrap();
            let (status, body) =
                if answers.len() > 1 { answers.pop_front().unwrap() } else { answers[0].clone() };
            (status, body.to_string())
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let config = sdk_config(&format!("http://{}", listener.local_addr()?)).await;
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Ok(Self { config, calls })
    }

    fn table(&self) -> DynamoTable {
        DynamoTable::new(&self.config, "store")
    }

    fn queue(&self) -> SqsQueue {
        SqsQueue::new(&self.config, [(Lane::Plans, "plans".to_owned())])
    }

    fn actions(&self) -> Vec<String> {
        self.calls.lock().unwrap().iter().map(|(action, _)| action.clone()).collect()
    }

    /// The part of each request at a JSON pointer.
    fn asked(&self, pointer: &str) -> Vec<Value> {
        let calls = self.calls.lock().unwrap();
        calls.iter().map(|(_, body)| body.pointer(pointer).cloned().unwrap_or_default()).collect()
    }
}

fn ok(body: Value) -> Answer {
    (StatusCode::OK, body)
}

fn error(code: &str, mut body: Value) -> Answer {
    body["__type"] = code.into();
    (StatusCode::BAD_REQUEST, body)
}

fn server_error() -> Answer {
    (StatusCode::INTERNAL_SERVER_ERROR, json!({"__type": "InternalServerError"}))
}

fn stored_key(name: &str) -> Value {
    json!({"pk": {"S": "plan#a"}, "sk": {"S": name}})
}

fn stored(name: &str, revision: u64) -> Value {
    let mut stored = stored_key(name);
    stored["revision"] = json!({"N": revision.to_string()});
    stored["body"] = json!({"S": item(revision).body});
    stored
}

fn in_the_way(item: Value) -> Answer {
    error("ConditionalCheckFailedException", json!({"Item": item}))
}

fn cancelled(codes: [&str; 2]) -> Answer {
    let reasons = codes.map(|code| json!({"Code": code}));
    error("TransactionCanceledException", json!({"CancellationReasons": reasons}))
}

#[tokio::test]
async fn one_key_costs_one_plain_consistent_call() -> Result<()> {
    let (script, a) = (Script::serve([ok(json!({}))]).await?, key("plan#a", "a"));
    script.table().get(&[a.clone(), a.clone()]).await?;
    script.table().list("plan#a").await?;
    let _ = script.table().write(&[put(&a, None, item(1))]).await?;
    let _ = script.table().write(&[delete(&a, Some(1))]).await?;
    assert_eq!(script.actions(), ["GetItem", "Query", "PutItem", "DeleteItem"]);
    assert_eq!(script.asked("/ConsistentRead")[..2], [true, true]);
    Ok(())
}

#[tokio::test]
async fn operations_that_read_or_wake_together_share_a_call_but_not_a_damaged_item() -> Result<()> {
    let items = json!({"Responses": {"store": [stored("a", 1), stored_key("damaged")]}});
    let script = Script::serve([ok(items), ok(json!({}))]).await?;
    let (table, queue) = (script.table(), script.queue());
    let [a, b, damaged] = ["a", "b", "damaged"].map(|name| [key("plan#a", name)]);
    let (a, b, damaged) = tokio::join!(table.get(&a), table.get(&b), table.get(&damaged));
    assert_eq!((a?, b?, damaged.is_err()), (vec![Some(item(1))], vec![None], true));

    let [one, other] = [1, 2].map(|name| [wake(name, Duration::ZERO)]);
    tokio::try_join!(queue.send(&one), queue.send(&other), queue.send(&one))?;
    assert_eq!(script.actions(), ["BatchGetItem", "SendMessageBatch"]);
    assert_eq!(script.asked("/Entries")[1].as_array().map(Vec::len), Some(2));
    Ok(())
}

#[tokio::test]
async fn unprocessed_keys_are_asked_for_again_and_never_read_as_absent() -> Result<()> {
    let keys = [key("plan#a", "a"), key("plan#a", "b")];
    let left = json!({"store": {"Keys": [stored_key("a")]}});
    let partial = ok(json!({"Responses": {"store": [stored("b", 2)]}, "UnprocessedKeys": left}));
    let rest = ok(json!({"Responses": {"store": [stored("a", 1)]}}));
    let script = Script::serve([partial.clone(), rest]).await?;
    assert_eq!(script.table().get(&keys).await?, [Some(item(1)), Some(item(2))]);
    let again = json!({"Keys": [stored_key("a")], "ConsistentRead": true});
    assert_eq!(script.asked("/RequestItems/store")[1], again);

    assert!(Script::serve([partial]).await?.table().get(&keys).await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_list_goes_on_after_an_empty_page() -> Result<()> {
    let empty = ok(json!({"Items": [], "LastEvaluatedKey": stored_key("a")}));
    let script = Script::serve([empty, ok(json!({"Items": [stored("b", 1)]}))]).await?;
    assert_eq!(script.table().list("plan#a").await?, [(key("plan#a", "b"), item(1))]);
    Ok(())
}

#[tokio::test]
async fn a_failed_condition_is_a_conflict_only_if_nothing_can_have_been_written() -> Result<()> {
    let a = key("plan#a", "a");
    let (update, removal) = (put(&a, Some(1), item(2)), delete(&a, Some(1)));
    let throttled = error("ThrottlingException", json!({}));
    for (write, first, found, expected) in [
        (&update, server_error(), stored("a", 2), Some(Written::Yes)),
        (&update, server_error(), stored("a", 3), None),
        (&update, throttled.clone(), stored("a", 3), Some(Written::Conflict)),
        (&removal, server_error(), Value::Null, Some(Written::Yes)),
        (&removal, throttled, Value::Null, Some(Written::Conflict)),
    ] {
        let script = Script::serve([first, in_the_way(found)]).await?;
        assert_eq!(script.table().write(std::slice::from_ref(write)).await.ok(), expected);
        assert_eq!(script.actions().len(), 2);
    }
    Ok(())
}

#[tokio::test]
async fn a_transaction_is_repeated_after_a_collision_but_not_after_a_failed_condition() -> Result<()>
{
    let writes = ["a", "b"].map(|name| put(&key("plan#a", name), None, item(1)));
    let collision = cancelled(["None", "TransactionConflict"]);
    let script = Script::serve([collision, server_error(), ok(json!({}))]).await?;
    assert_eq!(script.table().write(&writes).await?, Written::Yes);
    let tokens = script.asked("/ClientRequestToken");
    assert_eq!(tokens[1], tokens[2], "an attempt that may have been written keeps its token");

    let script =
        Script::serve([cancelled(["ConditionalCheckFailed", "TransactionConflict"])]).await?;
    assert_eq!(script.table().write(&writes).await?, Written::Conflict);
    assert_eq!(script.actions(), ["TransactWriteItems"]);
    Ok(())
}

#[tokio::test]
async fn a_refusal_is_told_at_once_with_its_cause() -> Result<()> {
    let denied = error("AccessDeniedException", json!({"message": "no dynamodb:PutItem"}));
    let script = Script::serve([denied]).await?;
    let error = script.table().write(&[put(&key("plan#a", 1), None, item(1))]).await.unwrap_err();
    let expected = "cannot write to the table store: AccessDeniedException: no dynamodb:PutItem";
    assert_eq!((error.to_string().as_str(), script.actions().len()), (expected, 1));
    Ok(())
}

#[tokio::test]
async fn only_the_failed_entries_of_a_batch_are_sent_again() -> Result<()> {
    let failed = |own: bool| ok(json!({"Failed": [{"Id": "1", "SenderFault": own, "Code": "X"}]}));
    let batch = [wake(0, Duration::from_millis(1)), wake(1, Duration::from_secs(5000))];
    let script = Script::serve([failed(false), ok(json!({}))]).await?;
    script.queue().send(&batch).await?;
    assert_eq!(script.asked("/Entries/0/DelaySeconds"), [1, 900]);
    assert_eq!(script.asked("/Entries/1/Id"), [json!("1"), Value::Null]);

    let script = Script::serve([failed(true)]).await?;
    assert!(script.queue().send(&batch).await.is_err());
    assert_eq!(script.actions().len(), 1);
    Ok(())
}
