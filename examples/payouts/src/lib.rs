//! Checks a file of payments, asks once, and pays each.
//!
//! Nothing here deals with crashes. plane records each request before it is sent, and sends none a
//! second time unless a person says so.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use plane::{Child, Context, Failure, Result, call, ensure, http, json, step};
use sheet::{Amount, Sheet, decimal};

const COLUMNS: [&str; 4] = ["id", "payee", "amount", "currency"];
const MOST_LISTED: usize = 10;

/// As the file has it.
#[plane::data]
struct Row {
    line: usize,
    id: String,
    payee: String,
    amount: String,
    currency: String,
}

#[plane::data]
struct Payment {
    line: usize,
    id: String,
    payee: String,
    cents: i64,
    currency: String,
}

#[plane::data]
struct Summary {
    paid: usize,
    /// By currency.
    totals: BTreeMap<String, String>,
}

/// Pays every row of a CSV file, if all of them are right and a person approves.
#[plane::node]
fn payouts(
    /// A CSV file with the columns id, payee, amount and currency.
    file: PathBuf,
    /// Where to POST each payment.
    url: String,
) -> Result<Summary> {
    let rows = call(read_rows, &file)?;
    let checks = rows.iter().map(|row| step(check, row).label(&row.id).no_grants().spawn());
    let checks = checks.collect::<Result<Vec<_>>>()?;
    let check_ids = Vec::from_iter(checks.iter().map(Child::id));
    let payments = every(checks, "rows are wrong, so nothing was paid", "correct the file and run it again")?;
    let summary = summarise(&payments)?;
    if payments.is_empty() {
        return Ok(summary);
    }

    plane::approve("pay", json!({ "file": file, "url": url, "payments": summary.paid, "totals": summary.totals }))?;

    let start =
        |(payment, check_id): (&Payment, _)| step(pay, (payment, &url)).label(&payment.id).caused_by(check_id).spawn();
    let transfers = payments.iter().zip(check_ids).map(start).collect::<Result<_>>()?;
    every(transfers, "payments failed", "`plane retry` sends these again, and none that was paid")?;
    Ok(summary)
}

/// Lets all children end, so that one failure cuts no other payment short, and names those that failed.
fn every<T: plane::Data>(children: Vec<Child<T>>, went_wrong: &str, hint: &str) -> Result<Vec<T>> {
    let outcomes = plane::all_settled(children)?;
    let failures = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.as_ref().err()));
    let Some(first) = failures.first() else { return outcomes.into_iter().collect() };
    let listed: String = failures.iter().take(MOST_LISTED).map(|failure| format!("\n{failure}")).collect();
    let message = format!("{} of {} {went_wrong}:{listed}", failures.len(), outcomes.len());
    Err(Failure::new(message).with_kind(first.kind).with_hint(first.hint.as_deref().unwrap_or(hint)))
}

fn summarise(payments: &[Payment]) -> Result<Summary> {
    let (mut lines, mut totals) = (BTreeMap::new(), BTreeMap::<&str, i128>::new());
    for Payment { line, id, cents, currency, .. } in payments {
        if let Some(earlier) = lines.insert(id.to_lowercase(), line) {
            plane::bail!("lines {earlier} and {line} have the same id, {id:?}, so nothing was paid");
        }
        *totals.entry(currency).or_default() += i128::from(*cents);
    }
    let totals = totals.into_iter().map(|(currency, cents)| (currency.into(), decimal(cents))).collect();
    Ok(Summary { paid: payments.len(), totals })
}

/// Reads the file.
#[plane::node]
fn read_rows(file: PathBuf) -> Result<Vec<Row>> {
    let sheet = Sheet::read(&file, |column| column == "amount")?.ok_or_else(|| lacks(&file, "amount"))?;
    let [id, payee, amount, currency] = COLUMNS.map(|name| sheet.column(name).ok_or_else(|| lacks(&file, name)));
    let columns = [id?, payee?, amount?, currency?];
    let row = |row: &sheet::Row| {
        let [id, payee, amount, currency] = columns.map(|column| row.cells[column].clone());
        Row { line: row.line, id, payee, amount, currency }
    };
    Ok(sheet.rows.iter().map(row).collect())
}

fn lacks(file: &Path, column: &str) -> Failure {
    Failure::new(format!("{} has no column `{column}`", file.display()))
        .with_hint(format!("give it the header `{}`", COLUMNS.join(",")))
}

/// Checks one row.
#[plane::node]
fn check(row: Row) -> Result<Payment> {
    let line = row.line;
    payment_of(row).context(format_args!("line {line}"))
}

fn payment_of(Row { line, id, payee, amount, currency }: Row) -> Result<Payment> {
    for (column, text) in [("id", &id), ("payee", &payee)] {
        ensure!(!text.is_empty(), "there is no {column}");
        ensure!(text.len() <= 200 && !text.contains(char::is_control), "the {column} is not one short line");
    }
    let currency = currency.to_ascii_uppercase();
    let is_code = currency.len() == 3 && currency.bytes().all(|letter| letter.is_ascii_uppercase());
    ensure!(is_code, "the currency is not a code of three letters, such as EUR");
    let Amount { cents, symbol } = Amount::parse(&amount)?;
    ensure!(cents > 0, "the amount {amount:?} is not above zero");
    let agrees = match symbol {
        None => true,
        Some('€') => currency == "EUR",
        Some('£') => currency == "GBP",
        Some(_) => ["USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"].contains(&&*currency),
    };
    ensure!(agrees, "the amount {amount:?} is not in {currency}");
    Ok(Payment { line, id, payee, cents, currency })
}

/// Sends one payment.
#[plane::node]
fn pay(payment: Payment, url: String) -> Result {
    let Payment { line, id, payee, cents, currency } = payment;
    let mut request = http::post(url)
        .json(json!({ "id": id, "payee": payee, "amount": decimal(cents), "currency": currency }))
        .header("Idempotency-Key", format_args!("{}-{line}", plane::runs::current()))
        .no_redirects();
    if let Ok(token) = std::env::var("PAYMENTS_TOKEN") {
        request = request.bearer(token);
    }
    let status = request.send().context(&id)?.status();
    ensure!(status < 300, "{id}: the server answered {status}, which is not a payment");
    Ok(())
}
