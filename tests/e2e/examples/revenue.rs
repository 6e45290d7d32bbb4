use std::fs;

use serde_json::{Value, json};

use crate::support::{Output, TestHome, guest, repository};

const CUSTOMERS: &str = "id,region\n1,North\n2,South\n";

fn attempt(home: &TestHome, orders: impl AsRef<[u8]>, customers: &str) -> Output {
    home.write("data/orders.csv", orders);
    home.write("data/customers.csv", customers);
    home.plane(&["run", guest("revenue"), "--data", "data", "--allow-read", "data"])
}

fn nodes(home: &TestHome) -> Value {
    let shown = home.json(&["show", "last"]);
    shown["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| json!([node["name"], node["status"], node["causes"]]))
        .collect()
}

#[test]
fn the_join_exists_because_the_first_query_failed() {
    let (home, data) = (TestHome::new(), "examples/revenue/data");
    for file in ["orders.csv", "customers.csv"] {
        home.write(&format!("{data}/{file}"), fs::read(repository().join(data).join(file)).unwrap());
    }
    let report = home.run(&[guest("revenue"), "--allow-read", data]);
    let revenue = json!({
        "2025-01": { "North": "1280.10", "South": "349.90", "West": "2150.25" },
        "2025-02": { "North": "415.50", "South": "940.10", "West": "1310.75" },
        "2025-03": { "North": "2174.99", "South": "720.01", "West": "58.20" },
    });
    assert_eq!((&report["revenue"], &report["total"]), (&revenue, &json!("9399.80")));
    let graph = json!([
        ["revenue", "done", []],
        ["inspect_schema", "done", [0]],
        ["draft_sql", "done", [1]],
        ["run_sql", "failed", [2]],
        ["repair_sql", "done", [3]],
        ["run_sql", "done", [4]],
        ["check_result", "done", [5]],
    ]);
    assert_eq!(nodes(&home), graph);
    let why = home.plane(&["why", "last"]).ok().stdout;
    assert!(why.contains("identifier not found: region") && why.contains("repair_sql"), "{why}");

    fs::remove_dir_all(home.work.join("examples")).unwrap();
    home.plane(&["replay", "last"]).ok();
}

#[test]
fn it_follows_the_data() {
    let home = TestHome::new();
    let report = attempt(&home, "date,region,amount\n2024-12-31,East,0.10\n2024-12-01,East,0.20\n", CUSTOMERS);
    assert_eq!(report.ok().json()["revenue"], json!({ "2024-12": { "East": "0.30" } }));
    assert!(!nodes(&home).to_string().contains("repair_sql"));

    let orders = "date,customer_id,amount\n2025-01-02,2,5\n2025-01-03,9,7\n";
    let report = attempt(&home, orders, "customer_id,region\n2,\"South, far\"\n").ok().json();
    assert_eq!(report["revenue"], json!({ "2025-01": { "(no region)": "7.00", "South, far": "5.00" } }));

    attempt(&home, orders, "id,region\n2,South\n2,North\n").exits(1).says("repeated `id` in `customers`");
    attempt(&home, orders, "id,region\n1,\"North\n2,South\n").exits(1).says("line 2: a quote is never closed");
    attempt(&home, orders, "id,country\n2,Peru\n").exits(1).says("`region`");
}

#[test]
fn files_as_people_save_them_give_the_same_result_or_name_the_line() {
    let home = TestHome::new();
    let plain = "date,customer_id,amount\n2025-01-31,1,1234.50\n2025-02-01,2,-7\n";
    let utf16 = format!("\u{feff}{}", plain.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 4] = [
        "\u{feff}Orders;;\r\n\r\nDate;Customer ID;AMOUNT\r\n31.01.2025;1;1.234,50 €\r\n;;\r\n01.02.2025;2;-7,00 €\r\n"
            .into(),
        "date, customerId, amount\r1/31/2025, 1, \"$1234.50\"\r2/1/2025, 2, ($7.00)".into(),
        "amount,date,customer_id\n\"1,234.5\",2025-01-31T23:59:00,1\n-7,2025-02-01 00:00,2\n".into(),
        utf16,
    ];
    for orders in forms {
        let report = attempt(&home, orders, CUSTOMERS).ok().json();
        assert_eq!(report["revenue"], json!({ "2025-01": { "North": "1234.50" }, "2025-02": { "South": "-7.00" } }));
    }
    for (row, complaint) in [
        ("01/02/2025,1,5", "line 3: the date \"01/02/2025\" could have its day or its month first"),
        ("2025-02-30,1,5", "line 3: the date \"2025-02-30\" is not a date"),
        ("2025-01-02,1,1.234", "line 3: the amount \"1.234\" could have thousands or three decimals"),
        ("2025-01-02,1,1,234.50", "line 3: there are more cells"),
        ("2025-01-02,1,$5\n2025-01-02,1,€5", "several currencies"),
    ] {
        attempt(&home, format!("date,customer_id,amount\n\n{row}\n"), CUSTOMERS).exits(1).says(complaint);
    }
}
