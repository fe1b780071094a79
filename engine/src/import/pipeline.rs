//! The steps of an import, which block the calling thread and use the thread pool.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use tracefusion_udfs::schema::Table;
use uuid::Uuid;

use super::inputs::{Inputs, Labels};
use super::options::ImportOptions;
use crate::diagnostics::{Code, Diagnostics};
use crate::error::{Error, Result};
use crate::names::Names;
use crate::readers::{ctf, otlp};
use crate::spans;
use crate::store::arrays::{int64s, texts};
use crate::store::{FORMAT_VERSION, Manifest, RecordingWriter};
use crate::symbols::Binaries;

/// What the steps share.
pub struct Import {
    pub writer: RecordingWriter,
    pub diagnostics: Diagnostics,
    pub names: Names,
    pub binaries: Binaries,
    pub labels: Labels,
    pub recording_labels: Vec<(String, String)>,
    pub has_span_files: bool,
    host_aliases: BTreeMap<Arc<str>, Arc<str>>,
}

impl Import {
    pub fn host_name(&self, given: Arc<str>) -> Arc<str> {
        self.host_aliases.get(&given).cloned().unwrap_or(given)
    }
}

pub fn run(
    name: String,
    id: Uuid,
    paths: &[PathBuf],
    options: &ImportOptions,
    writer: &RecordingWriter,
) -> Result<Manifest> {
    let diagnostics = Diagnostics::default();
    let inputs = Inputs::find(paths, &options.read.symbols, &diagnostics)?;
    let given_aliases = &options.read.host_aliases;
    let host_name = |name: &str| given_aliases.get(name).map_or(name, String::as_str).into();
    let hosts = ctf::open(&inputs.ctf, host_name, &inputs.labels, &diagnostics)?;
    let exported: Vec<_> =
        inputs.otlp.par_iter().map(|file| otlp::read(file, &diagnostics)).collect();
    let exported: Vec<_> =
        exported.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();

    if hosts.is_empty() && exported.is_empty() {
        let files = inputs.sources().join(", ");
        return Err(Error::Input(format!(
            "{files} holds no spans; export traces, not only logs or metrics"
        )));
    }

    let containers = hosts.iter().flat_map(|host| {
        host.aliases.iter().map(|alias| (Arc::clone(alias), Arc::clone(&host.name)))
    });
    let given =
        given_aliases.iter().map(|(alias, host)| (alias.as_str().into(), host.as_str().into()));
    let sources = inputs.sources();
    let import = Import {
        writer: writer.clone(),
        diagnostics,
        names: Names::default(),
        binaries: Binaries::index(inputs.binaries.iter().map(PathBuf::as_path)),
        labels: inputs.labels,
        recording_labels: options.labels.clone().into_iter().collect(),
        has_span_files: !exported.is_empty(),
        host_aliases: containers.chain(given).collect(),
    };
    let has_wall_clock = import.has_span_files || hosts.iter().any(|host| host.has_wall_clock);
    let reference =
        hosts.iter().find(|host| host.has_kernel_trace()).map(|host| Arc::clone(&host.name));
    let mut host_names: BTreeSet<_> = hosts.iter().map(|host| Arc::clone(&host.name)).collect();

    let evidence =
        hosts.into_iter().map(|host| ctf::read_host(host, &import)).collect::<Result<_>>()?;
    let spans = spans::write(exported, evidence, &import)?;
    host_names.extend(spans.hosts);
    write_hosts(&host_names, reference, &import)?;
    let columns = import.diagnostics.columns();
    writer.table(Table::Diagnostics, None).write(move || Ok(columns))?;

    let files = writer.finish()?;
    let events = || files.iter().filter(|file| file.event.is_some());
    let instants = || {
        events()
            .filter_map(|file| file.time)
            .chain(spans.period.map(|all| [all.start, all.end]))
            .flatten()
    };
    Ok(Manifest {
        format_version: FORMAT_VERSION,
        name,
        id,
        labels: options.labels.clone(),
        start_ts: instants().min(),
        end_ts: instants().max(),
        has_wall_clock,
        hosts: host_names.iter().map(|host| host.to_string()).collect(),
        sources,
        event_count: events().map(|file| file.rows).sum(),
        span_count: spans.count,
        lost_events: import.diagnostics.count(Code::LostEvents),
        warnings: import.diagnostics.warnings(),
        files,
    })
}

/// Each host's times are kept as its own clock gave them.
fn write_hosts(
    hosts: &BTreeSet<Arc<str>>,
    reference: Option<Arc<str>>,
    import: &Import,
) -> Result<()> {
    let reference = reference.as_ref().or(hosts.first());
    let rows: Vec<_> = hosts.iter().map(|host| (host, Some(host) == reference)).collect();
    let others = rows.len().saturating_sub(1) as u64;
    let message = "the hosts' clocks are taken as recorded, so paths that cross hosts are only as right as those clocks agree";
    import.diagnostics.add(Code::UnalignedClocks, "hosts", others, message);
    let columns = vec![
        texts(&rows, |(host, _)| Some(host)),
        int64s(&rows, |_| Some(0)),
        int64s(&rows, |(_, is_reference)| is_reference.then_some(0)),
        texts(&rows, |(_, is_reference)| Some(if *is_reference { "reference" } else { "none" })),
    ];
    import.writer.table(Table::Hosts, None).write(move || Ok(columns))
}
