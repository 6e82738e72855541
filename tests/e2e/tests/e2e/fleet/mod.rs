//! Many targets: waves, discovery and placement.

mod offline;

mod slow_tools {
    mod discovery;
    mod placement;
    mod waves;
}

const YAML: &str = "stackhook.yaml";

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}
