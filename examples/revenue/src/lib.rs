//! Answers "monthly revenue by region" from CSV files, the way an agent would: look, draft a query,
//! run it, and repair it if it fails. `plane why last` then shows which step led to which.
//! With `--allow-model default` a model drafts and repairs, and without it a few rules do.

mod dates;
mod drafting;
mod query;
mod tables;

use std::{collections::BTreeMap, path::PathBuf};

use plane::{Context, Failure, Result, call, ensure, model, report};
use query::{Join, Query};
use sheet::{decimal, identifier};
use tables::{AMOUNT, DATE, Table};

/// The columns of each table.
type Schema = BTreeMap<String, Vec<String>>;

#[plane::data]
struct Line {
    month: String,
    /// Null for orders that have none.
    group: Option<String>,
    cents: i64,
}

#[plane::data]
struct Report {
    sql: String,
    /// The model that wrote the SQL, or `rules`.
    drafted_by: String,
    /// By month, and then by region.
    revenue: BTreeMap<String, BTreeMap<String, String>>,
    total: String,
}

/// Monthly revenue by region.
#[plane::node]
fn revenue(
    /// A directory of CSV files. One has the columns `date` and `amount`.
    #[plane(default = "examples/revenue/data")]
    data: PathBuf,
    /// The column to group by.
    #[plane(default = "region", min_len = 1)]
    by: String,
) -> Result<Report> {
    let schema = call(inspect_schema, &data)?;
    let mut query = call(draft_sql, (&schema, by))?;
    let lines = match call(run_sql, (&data, &query)) {
        Ok(lines) => lines,
        Err(failure) => {
            query = call(repair_sql, (schema, query, failure))?;
            call(run_sql, (&data, &query))?
        }
    };
    call(check_result, (data, query, lines))
}

/// Lists the tables and their columns.
#[plane::node]
fn inspect_schema(data: PathBuf) -> Result<Schema> {
    Ok(tables::read_all(&data)?.into_iter().map(|table| (table.name, table.sheet.columns)).collect())
}

/// Has a model write the query, or else writes the obvious one, with every column in the table of orders.
#[plane::node]
fn draft_sql(schema: Schema, by: String) -> Result<Query> {
    let orders =
        Vec::from_iter(schema.iter().filter(|(_, columns)| tables::holds_orders(columns)).map(|(name, _)| name));
    let [table] = orders[..] else {
        let found = if orders.is_empty() { format!("none of {schema:?} has") } else { format!("{orders:?} all have") };
        let failure = Failure::new(format!("{found} the columns `{DATE}` and `{AMOUNT}`"));
        return Err(failure.with_hint("keep the orders in one CSV file with those two columns"));
    };
    let query = Query { table: table.clone(), by: identifier(&by), join: None, draft: None };
    if model::is_granted(drafting::MODEL)? { drafting::ask(&schema, query, None) } else { Ok(query) }
}

/// Loads the files into an SQL engine and runs a query.
#[plane::node]
fn run_sql(data: PathBuf, query: Query) -> Result<Vec<Line>> {
    report::info(query.sql());
    query.run(tables::load(&tables::read_all(&data)?)?)
}

/// Shows the model its mistake, or else finds the column that the engine missed in another table, and joins that.
#[plane::node]
fn repair_sql(schema: Schema, query: Query, failure: Failure) -> Result<Query> {
    if query.draft.is_some() {
        return drafting::ask(&schema, query, Some(&failure));
    }
    let Some(column) = query::missing_column(&failure) else { return Err(failure) };
    let holders = schema.iter().filter(|(_, columns)| columns.iter().any(|own| own == column));
    let joins = holders.filter_map(|(table, columns)| Join::find(&schema[&query.table], table, columns));
    match <[Join; 1]>::try_from(Vec::from_iter(joins)) {
        Ok([join]) => {
            report::info(format_args!("`{column}` is in `{}`", join.table));
            Ok(Query { join: Some(join), ..query })
        }
        Err(joins) => Err(Failure::new(format!("{} tables that join `{}` have `{column}`", joins.len(), query.table))
            .with_hint(format!("exactly one must, by a key such as `customer_id`; the tables are {schema:?}"))),
    }
}

/// Compares the result with the sum of the orders, taken without SQL. A join can count one twice.
#[plane::node]
fn check_result(data: PathBuf, query: Query, lines: Vec<Line>) -> Result<Report> {
    let tables = tables::read_all(&data)?;
    let orders: &Table = tables.iter().find(|table| table.name == query.table).context("the orders have gone")?;
    let expected: i128 = orders.amounts()?.into_iter().map(i128::from).sum();
    let total: i128 = lines.iter().map(|line| i128::from(line.cents)).sum();
    if total != expected {
        let message = format!("the result adds up to {}, and the orders to {}", decimal(total), decimal(expected));
        let cause = query.join.map(|join| format!("look for a repeated `{}` in `{}`", join.key, join.table));
        let cause = cause.or(query.draft.map(|draft| format!("the model's query is wrong: {}", draft.sql)));
        return Err(Failure::new(message).with_hint(cause.unwrap_or("the files changed; run it again".into())));
    }
    let mut revenue = BTreeMap::<String, BTreeMap<String, String>>::new();
    for Line { month, group, cents } in lines {
        let group = group.unwrap_or(format!("(no {})", query.by));
        let earlier = revenue.entry(month.clone()).or_default().insert(group.clone(), decimal(cents));
        ensure!(earlier.is_none(), "the query gave several rows for {group} in {month}");
    }
    let drafted_by = query.draft.as_ref().map_or("rules".into(), |draft| draft.model.clone());
    Ok(Report { sql: query.sql(), drafted_by, revenue, total: decimal(total) })
}
