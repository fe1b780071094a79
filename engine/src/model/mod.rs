//! What a host's records, in order of time, add up to: thread states, calls and spans.

mod calls;
mod intervals;
pub mod kernel;
mod user_threads;

use std::sync::Arc;

use tracefusion_udfs::schema::Tid;
use tracefusion_udfs::{Period, Periods};

use crate::error::Result;
use crate::import::Import;
use crate::record::{Action, Cpu, Enabled, Origin, Record, UserAction};
use crate::spans::{HostEvidence, Marks};
use crate::symbols::AddressSpaces;
use calls::Calls;
use intervals::StateTable;
use kernel::Kernel;
use user_threads::UserThreads;

pub struct HostModel<'a> {
    import: &'a Import,
    host: Arc<str>,
    kernel: Kernel,
    states: StateTable,
    user_threads: UserThreads,
    calls: Calls,
    address_spaces: AddressSpaces<'a>,
    marks: Marks,
    user_losses: Periods,
    now: i64,
}

impl<'a> HostModel<'a> {
    /// `first_threads` are those on their CPUs when the kernel trace begins.
    pub fn new(
        import: &'a Import,
        host: Arc<str>,
        enabled: Enabled,
        first_threads: Vec<(Cpu, Tid)>,
    ) -> Self {
        Self {
            import,
            kernel: Kernel::new(enabled, first_threads),
            states: StateTable::new(import, &host),
            user_threads: UserThreads::default(),
            calls: Calls::new(import, &host),
            address_spaces: AddressSpaces::new(&import.binaries, import.names.clone()),
            marks: Marks::default(),
            user_losses: Periods::default(),
            now: Period::POSSIBLE.start,
            host,
        }
    }

    /// Returns the kernel's id of the thread that the event happened on.
    #[inline]
    pub fn apply(&mut self, record: Record<'_>) -> Option<Tid> {
        // A clock that steps back must not make an interval negative.
        self.now = record.ts.clamp(self.now, Period::POSSIBLE.end);
        let Record { cpu, origin, action, .. } = record;
        match (origin, action) {
            (Origin::Kernel(_), Action::Lost { until }) => {
                self.kernel.lose(cpu, Period::new(self.now, *until));
                None
            }
            (Origin::Kernel(tid), Action::Kernel(action)) => {
                self.kernel.apply(self.now, cpu, tid, Some(action))
            }
            (Origin::Kernel(tid), _) => self.kernel.apply(self.now, cpu, tid, None),
            (Origin::User(_), Action::Lost { until }) => {
                let loss = Period::new(self.now, (*until).max(self.now.saturating_add(1)));
                self.user_losses.push(loss);
                self.calls.lose(cpu, loss);
                None
            }
            (Origin::User(ids), _) => {
                let tid =
                    self.user_threads.resolve(ids, cpu.and_then(|cpu| self.kernel.running_on(cpu)));
                if let Action::User(action) = action {
                    let process = ids.pid.or_else(|| self.kernel.threads().pid(tid?, self.now));
                    self.apply_user(action, cpu, process, tid);
                }
                tid
            }
        }
    }

    fn apply_user(
        &mut self,
        action: &UserAction,
        cpu: Option<Cpu>,
        process: Option<Tid>,
        tid: Option<Tid>,
    ) {
        let now = self.now;
        match action {
            UserAction::Call { address } => self.calls.enter(now, cpu, tid, process, *address),
            UserAction::Return { address } => self.calls.leave(now, cpu, tid, process, *address),
            UserAction::SpanStart(start) => self.marks.start(now, process, tid, **start),
            UserAction::SpanEnd(key) => self.marks.end(now, tid, *key),
            UserAction::Mapped(mapping) => {
                self.address_spaces.map(now, process, (**mapping).clone())
            }
            UserAction::BuildId { base, id } => {
                self.address_spaces.identify(process, *base, Arc::clone(id))
            }
        }
    }

    /// Hands finished rows to the store. Call it often enough to keep memory bounded.
    pub fn flush(&mut self) -> Result<()> {
        self.states.take_from(&mut self.kernel, self.now)?;
        self.calls.flush(&mut self.address_spaces, self.now)
    }

    pub fn finish(mut self) -> Result<HostEvidence> {
        let traced = self.kernel.finish();
        self.states.take_from(&mut self.kernel, self.now)?;
        let presence = self.states.finish(&self.kernel, self.import)?;
        self.calls.finish(&self.kernel, &mut self.address_spaces, self.now, self.import)?;
        self.address_spaces.report(&self.import.diagnostics);
        let threads = self.kernel.into_threads();
        let spans = self.marks.into_spans(
            &self.host,
            &threads,
            &self.user_losses,
            self.now,
            &self.import.names,
        );
        Ok(HostEvidence { host: self.host, traced, threads, presence, spans })
    }
}
