//! `explain_diff` and `suspects`

use datafusion::common::Result;

use super::Batches;
use super::comparison::{Comparison, Observed};
use super::output::{Output, Q_VALUE, Shape, flags, floats, int64s, rank, stacks, texts};
use crate::analysis::causes::{self, Explanation, Finding, Ledger, Method, Page, Setting, Suspect};
use crate::analysis::contexts::{Context, Contexts};
use crate::analysis::statistics::Share;
use crate::load::{Needs, Resources, Window};
use crate::schema::Column;
use crate::schema::Type::{Bool, Float, Int64, Text, TextList};

pub struct Explained {
    contexts: Contexts,
    observed: Observed,
    gap: f64,
    unknown_share: f64,
}

pub const CAUSES: &[Output<Explained, (i64, Finding)>] = &[
    rank(),
    Output(
        Column::optional(
            "cause",
            Text,
            "`cpu`, `syscall`, `interrupt`, `lock`, `sleep`, `preemption`, `throttled`, `disk`, `network`, `thread`, `span`, `mix`, `other` or `unknown`.",
        ),
        |_, rows| texts(rows, |(_, row)| Some(row.cause.name())),
    ),
    Output(
        Column::optional(
            "change",
            Text,
            "`slower`, `more_often`, `new`, `less_parallel` or `faster`; null for `mix` and `other`.",
        ),
        |_, rows| texts(rows, |(_, row)| Some(row.description.change?.name())),
    ),
    Output(Column::optional("service", Text, "The service of `span_name`."), |_, rows| {
        texts(rows, |(_, row)| row.description.service.as_deref())
    }),
    Output(
        Column::optional(
            "span_name",
            Text,
            "The deepest span that holds 80 % of it; for the network, the span called.",
        ),
        |_, rows| texts(rows, |(_, row)| row.description.span_name.as_deref()),
    ),
    Output(
        Column::optional("host", Text, "The blamed thread's host, else the request's own."),
        |_, rows| texts(rows, |(_, row)| row.description.host.as_deref()),
    ),
    Output(
        Column::optional(
            "blamed_thread",
            Text,
            "The first thread waited for that is not the request's own, without a pool number.",
        ),
        |_, rows| texts(rows, |(_, row)| row.description.blamed_thread.as_deref()),
    ),
    Output(Column::optional("blamed_process", Text, "The name of its process."), |_, rows| {
        texts(rows, |(_, row)| row.description.blamed_process.as_deref())
    }),
    Output(
        Column::optional(
            "function",
            Text,
            "The deepest function that holds 80 % of it: the blamed thread's, else the request's own.",
        ),
        |_, rows| texts(rows, |(_, row)| row.description.function.as_deref()),
    ),
    Output(
        Column::optional("baseline_ns", Float, "Its mean time per execution in the baseline."),
        |_, rows| floats(rows, |(_, row)| Some(row.contrast.baseline)),
    ),
    Output(Column::optional("target_ns", Float, "The same in the target."), |_, rows| {
        floats(rows, |(_, row)| Some(row.contrast.target))
    }),
    Output(
        Column::optional(
            "delta_ns",
            Float,
            "`target_ns - baseline_ns`. These sum to the gap in mean duration.",
        ),
        |_, rows| floats(rows, |(_, row)| Some(row.contrast.delta())),
    ),
    Output(
        Column::optional(
            "share",
            Float,
            "`delta_ns` over the gap. It can pass 1 where something else got faster.",
        ),
        |all, rows| {
            floats(rows, |(_, row)| (all.gap != 0.0).then(|| row.contrast.delta() / all.gap))
        },
    ),
    Output(Q_VALUE, |_, rows| floats(rows, |(_, row)| row.q_value)),
    Output(
        Column::optional(
            "significant",
            Bool,
            "Its `q_value` is below 0.05 and it changes the mean by 1 %. With `split => true`, it must double and add 10 %.",
        ),
        |_, rows| flags(rows, |(_, row)| Some(row.is_significant)),
    ),
    Output(
        Column::optional("example_trace_id", Text, "The trace of an execution that shows it well."),
        |all, rows| texts(rows, |(_, row)| all.observed.keys.trace_id(row.example?)),
    ),
    Output(Column::optional("example_execution_id", Text, "That execution."), |all, rows| {
        texts(rows, |(_, row)| Some(all.observed.keys.execution_id(row.example?)))
    }),
    Output(
        Column::optional("stack", TextList, "The context in which it changed most."),
        |all, rows| {
            stacks(&all.contexts, rows, |(_, row)| row.description.stack.unwrap_or(Context::EMPTY))
        },
    ),
    Output(Column::optional("summary", Text, "All that, as one sentence."), |_, rows| {
        texts(rows, |(_, row)| Some(&row.summary))
    }),
    Output(Column::optional("example_recording", Text, "The example's recording."), |all, rows| {
        texts(rows, |(_, row)| {
            Some(
                &all.observed.recordings
                    [all.observed.design.members[row.example?].recording as usize],
            )
        })
    }),
    Output(
        Column::optional("own_function", Text, "The request's own function, by the same rule."),
        |_, rows| texts(rows, |(_, row)| row.description.own_function.as_deref()),
    ),
    Output(
        Column::optional(
            "delta_low_ns",
            Float,
            "The lower end of the 95 % confidence interval of `delta_ns`.",
        ),
        |_, rows| floats(rows, |(_, row)| Some(row.contrast.interval?[0])),
    ),
    Output(Column::optional("delta_high_ns", Float, "Its upper end."), |_, rows| {
        floats(rows, |(_, row)| Some(row.contrast.interval?[1]))
    }),
    Output(
        Column::optional(
            "baseline_count",
            Int64,
            "The executions in the baseline; the same in every row.",
        ),
        |all, rows| int64s(rows, |_| Some(all.observed.design.sizes[0] as i64)),
    ),
    Output(Column::optional("target_count", Int64, "Those in the target."), |all, rows| {
        int64s(rows, |_| Some(all.observed.design.sizes[1] as i64))
    }),
    Output(
        Column::optional("unknown_share", Float, "How much of both groups' time is `unknown`."),
        |all, rows| floats(rows, |_| Some(all.unknown_share)),
    ),
];

pub const SUSPECTS: &[Output<(), (i64, Suspect)>] = &[
    rank(),
    Output(Column::optional("service", Text, "The service."), |_, rows| {
        texts(rows, |(_, row)| Some(&row.service))
    }),
    Output(Column::optional("span_name", Text, "Its most suspect operation."), |_, rows| {
        texts(rows, |(_, row)| Some(&row.span_name))
    }),
    Output(
        Column::optional(
            "score",
            Float,
            "The nanoseconds that it added to the critical path of each request that touches it, or with `method => 'spectrum'` a weighted Ochiai score from 0 to 1.",
        ),
        |_, rows| floats(rows, |(_, row)| Some(row.score)),
    ),
];

pub async fn explain(
    comparison: Comparison,
    is_split: bool,
    shape: Shape,
    resources: Resources,
) -> Result<Batches> {
    let (ledger, observed) = keep_ledger(comparison, false, &resources).await?;
    let name = |row| (observed.keys.trace_id(row), observed.keys.execution_id(row));
    let Explanation { findings, gap, unknown_share } =
        causes::explain(&ledger, &observed.design, is_split, &name)?;
    let explained = Explained { contexts: ledger.contexts, observed, gap, unknown_share };
    Ok(shape.ranked(CAUSES, explained, findings))
}

pub async fn suspects(
    comparison: Comparison,
    method: Method,
    shape: Shape,
    resources: Resources,
) -> Result<Batches> {
    let (ledger, observed) =
        keep_ledger(comparison, method == Method::Spectrum, &resources).await?;
    Ok(shape.ranked(SUSPECTS, (), causes::suspects(&ledger, &observed.design, method)?))
}

async fn keep_ledger(
    comparison: Comparison,
    keeps_visits: bool,
    resources: &Resources,
) -> Result<(Ledger, Observed)> {
    let (mut ledger, memory) = (Ledger::new(resources.spill_bytes()), resources.reservation());
    let add = |(page, contexts): (Page, Contexts)| {
        ledger.add(page, &contexts)?;
        memory.try_resize(ledger.bytes())
    };
    let write = move |window, shares, resources| {
        write_page(Page::new(keeps_visits), window, shares, resources)
    };
    let observed = comparison.observe(resources, write, add).await?;
    Ok((ledger, observed))
}

async fn write_page(
    mut page: Page,
    window: Window,
    shares: Vec<Share>,
    resources: Resources,
) -> Result<(Page, Contexts)> {
    let mut kernel = window.load(&resources, Needs::Paths).await?;
    let recording = &window.recording;
    let mut walker = kernel.walker(recording);
    for (execution, share) in window.executions().iter().zip(shares) {
        let segments = walker.walk(execution.subject);
        let setting = Setting {
            forest: &recording.forest,
            directory: &recording.directory,
            timelines: walker.timelines,
            hosts: &recording.hosts,
        };
        page.enter(share, execution.subject, &segments, &setting, walker.contexts);
        tokio::task::consume_budget().await;
    }
    Ok((page, kernel.contexts))
}
