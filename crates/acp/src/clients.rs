//! The clients of one connection.

use std::sync::{Arc, Mutex};

use consort::{Client, Error, Options};

use crate::lock;

/// Those in use, and the latest. Each run or thread reads the configuration afresh, but those in one folder must share
/// a lock on writes, and one journal serves them all.
#[derive(Default)]
pub struct Clients(Mutex<Vec<Arc<Client>>>);

impl Clients {
    /// The result counts as in use until it is dropped.
    pub fn make(&self, options: Options) -> Result<Arc<Client>, Error> {
        let mut known = lock(&self.0);
        let root = options.cwd.canonicalize().unwrap_or_default();
        let client = Arc::new(
            match known
                .iter()
                .find(|client| client.root() == root)
                .or(known.last())
            {
                Some(earlier) => earlier.renewed(options)?,
                None => Client::new(options)?,
            },
        );
        known.retain(|client| Arc::strong_count(client) > 1);
        known.push(client.clone());
        Ok(client)
    }
}
