//! Every value of every sample, in turn, becomes one that no forge sends.

use serde_json::{Value, json};

use super::*;

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(n, it)| (n.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.iter().flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")));
    below.chain([at.to_owned()]).collect()
}

#[test]
fn any_value_anywhere_is_dropped_or_gives_a_message_that_can_be_read_back() {
    let odd = [json!(null), json!(-1), json!(1e300), json!(""), json!("../é\0"), json!([{}])];
    let (root, mut accepted, mut dropped) = (checkout().join("events/webhook"), 0, 0);
    for path in payloads(&root) {
        let name = path.strip_prefix(&root).unwrap().with_extension("").display().to_string();
        let sender = name.split('/').next().unwrap().parse().unwrap();
        let UrlRequest { headers, body, .. } = sample(&name);
        let event = headers.iter().find(|(name, _)| name.ends_with("-event")).unwrap().1;
        // One sample is a form.
        let Ok(payload) = serde_json::from_str::<Value>(&body.unwrap()) else { continue };
        for (pointer, value) in
            pointers(&payload, "").iter().flat_map(|p| odd.iter().map(move |v| (p, v)))
        {
            let mut damaged = payload.clone();
            *damaged.pointer_mut(pointer).unwrap() = value.clone();
            match receive(sender, SECRET, signed(sender, SECRET, event, &damaged.to_string())) {
                Ok(message) => {
                    assert_eq!(Message::decode(&message.encode()).unwrap(), message);
                    accepted += 1;
                }
                Err(Dropped::Unreadable(_) | Dropped::Ignored(_)) => dropped += 1,
                Err(other) => panic!("{name} with {value} at {pointer}: {other}"),
            }
        }
    }
    assert!(accepted > 100 && dropped > 100, "{accepted} accepted, {dropped} dropped");
}
