//! Finds the symbols that a module leaves to its host.

use super::host;
use std::cell::RefCell;
use std::collections::HashMap;

type Lookup = Box<dyn Fn(&str) -> Option<*const u8> + Send>;

#[derive(Default)]
pub(super) struct Resolver {
    /// What the client gave, and what has been found since.
    known: RefCell<HashMap<String, usize>>,
    lookups: Vec<Lookup>,
}

impl Resolver {
    pub(super) fn define(&mut self, name: String, address: *const u8) {
        self.known.get_mut().insert(name, address as usize);
    }

    pub(super) fn add_lookup(&mut self, lookup: Lookup) {
        self.lookups.push(lookup);
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        if let Some(&address) = self.known.borrow().get(name) {
            return Some(address);
        }
        let from_client = self.lookups.iter().rev().find_map(|lookup| lookup(name));
        let address = from_client.or_else(|| host::find_symbol(name))? as usize;
        self.known.borrow_mut().insert(name.to_owned(), address);
        Some(address)
    }
}
