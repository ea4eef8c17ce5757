//! What a user has set for everyone who reads the store.

use super::load::{json, rows};
use super::store::Store;
use super::write::to_json;
use crate::analysis::prices::Prices;
use crate::error::Result;

impl Store {
    /// The store's own table, or else the built-in one.
    pub fn prices(&self) -> Result<Prices> {
        let sql = "SELECT value FROM settings WHERE name = 'prices'";
        self.read(|db| Ok(rows(db, sql, [], |row| json(row, 0))?.pop().unwrap_or_else(Prices::built_in)))
    }

    /// `None` goes back to the built-in table.
    pub fn set_prices(&mut self, prices: Option<&Prices>) -> Result<()> {
        self.write(|db| {
            match prices {
                Some(prices) => db.execute("REPLACE INTO settings VALUES ('prices', ?)", [to_json(prices)])?,
                None => db.execute("DELETE FROM settings WHERE name = 'prices'", [])?,
            };
            Ok(())
        })
    }
}
