//! Finds an event type's columns by name, once for all its rows in a chunk.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::{Int64Type, UInt64Type};
use rustc_hash::FxHashMap;
use tracefusion_ctf::{EventColumns, Scope};
use tracefusion_udfs::schema::Tid;

use crate::names::{Name, Names};
use crate::record::Cpu;

pub struct Fields<'a>(pub &'a EventColumns);

impl<'a> Fields<'a> {
    /// The first of `names` that the event has.
    fn array(&self, scope: Scope, names: &[&str]) -> Option<&'a ArrayRef> {
        let fields = &self.0.event_type.fields;
        let position = |name: &&str| {
            fields.iter().position(|field| field.scope == scope && field.name == *name)
        };
        self.0.fields.get(names.iter().find_map(position)?)
    }

    pub fn integers(&self, names: &[&str]) -> Integers {
        Integers::new(self.array(Scope::Payload, names))
    }

    pub fn context_integers(&self, name: &str) -> Integers {
        Integers::new(self.array(Scope::Context, &[name]))
    }

    pub fn texts(&self, scope: Scope, names: &[&str]) -> Texts<'a> {
        Texts {
            array: self.array(scope, names).and_then(|array| array.as_string_opt()),
            seen: FxHashMap::default(),
        }
    }

    pub fn bytes(&self, name: &str, row: usize) -> Option<Vec<u8>> {
        let items = self.array(Scope::Payload, &[name])?.as_list_opt::<i32>()?.value(row);
        Some(
            items
                .as_primitive_opt::<Int64Type>()?
                .values()
                .iter()
                .map(|&byte| byte as u8)
                .collect(),
        )
    }
}

/// Empty if the event has no such integer.
pub struct Integers(ScalarBuffer<i64>);

impl Integers {
    fn new(array: Option<&ArrayRef>) -> Self {
        let signed =
            array.and_then(|array| Some(array.as_primitive_opt::<Int64Type>()?.values().clone()));
        let unsigned =
            || Some(array?.as_primitive_opt::<UInt64Type>()?.values().inner().clone().into());
        Self(signed.or_else(unsigned).unwrap_or_else(|| Vec::new().into()))
    }

    pub fn is_absent(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<i64> {
        self.0.get(row).copied()
    }

    #[inline]
    pub fn bits(&self, row: usize) -> Option<u64> {
        self.get(row).map(i64::cast_unsigned)
    }

    #[inline]
    pub fn tid(&self, row: usize) -> Option<Tid> {
        self.get(row).and_then(|tid| i32::try_from(tid).ok()).map(Tid)
    }

    pub fn cpu(&self, row: usize) -> Option<Cpu> {
        self.get(row).and_then(|cpu| u16::try_from(cpu).ok()).map(Cpu)
    }
}

pub struct Texts<'a> {
    array: Option<&'a StringArray>,
    /// Spares the shared table, and its lock, all but the first use of a name.
    seen: FxHashMap<&'a str, Name>,
}

impl<'a> Texts<'a> {
    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.array.filter(|array| array.is_valid(row)).map(|array| array.value(row))
    }

    pub fn name(&mut self, row: usize, names: &Names) -> Option<Name> {
        let text = self.get(row).filter(|text| !text.is_empty())?;
        Some(*self.seen.entry(text).or_insert_with(|| names.intern(text)))
    }
}
