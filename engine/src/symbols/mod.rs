//! From addresses to function names.

mod elf;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracefusion_udfs::schema::Tid;

use crate::diagnostics::{Code, Diagnostics, counted};
use crate::names::{Name, Names};
use crate::record::Mapping;
use elf::SymbolTable;
pub use elf::{Binaries, demangle, file_name};

struct Region {
    mapping: Mapping,
    mapped_at: i64,
    build_id: Option<Arc<[u8]>>,
}

#[derive(Default)]
struct Process {
    regions: Vec<Region>,
    /// For each address, when each region over it was mapped and what the address means there.
    known: FxHashMap<u64, Vec<(i64, Name)>>,
}

type FileKey = (Arc<str>, Option<Arc<[u8]>>);

/// The files that the processes of one host have mapped.
pub struct AddressSpaces<'a> {
    binaries: &'a Binaries,
    names: Names,
    processes: FxHashMap<Option<Tid>, Process>,
    tables: FxHashMap<FileKey, Option<SymbolTable>>,
    /// Addresses with no symbol, by file.
    unresolved: BTreeMap<Option<Arc<str>>, u64>,
}

impl<'a> AddressSpaces<'a> {
    pub fn new(binaries: &'a Binaries, names: Names) -> Self {
        let (processes, tables) = Default::default();
        Self { binaries, names, processes, tables, unresolved: BTreeMap::new() }
    }

    pub fn map(&mut self, now: i64, process: Option<Tid>, mapping: Mapping) {
        let process = self.processes.entry(process).or_default();
        process.regions.push(Region { mapping, mapped_at: now, build_id: None });
        process.known = FxHashMap::default();
    }

    pub fn identify(&mut self, process: Option<Tid>, base: u64, build_id: Arc<[u8]>) {
        let process = self.processes.entry(process).or_default();
        if let Some(region) = process.regions.iter_mut().rfind(|region| region.mapping.base == base)
        {
            region.build_id = Some(build_id);
            process.known = FxHashMap::default();
        }
    }

    /// The function at `address`, in the last file mapped there by `instant`, else the first.
    pub fn function(&mut self, process: Option<Tid>, address: u64, instant: i64) -> Name {
        let Process { regions, known } = self.processes.entry(process).or_default();
        let meanings = known.entry(address).or_insert_with(|| {
            let mut meanings = Vec::new();
            for Region { mapping, mapped_at, build_id } in regions.iter() {
                let Some(offset) =
                    address.checked_sub(mapping.base).filter(|&at| at < mapping.size)
                else {
                    continue;
                };
                let key = (Arc::clone(&mapping.path), build_id.clone());
                let load = || self.binaries.symbols(&mapping.path, build_id.as_deref());
                let table = self.tables.entry(key).or_insert_with(load);
                let symbol = table.as_ref().and_then(|table| table.function(address, offset));
                let name = symbol.unwrap_or_else(|| {
                    *self.unresolved.entry(Some(Arc::clone(&mapping.path))).or_default() += 1;
                    format!("{}+{offset:#x}", elf::file_name(&mapping.path))
                });
                meanings.push((*mapped_at, self.names.intern(&name)));
            }
            if meanings.is_empty() {
                let name = self.binaries.function_at_fixed_address(address).unwrap_or_else(|| {
                    *self.unresolved.entry(None).or_default() += 1;
                    format!("{address:#x}")
                });
                meanings.push((i64::MIN, self.names.intern(&name)));
            }
            meanings
        });
        meanings[meanings.partition_point(|(mapped_at, _)| *mapped_at <= instant).saturating_sub(1)]
            .1
    }

    pub fn report(&self, diagnostics: &Diagnostics) {
        for (path, &count) in &self.unresolved {
            let (source, advice) = match path {
                Some(path) => (
                    &**path,
                    "put that build of the file, with its symbols, beside the trace or in `--symbols DIR`",
                ),
                None => (
                    "calls",
                    "record `lttng_ust_statedump:*` too, which says where files are loaded",
                ),
            };
            let message = format!("no name was found for {}; {advice}", counted(count, "function"));
            diagnostics.add(Code::MissingSymbols, source, count, message);
        }
    }
}
