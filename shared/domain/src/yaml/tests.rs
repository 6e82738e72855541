use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::*;
use crate::testing::seeded;

/// Every scalar as its text, and a tag as a map around its value.
fn plain(node: &Node) -> Json {
    let value = match &node.value {
        Value::Null => Json::Null,
        Value::Scalar { text, .. } => json!(text),
        Value::List(items) => items.iter().map(plain).collect(),
        Value::Map(pairs) => pairs.iter().map(|pair| (&*pair.key, plain(&pair.value))).collect(),
    };
    node.tag.as_ref().map_or(value.clone(), |tag| json!({ &**tag: value }))
}

fn read(text: &str) -> Json {
    plain(&parse("a.yaml", text.as_bytes()).unwrap())
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    parse("a.yaml", bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_stream_gives_its_documents_with_their_lines() {
    let documents = |text: &str| parse_stream("a.yaml", text.as_bytes()).unwrap().0;
    let found = documents("---\n# nothing\n---\na: 1\n---\n{\"b\": 2}\n");
    let found: Vec<_> = found.iter().map(|node| (node.location.line, plain(node))).collect();
    assert_eq!(found, [(4, json!({"a": "1"})), (6, json!({"b": "2"}))]);
    assert_eq!(documents("{\"a\": 1}").len(), 1);
    assert_eq!(documents("").len(), 0);
}

#[test]
fn scalars_are_not_retyped() {
    assert_eq!(
        read("[012345678901, 1.10, no, 2024-01-01, 1e3, 0x10, ~, 'null', !!str null]"),
        json!(["012345678901", "1.10", "no", "2024-01-01", "1e3", "0x10", null, "null", "null"])
    );
    assert_eq!(read("[1.10, 1e400]"), json!(["1.10", "1e400"]));
}

#[test]
fn tags_are_kept_as_written() {
    assert_eq!(
        read("a: !Ref X\nb: !GetAZs\nc: !Rain::Embed [x]\nnull: 1"),
        json!({"a": {"!Ref": "X"}, "b": {"!GetAZs": ""}, "c": {"!Rain::Embed": ["x"]}, "null": "1"})
    );
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let merged = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]");
    assert_eq!(merged["c"], json!({"x": "3", "y": "1", "z": "2"}));
}

#[test]
fn json_is_read_as_json() {
    let text = "{\n\t\"a\\/b\":\t\"\\ud83d\\ude00 \\\"\\\\\",\n\t\"é\": [true,null]\n}";
    assert_eq!(read(text), json!({"a/b": "😀 \"\\", "é": ["true", null]}));
    let root = parse("a.json", text.as_bytes()).unwrap();
    assert_eq!(format!("{:?}", root.get("é").unwrap().location), "a.json:3:7");

    for (text, cause) in [
        ("{\n  // note\n  \"a\": 1\n}", "a.json:2:3: `//` or `/*` starts no comment"),
        ("/* note */\n{\n  \"a\": 1\n}", "a.json:1:1: `//` or `/*` starts no comment"),
        ("{\n  \"a\": 1,\n}", "a.json:3:1: not valid JSON: a comma comes before this bracket"),
        ("[1, 2,]", "a comma comes before"),
        ("{'a': 1}", "only double quotes"),
    ] {
        let refusal = parse("a.json", text.as_bytes()).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{cause:?} is not in {refusal:?}");
    }
}

#[test]
fn byte_order_marks_and_line_endings_make_no_difference() {
    let clean = "a: |\n  one\n  two\nb: é\n";
    for saved in
        [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), clean.replace('\n', "\r")]
    {
        assert_eq!(read(&saved), json!({"a": "one\ntwo\n", "b": "é"}));
    }
}

#[test]
fn a_repeated_key_is_an_error_or_a_warning() {
    let text = "a: 1\nb: 2\na: 3";
    assert_eq!(refusal(text), "a.yaml:3:1: the key `a` is repeated. It is also on line 1.");
    let (root, warnings) = parse_tolerant("a.yaml", text.as_bytes()).unwrap();
    assert_eq!((plain(&root), warnings.len()), (json!({"a": "3", "b": "2"}), 1));
}

#[test]
fn templates_may_continue_lines_without_indentation() {
    let text = "a:\n  - b: !Join [ '', [\nx, \"y\\\"\n\nz\", {\nk: v }\n]]\n    c: 'it''s\nlong'\nd: |\n  kept\n";
    let (root, _) = parse_tolerant("a.yaml", text.as_bytes()).unwrap();
    let joined = json!({"!Join": ["", ["x", "y\"\nz", {"k": "v"}]]});
    assert_eq!(plain(&root), json!({"a": [{"b": joined, "c": "it's long"}], "d": "kept\n"}));
    let b = root.get("a").unwrap().items().unwrap()[0].get("b").unwrap();
    assert_eq!(format!("{:?}", b.items().unwrap()[1].items().unwrap()[1].location), "a.yaml:3:4");

    let unclosed = parse_tolerant("a.yaml", b"a:\n  b: [x,\n  c: 1\nd: 2\ne: 3").unwrap_err();
    assert_eq!(unclosed.line, 3);
}

#[test]
fn refusals_name_the_cause() {
    let utf16: Vec<u8> = "a: 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&[u8], &str); 14] = [
        ("a:\u{a0}1\nb: 2".as_bytes(), "a.yaml:1:3: this is a no-break space"),
        (b"```yaml\na: 1\n```", "Markdown code fence"),
        (b"// note\na: 1", "a.yaml:1:1: `//` or `/*` starts no comment"),
        (b"a:\n  b: \"x\n  c: 1", "Close the quote"),
        (&utf16, "UTF-16"),
        (b"a: 1\nb: caf\xe9", "a.yaml:2:1: `a.yaml` is not UTF-8"),
        (b"a: 1\n\0b: 2", "NUL"),
        (b"a:\n\tb: 1", "a tab"),
        (b"a: 1\n---\nb: 2", "a.yaml:3:1: a second YAML document"),
        (b"a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> x", "a.yaml:2:1: a merge conflict"),
        (b"a: [${{ each.path }}]", "put quotes"),
        (b"a: { b: ${{ each.path }} }", "put quotes"),
        (b"a: *.yaml", "starts with `*`"),
        (b"a: &a [*a]", "inside the value that it names"),
    ];
    for (bytes, cause) in cases {
        assert!(refusal(bytes).contains(cause), "{cause:?} is not in {:?}", refusal(bytes));
    }
}

#[test]
fn a_character_that_passes_for_another_is_named_where_it_is() {
    for (text, cause) in [
        ("a:\u{a0}1\n\n# “note”\n\nb: 2", "1:3: this is a no-break space (U+00A0)"),
        ("a:\u{a0}1\nb:\u{a0}2\nc: 3", "this is a no-break space"),
        ("a: x — y\nb：1\nc: 3", "2:2: this is a full-width colon"),
        ("a: “x: y”", "1:4: this is a curly quote"),
        ("a:\n  - x\n  – y", "3:3: this is a typographic dash"),
        ("a:\n  b:\u{3000}1", "2:3: this text has a typographic space"),
        ("a:\n  b：1", "has a full-width colon"),
        ("a:\n  -\u{a0}x", "has a no-break space"),
        ("a:\n  • x", "starts with a typographic dash or bullet"),
        ("a:\n\u{a0}\u{a0}b: 1", "2:1: this text starts with a no-break space"),
        ("a: 1\n\u{feff}b: 2", "a byte order mark"),
        ("a: x\u{200b}", "ends with an invisible character (U+200B). Delete it."),
        ("a: pr\u{ad}od", "has an invisible character"),
        ("a: x\u{a0}# note", "has a no-break space"),
        ("a: “x”", "starts with a curly quote (U+201C). Type `\"` in its place."),
    ] {
        assert!(refusal(text).contains(cause), "{cause:?} is not in {:?}", refusal(text));
    }
    let json = parse("a.JSON", "{\n  \"a\": “b”\n}".as_bytes()).unwrap_err();
    assert!(json.to_string().starts_with("a.JSON:2:8: this is a curly quote"), "{json}");
    assert_eq!(parse_tolerant("a.yaml", "a: “x”".as_bytes()).unwrap().1.len(), 1);
    assert!(refusal("# “note”\na: [x").contains("not valid YAML"));
}

#[test]
fn such_characters_are_kept_in_prose_and_in_quotes() {
    for value in ["the “new” one — 10\u{a0}kB", "API：网关", "👨\u{200d}🔧", "– 5", "it’s"]
    {
        assert_eq!(read(&format!("a: {value}")), json!({ "a": value }));
    }
    assert_eq!(read("a: '“x”\u{a0}'"), json!({"a": "“x”\u{a0}"}));
}

#[test]
fn limits_are_exact() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    for prefix in ["", "# YAML\n"] {
        assert!(parse("a", (prefix.to_owned() + &nested(MAX_DEPTH)).as_bytes()).is_ok());
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert!(refusal(prefix.to_owned() + &nested(depth)).contains("limit of 128"));
        }
    }
    assert!(refusal("- ".repeat(100_000)).contains("limit of 128"));
    let through_alias =
        format!("a: &a {}\nb: {}*a{}", nested(100), "[".repeat(100), "]".repeat(100));
    assert!(refusal(through_alias).contains("limit of 128"));

    assert!(parse("a", "#".repeat(MAX_FILE_BYTES).as_bytes()).is_ok());
    assert!(refusal("#".repeat(MAX_FILE_BYTES + 1)).contains("limit of 1 MB"));

    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(10));
    let laughs: String = (0..30).map(level).collect();
    assert!(refusal(format!("a0: &a0 []\n{laughs}")).contains("limit of 10 MB"));
}

fn any_json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![Just(Json::Null), any::<String>().prop_map(Json::from)];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::vec((any::<String>(), inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn any_json_reads_back_the_same(value in any_json()) {
        let value = json!([value]);
        prop_assert_eq!(read(&value.to_string()), value.clone());
        prop_assert_eq!(read(&format!("{value:#}")), value);
    }

    #[test]
    fn any_text_is_read_or_refused_at_one_of_its_lines(text in r#"([-:?,\[\]{}#&*!|>'"%@\\ \t\n\ra1é]|<<|---|: |\n  ){0,40}"#) {
        if let Err(problem) = parse_tolerant("a.yaml", text.as_bytes()) {
            prop_assert!(problem.line as usize <= text.matches(['\n', '\r']).count() + 2);
        }
    }
}
