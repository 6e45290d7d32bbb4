use plane_switch::redact::Redactor;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::seeded;

fn redact(value: &Value) -> Value {
    serde_json::from_str(&Redactor::new("salt").json(&value.to_string())).unwrap()
}

/// Built from parts, so that no scanner takes them for real.
pub fn planted() -> Vec<String> {
    let tail = "Zx81Qw7Lm3Np0Rt5Vb2Yc6Hd9Jk4Fg1Ae8Su";
    let keys = ["sk-", "sk-ant-api03-", "ghp_", "xoxb-", "AIza", "hf_", "eyJhbGci.", "AKIA"]
        .map(|start| format!("{start}{tail}"));
    let details =
        ["first.last+tag@example.co.uk", "4111 1111 1111 1111", "+44 20 7946 0958", "(202) 555-0143", "078-05-1120"];
    let more = ["203.0.113.77", "GB82 WEST 1234 5698 7654 32"];
    keys.into_iter().chain(details.into_iter().chain(more).map(String::from)).collect()
}

#[test]
fn secrets_are_found_by_the_names_that_they_are_given() {
    let pem = ["-----BEGIN RSA PRIVATE", " KEY-----\nMIIB9vT2\nq7Lw\n-----END RSA PRIVATE", " KEY-----"].concat();
    let found = [
        (json!({ "password": "open sesame" }), "sesame"),
        (json!({ "password": 12_345_678 }), "12345678"),
        (json!("DB_PASSWORD=correcthorse\n"), "correcthorse"),
        (json!("my password is hunter22."), "hunter22"),
        (json!(r#"{"apiKey": "0f3a9c77e1b24d58"}"#), "0f3a9c77"),
        (json!("aws_secret_access_key = wJalr/K7MDENG/bPxRfiCY"), "bPxRfiCY"),
        (json!("Authorization: Bearer 9c1f0a7e55d3b2aa"), "9c1f0a7e"),
        (json!("sent BEARER 9c1f0a7e55d3b2ab"), "9c1f0a7e"),
        (json!("postgres://app:s3cr3t@db.example.com/shop"), "s3cr3t"),
        (json!("https://example.com/?to=someone%40example.org&access_token=a1b2c3d4e5f6g7"), "someone"),
        (json!({ "card": 4_111_111_111_111_111_u64 }), "41111111"),
        (json!({ "someone@example.org": true }), "someone"),
        (json!("psql --password hunter22 shop"), "hunter22"),
        (json!("deploy --api-key 0f3a9c77e1b24d58"), "0f3a9c77"),
        (json!("curl -u admin:hunter22 https://example.com"), "hunter22"),
        (json!("<password>open sesame</password>"), "sesame"),
        (json!([{ "name": "DB_PASSWORD", "value": "open sesame" }]), "sesame"),
        (json!("- name: API_TOKEN\n  value: 0f3a9c77e1b24d58"), "0f3a9c77"),
        (json!("SECRET_KEY = 'x@1-k!e#hunter22'"), "hunter22"),
        (json!({ "access_token": "0f3a9c77e1b24d58$hunter22" }), "hunter22"),
        (json!(r#"{"secret_key":"wJalrXUtnF1EMI\/K7MDENG\/bPxRfiCY"}"#), "bPxRfiCY"),
        (json!({ "password": "a\"hunter22" }), "hunter22"),
        (json!(r#"{"password":"a\"hunter22"}"#), "hunter22"),
        (json!("Server=db;Pwd=hunter22;"), "hunter22"),
        (json!("Cookie: theme=1; session=0f3a9c77"), "0f3a9c77"),
        (json!("https://example.com/?key=0f3a9c77e1b24d58"), "0f3a9c77"),
        (json!("password:\thunter22"), "hunter22"),
        (json!("**Password:** hunter22"), "hunter22"),
        (json!("**API key**: 0f3a9c77e1b24d58"), "0f3a9c77"),
        (json!("API_KEY_2=0f3a9c77e1b24d58"), "0f3a9c77"),
        (json!("DB_PASSWORD_PROD=correcthorse"), "correcthorse"),
        (json!(format!("\u{1b}{}@example.org", "a".repeat(62))), "example"),
        (json!("/usr/bin/mysqldump -u root -psesame shop"), "sesame"),
        (json!("mysql -h db \\\n  -p'open sesame' shop"), "sesame"),
        (json!(json!({ "command": "mysql -p\"open sesame\"" }).to_string()), "sesame"),
        (json!("sshpass -p sesame ssh host"), "sesame"),
        (json!("docker login -u ada -p sesame registry.example"), "sesame"),
        (json!("redis-cli -a sesame ping"), "sesame"),
        (json!("sqlcmd -U sa -P sesame"), "sesame"),
        (json!("openssl rsa -passin pass:sesame"), "sesame"),
        (json!("curl --user ada:sesame https://example.com"), "sesame"),
        (json!("CREATE USER ada IDENTIFIED BY 'sesame';"), "sesame"),
        (json!("ALTER ROLE ada WITH PASSWORD 'sesame'"), "sesame"),
        (json!("machine example.com login ada password sesame"), "sesame"),
        (json!(pem), "q7Lw"),
        (json!(pem[..46]), "MIIB9vT2"),
    ];
    for (value, secret) in found {
        let once = redact(&value);
        assert!(!once.to_string().contains(secret), "{once}");
        assert_eq!(redact(&once), once);
    }
}

#[test]
fn code_and_ordinary_numbers_stay() {
    let kept = json!([
        "import x from '@types/node'; pkg@1.2.3; icon@2x.png\n@pytest.fixture\ngit@github.com:a/b",
        "let token = next_token(input); password: string; api_key = os.environ[\"KEY\"]; password = read_password2()",
        "task-management-and-planning-system at 127.0.0.1:8080, version 10.2.3.4, on 2026-01-02 10:20:30",
        "64f42b5c-1111-4111-8111-111111111111 costs 1234567.89, order 1770000000000",
        "use the --password option, <password>@host, PASSWORD_FILE=/run/secrets/db1, date -u +%H:%M:%SZ",
        "mysql -u root -p shop; mkdir -pv out\nmysql -p$PASS\ncp -pr a b, docker run -p 80:80 mysql",
        "it is identified by name, and the machine has no password yet",
        { "pwd": "/srv/app", "nested": [[[["password:\\"]]]], "sort_key": "USER#1#ORDER#22" },
        { "max_tokens": 100, "password": { "type": "string" }, "text": "Password:", "next": "a long value 1" },
    ]);
    assert_eq!(redact(&kept), kept);
}

#[test]
fn stand_ins_differ_by_value_and_by_state_and_not_by_spelling() {
    let address = |text: &str| redact(&json!(text));
    assert_eq!(address("Someone@Example.org"), address("someone%40example.org"));
    assert_ne!(address("someone@example.org"), address("another@example.org"));
    assert_ne!(Redactor::new("pepper").json("\"someone@example.org\""), address("someone@example.org").to_string());
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_planted_value_gets_one_stand_in_at_any_depth(
        value in prop::sample::select(planted()),
        before in "([a-z ]{0,9}[ \n\t\"'=:,<\u{1}\u{4e2d}])?",
        after in "([ \n\"',>;][a-z ]{0,9})?",
        depth in 0..3,
    ) {
        let stand_in = redact(&json!(value));
        prop_assert!(!stand_in.as_str().unwrap().contains(&value[4..]));
        let nested = |value: &str| (0..depth).fold(json!(format!("{before}{value}{after}")), |inner, _| json!([inner.to_string()]));
        prop_assert_eq!(redact(&nested(&value)), nested(stand_in.as_str().unwrap()));
    }
}

fn pieces() -> impl Strategy<Value = String> {
    let tricky = [
        "\\",
        "\"",
        "'",
        "n",
        "u",
        "@",
        "%40",
        "%",
        ".",
        "-",
        "+",
        ":",
        "=",
        " ",
        "\n",
        "\u{8}",
        "\u{1b}",
        "é",
        "://",
        "a.bc",
        "0041",
        "7",
        "password",
        "token",
        "Bearer ",
        "--secret",
        "Cookie",
        " -u ",
        "value",
        "mysql -p",
        "curl -u",
        "_",
        ">",
        "</",
        "-----BEGIN PRIVATE KEY",
        "-----END ",
        "abc123def456",
        "(",
        "[",
    ];
    let piece = prop_oneof![5 => prop::sample::select(tricky.to_vec()).prop_map(String::from), 1 => prop::sample::select(planted())];
    prop::collection::vec(piece, 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(if std::env::var_os("PLANE_TEST_FULL").is_some() { 300_000 } else { 3000 }))]

    #[test]
    fn any_text_stays_json_of_the_same_shape(key in pieces(), text in pieces(), number: i64) {
        let redacted = redact(&json!([{ key.clone(): text }, { key: number }, text]));
        prop_assert!(redacted[0].as_object().is_some_and(|it| it.len() == 1) && redacted[1].is_object() && redacted[2].is_string());
    }
}
