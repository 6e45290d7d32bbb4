//! A query, as SQL and on the engine.
//!
//! Invariant: every name in it has passed through `sheet::identifier`, so none holds a quote. A model's
//! SQL runs as it is, on a copy of the tables in memory.

use gluesql_core::{
    error::{Error, EvaluateError},
    prelude::{Glue, Payload, Value},
};
use gluesql_memory_storage::MemoryStorage;
use plane::{Failure, Result, bail, json};

use crate::{
    Line,
    tables::{AMOUNT, DATE},
};

#[plane::data]
pub struct Query {
    /// The table of orders.
    pub table: String,
    pub by: String,
    pub join: Option<Join>,
    /// What a model wrote, which then stands for the query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<Draft>,
}

#[plane::data]
pub struct Draft {
    pub sql: String,
    pub model: String,
}

#[plane::data]
pub struct Join {
    pub table: String,
    pub key: String,
    /// The orders' column that holds `key`.
    pub reference: String,
}

impl Join {
    /// Pairs `customer_id` with the `customer_id` or `id` of `customers`, or else with the only other
    /// id that both tables have.
    pub fn find(order_columns: &[String], table: &str, columns: &[String]) -> Option<Self> {
        let references = || order_columns.iter().filter(|column| column.ends_with("_id"));
        let join = |reference: &String, key: &str| {
            let key = columns.iter().find(|column| *column == key)?.clone();
            Some(Self { table: table.into(), key, reference: reference.clone() })
        };
        let named = references().find(|column| table.starts_with(column.trim_end_matches("_id")));
        named.and_then(|named| join(named, named).or_else(|| join(named, "id"))).or_else(|| {
            let mut shared = references().filter_map(|reference| join(reference, reference));
            shared.next().filter(|_| shared.next().is_none())
        })
    }
}

impl Query {
    pub fn sql(&self) -> String {
        let Self { table, by, join, draft } = self;
        if let Some(draft) = draft {
            return draft.sql.clone();
        }
        let month = format!("FORMAT(o.{DATE}, '%Y-%m')");
        let join = join.as_ref().map_or(String::new(), |Join { table, key, reference }| {
            format!(r#" LEFT JOIN "{table}" j ON j."{key}" = o."{reference}""#)
        });
        format!(r#"SELECT {month}, "{by}", SUM(o.{AMOUNT}) FROM "{table}" o{join} GROUP BY {month}, "{by}""#)
    }

    pub fn run(&self, storage: MemoryStorage) -> Result<Vec<Line>> {
        let payload = Glue::new(storage).execute(self.sql()).map_err(|error| match &error {
            Error::Evaluate(EvaluateError::IdentifierNotFound(column)) => {
                Failure::new(&error).with_data(json!({ "missing_column": column }))
            }
            _ => Failure::new(&error),
        });
        let Some(Payload::Select { rows, .. }) = payload?.pop() else { bail!("the query gave no rows") };
        let line = |row: Vec<Value>| match &row[..] {
            [Value::Str(month), group, Value::I64(cents)] => {
                Ok(Line { month: month.clone(), group: (!group.is_null()).then(|| group.into()), cents: *cents })
            }
            _ => bail!("the query gave the row {row:?}"),
        };
        rows.into_iter().map(line).collect()
    }
}

pub fn missing_column(failure: &Failure) -> Option<&str> {
    failure.data.as_ref()?["missing_column"].as_str()
}
