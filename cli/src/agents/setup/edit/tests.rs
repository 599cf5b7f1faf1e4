use super::*;

fn member(list: &str) -> Edit {
    Edit::setting(&["lists", list], json!([{"ours": 1}]))
}

fn undone(edit: &Edit, before: &str, change: &dyn Fn(String) -> String) -> String {
    let mut file = before.as_bytes().to_vec();
    let made = edit.make(&mut file).unwrap().unwrap();
    let mut file = change(String::from_utf8(file).unwrap()).into_bytes();
    edit.undo(&made, &mut file).unwrap();
    String::from_utf8(file).unwrap()
}

fn pretty(text: String) -> String {
    format!("{:#}", text.parse::<Value>().unwrap())
}

const SETTINGS: [&str; 16] = [
    r#"{"lists": {"p": [], "q": [ {"own": 1}, ]}}"#,
    r#"{"lists": {"p": [1], "q": [2]}}"#,
    "",
    "\u{feff}",
    "// nothing yet",
    "{}",
    "{ /* none */ }\n",
    "{ // none\n}\n",
    r#"{"x":1}"#,
    r#"{ "x": 1, "a": {} }"#,
    "\u{feff}{\r\n\t// why\r\n\t\"x\": 1, // so\r\n}\r\n",
    "{ // mine\n    \"x\": 1\n}",
    "{ /* a\n b */ \"x\": 1\n}",
    "{\n  \"a\": null,\n  \"x\": 1\n}",
    "{\"a\": {\"b\":\"\"}, \"x\": 1}",
    "{\"a\": {\"y\": 2}, \"x\": 1, \"a\": {\n  \"z\": 3}}",
];

#[test]
fn a_setting_goes_in_once_and_out_without_a_trace() {
    let edits = [Edit::setting(&["a", "b"], "it's \"ours\""), Edit::setting(&["c"], 2), member("p"), member("q")];
    for before in SETTINGS {
        let mut file = before.as_bytes().to_vec();
        let made = edits.each_ref().map(|edit| edit.make(&mut file).unwrap().unwrap());
        assert!(edits.iter().all(|edit| edit.make(&mut file).unwrap().is_none()), "{before:?}");
        assert_eq!(json::get(text(&file).unwrap(), &["x"]).unwrap(), json::get(before, &["x"]).unwrap());
        edits.iter().zip(&made).rev().for_each(|(edit, made)| edit.undo(made, &mut file).unwrap());
        assert_eq!(text(&file).unwrap(), before);
    }
}

#[test]
fn undo_keeps_what_changed_since() {
    let setting = Edit::setting(&["a", "b"], 7);
    assert_eq!(undone(&setting, r#"{"x":1}"#, &|text| text.replace('1', "2")), r#"{"x":2}"#);
    assert_eq!(undone(&setting, r#"{"x":1}"#, &|text| text.replace('7', "8")), r#"{"a": {"b":8}, "x":1}"#);
    assert_eq!(undone(&setting, r#"{"x":1}"#, &pretty), "{\n  \"x\": 1\n}");
    assert_eq!(undone(&setting, r#"{"a":{}}"#, &pretty).replace([' ', '\n'], ""), r#"{"a":{}}"#);
}

#[test]
fn a_file_that_cannot_take_an_edit_is_told_why() {
    let (setting, key) = (Edit::setting(&["a", "b"], 7), Edit::Preference("key: 1".into()));
    for (edit, file, why) in [
        (&setting, "{\n\"x\": 1\n\"y\": 2}", "is not valid JSON"),
        (&setting, "[]", "not a JSON object"),
        (&setting, r#"{"a": 1}"#, "`a` is not a JSON object"),
        (&setting, r#"{"a": {"b": 8}}"#, "yourself"),
        (&setting, "{\0}\0", "UTF-8"),
        (&key, "---\nkey: 2\n---\n", "yourself"),
        (&key, "---\n{other: 2}\n---\n", "layout"),
    ] {
        let error = edit.make(&mut file.into()).unwrap_err().to_string();
        assert!(error.contains(why), "{file:?}: {error}");
    }
}

#[test]
fn a_member_and_a_replaced_value_are_undone_in_a_file_that_was_formatted_anew() {
    let over = Edit::Setting { path: vec!["a".into()], value: "ours".into(), over: Some("own".into()) };
    for (edit, before) in
        [(&member("p"), r#"{"lists":{"p":[1]}}"#), (&member("p"), r#"{"x":1}"#), (&over, r#"{"a":"own"}"#)]
    {
        assert_eq!(undone(edit, before, &|text| text), before);
        let respaced = |text| pretty(text).replace(": ", " : ");
        assert_eq!(undone(edit, before, &respaced).replace([' ', '\n'], ""), before);
    }
}

#[test]
fn toml_takes_keys_tables_and_members_and_is_rid_of_them_without_a_trace() {
    let edits = [
        Edit::toml(&["limit"], 5.into()),
        Edit::toml(&["servers", "forge"], json!({"args": ["a", "b"]})),
        Edit::toml(&["hooks", "Stop"], json!([{"hooks": [{"command": "ours"}]}])),
    ];
    for before in [
        "",
        "x = 1",
        "\u{feff}x = 1 # why\r\n[table]\r\ny = 2\r\n",
        "#:schema s\n[servers.own]\ny = 2\n\n[[hooks.Stop]]\nmatcher = 'own'\n# the end",
    ] {
        let mut file = before.as_bytes().to_vec();
        let made = edits.each_ref().map(|edit| edit.make(&mut file).unwrap().unwrap());
        assert!(edits.iter().all(|edit| edit.is_in(&file)), "{before:?}");
        assert_eq!(file.starts_with(b"#:"), before.starts_with("#:"));
        edits.iter().zip(&made).rev().for_each(|(edit, made)| edit.undo(made, &mut file).unwrap());
        assert_eq!(text(&file).unwrap(), before);
    }
    assert_eq!(undone(&edits[1], "[own]\nx = 1\n", &|text| text + "enabled = false\n"), "[own]\nx = 1\n");
    assert_eq!(undone(&edits[1], "x = 1\n", &|text| text + "\n[new]\n"), "x = 1\n\n[new]\n");
    for (file, why) in [("servers = {}", "layout"), ("[servers.forge]", "yourself"), ("\nkey = sk-1", "line 2")] {
        let error = edits[1].make(&mut file.into()).unwrap_err().to_string();
        assert!(error.contains(why) && !error.contains("sk-1"), "{error}");
    }
}
