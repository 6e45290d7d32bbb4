//! Has a model write the query.

use plane::{
    Failure, Result,
    model::{self, Message},
};

use crate::{
    Schema,
    query::{Draft, Query},
    tables::{AMOUNT, DATE},
};

pub const MODEL: &str = "default";

#[plane::data]
struct Written {
    /// One SELECT statement.
    sql: String,
}

/// With `failure`, it asks for a repair of the query's last draft.
pub fn ask(schema: &Schema, query: Query, failure: Option<&Failure>) -> Result<Query> {
    let Query { table, by, .. } = &query;
    let tables = String::from_iter(schema.iter().map(|(name, columns)| format!("{name}({})\n", columns.join(", "))));
    let mut messages = vec![Message::user(format!(
        "Write a query for the revenue of `{table}` by month and by `{by}`, from these tables:\n{tables}\
         It gives three columns: the month, as FORMAT({DATE}, '%Y-%m'), then `{by}`, then SUM({AMOUNT}). \
         Repeat the first two expressions in GROUP BY, and use LEFT JOIN, so that no order is lost."
    ))];
    if let Some((draft, failure)) = query.draft.as_ref().zip(failure) {
        messages.extend([Message::assistant(&draft.sql), Message::user(format!("Repair it. It failed: {failure}"))]);
    }
    let reply = model::chat(messages).model(MODEL).output::<Written>().send()?;
    Ok(Query { draft: Some(Draft { sql: reply.parse::<Written>()?.sql, model: reply.author() }), ..query })
}
