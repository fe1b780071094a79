//! Interned names, which keep records small and free of allocations.

use std::num::NonZeroU32;
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(NonZeroU32);

#[derive(Default)]
struct Table {
    texts: Vec<Arc<str>>,
    names: FxHashMap<Arc<str>, Name>,
}

/// Clones share one table.
#[derive(Clone, Default)]
pub struct Names(Arc<RwLock<Table>>);

impl Names {
    pub fn intern(&self, text: &str) -> Name {
        if let Some(&name) = self.0.read().names.get(text) {
            return name;
        }
        let mut table = self.0.write();
        let Table { texts, names } = &mut *table;
        *names.entry(text.into()).or_insert_with_key(|text| {
            texts.push(Arc::clone(text));
            Name(NonZeroU32::MIN.saturating_add(texts.len() as u32 - 1))
        })
    }

    pub fn text(&self, name: Name) -> Arc<str> {
        Arc::clone(&self.0.read().texts[name.0.get() as usize - 1])
    }
}
