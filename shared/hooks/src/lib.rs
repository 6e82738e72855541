//! Webhook signatures and payloads.
