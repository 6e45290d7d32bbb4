//! A directory of CSV files, as the engine's tables.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use gluesql_core::{
    prelude::{Glue, Value},
    store::StoreMut,
};
use gluesql_memory_storage::MemoryStorage;
use plane::{Context, Result, ensure, report};
use sheet::{Amount, Sheet, identifier};

use crate::dates;

pub const DATE: &str = "date";
/// The engine holds it in cents.
pub const AMOUNT: &str = "amount";

pub struct Table {
    pub name: String,
    pub sheet: Sheet,
    file: PathBuf,
}

pub fn holds_orders(columns: &[String]) -> bool {
    [DATE, AMOUNT].iter().all(|wanted| columns.iter().any(|column| column == wanted))
}

pub fn read_all(directory: &Path) -> Result<Vec<Table>> {
    let mut tables: Vec<Table> = Vec::new();
    for entry in fs::read_dir(directory).context(directory.display())? {
        let file = entry?.path();
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        // Spreadsheets and macOS leave hidden files beside the real ones.
        if stem.starts_with(['.', '~']) || !file.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv")) {
            continue;
        }
        let name = identifier(&stem);
        ensure!(tables.iter().all(|table| table.name != name), "two files would both be the table `{name}`");
        match Sheet::read(&file, |column| [AMOUNT, "id"].contains(&column) || column.ends_with("_id"))? {
            Some(sheet) => tables.push(Table { name, sheet, file }),
            None => report::warn(format_args!("{} has no column of amounts or ids, and is left out", file.display())),
        }
    }
    Ok(tables)
}

pub fn load(tables: &[Table]) -> Result<MemoryStorage> {
    let mut engine = Glue::new(MemoryStorage::default());
    for table in tables {
        let text = |cell: &String| if cell.is_empty() { Value::Null } else { Value::Str(cell.clone()) };
        let mut rows = Vec::from_iter(table.sheet.rows.iter().map(|row| Vec::from_iter(row.cells.iter().map(text))));
        let mut types = vec!["TEXT"; table.sheet.columns.len()];
        if let (Some(date), Some(amount)) = (table.sheet.column(DATE), table.sheet.column(AMOUNT)) {
            (types[date], types[amount]) = ("DATE", "INT");
            let dates = dates::parse(&table.cells(DATE)).context(table.file.display())?;
            for ((row, day), cents) in rows.iter_mut().zip(dates).zip(table.amounts()?) {
                (row[date], row[amount]) = (Value::Date(day), Value::I64(cents));
            }
        }
        let columns = table.sheet.columns.iter().zip(types).map(|(name, kind)| format!(r#""{name}" {kind}"#));
        engine.execute(format!(r#"CREATE TABLE "{}" ({})"#, table.name, Vec::from_iter(columns).join(", ")))?;
        engine.storage.append_data(&table.name, rows)?;
    }
    Ok(engine.storage)
}

impl Table {
    /// Each with its line.
    fn cells(&self, column: &str) -> Vec<(usize, &str)> {
        let column = self.sheet.column(column);
        self.sheet.rows.iter().filter_map(|row| Some((row.line, &*row.cells[column?]))).collect()
    }

    /// In cents, all of one currency.
    pub fn amounts(&self) -> Result<Vec<i64>> {
        let file = self.file.display();
        let parse = |(line, text)| Amount::parse(text).context(format_args!("{file}: line {line}"));
        let amounts = self.cells(AMOUNT).into_iter().map(parse).collect::<Result<Vec<_>>>()?;
        let symbols = BTreeSet::from_iter(amounts.iter().filter_map(|amount| amount.symbol));
        let codes = BTreeSet::from_iter(self.cells("currency").into_iter().map(|(_, code)| code.to_uppercase()));
        ensure!(
            symbols.len() <= 1 && codes.len() <= 1,
            "{file} has amounts in several currencies, which do not add up"
        );
        Ok(amounts.into_iter().map(|amount| amount.cents).collect())
    }
}
