//! LTTng, through its command.

use std::fmt;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::steps::{Plan, Service, Step, command, words};
use super::symbols::Needs;
use super::{Settings, is_abandoned, is_root, own_name, require_program};

/// Their stacks show where a thread waits, and at each tick where it runs.
const WITH_STACKS: &str = "sched_switch,timer_hrtimer_expire_entry";
const OTHERS: &str = "sched_wak*,sched_process_*,sched_migrate_task,irq_*,x86_irq_vectors_*_entry,x86_irq_vectors_*_exit,timer_hrtimer_expire_exit,block_rq_*,net_dev_queue,net_if_receive_skb,lttng_statedump_*";
const USER: &str =
    "jaeger_ust:*,opentelemetry:*,lttng_ust_cyg_profile:*,lttng_ust_statedump:*,lttng_ust_lib:*";
const SUBBUFFERS: usize = 16;

fn lttng(arguments: &str) -> Vec<String> {
    words(&format!("lttng --no-sessiond {arguments}"))
}

/// What `lttng list` prints, if a daemon answers.
fn sessions() -> Option<String> {
    let output = command(&lttng("list")).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn plan(settings: &Settings) -> Result<Plan, String> {
    require_program("lttng", "lttng-tools, and needs lttng-modules")?;
    let (mut plan, name) = (Plan::default(), own_name());
    plan.symbols = Some(Needs::Files);
    match sessions() {
        Some(list) => {
            let abandoned = list.split_whitespace().filter(|word| is_abandoned(word));
            abandoned
                .for_each(|name| plan.add(Step::Run(lttng(&format!("destroy {name}"))).optional()));
        }
        None if is_root() => plan.add_service(Daemon(None)),
        None => {
            return Err("it needs root, or the group `tracing` and a running lttng-sessiond".into());
        }
    }
    let mut create =
        lttng(&format!("create {name} {}", if settings.is_ring { "--snapshot" } else { "" }));
    create.push(format!("--output={}", settings.directory.join("lttng").display()));
    plan.add_undone(Step::Run(create), Step::Run(lttng(&format!("destroy {name}"))));

    let in_session = |arguments: String| Step::Run(lttng(&format!("{arguments} --session={name}")));
    let size =
        format!("--subbuf-size={}k --num-subbuf={SUBBUFFERS}", settings.buffer_kib / SUBBUFFERS);
    plan.add(in_session(format!("enable-channel -k stacks {size}")));
    plan.add(in_session("add-context -k -c stacks -t callstack-user".into()).optional());
    plan.add(in_session(format!("enable-event -k -c stacks {WITH_STACKS}")));
    plan.add(in_session(format!("enable-channel -k kernel {size}")));
    plan.add(in_session(format!("enable-event -k -c kernel {OTHERS}")));
    plan.add(in_session("enable-event -k -c kernel --syscall -a".into()));
    plan.add(in_session(format!("enable-channel -u user {size}")).optional());
    plan.add(in_session("add-context -u -c user -t vpid -t vtid -t procname".into()).optional());
    plan.add(in_session(format!("enable-event -u -c user {USER}")).optional());
    let [start, stop] = ["start", "stop"].map(|verb| Step::Run(lttng(&format!("{verb} {name}"))));
    plan.add_undone(start, stop);
    if settings.is_ring {
        // The state dump of the start is overwritten by then.
        plan.add_ending(in_session("snapshot record".into()));
        plan.add_ending(in_session("regenerate statedump".into()).optional());
    }
    Ok(plan)
}

/// Ours, so that it can be ended. It unloads its kernel modules then.
struct Daemon(Option<Child>);

impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("lttng-sessiond")
    }
}

impl Service for Daemon {
    fn start(&mut self) -> Result<(), String> {
        let child =
            command(&[self.to_string()]).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let child =
            self.0.insert(child.map_err(|cause| format!("cannot run lttng-sessiond: {cause}"))?);
        for _ in 0..600 {
            match child.try_wait() {
                Ok(None) if sessions().is_some() => return Ok(()),
                Ok(None) => std::thread::sleep(Duration::from_millis(100)),
                _ => break,
            }
        }
        self.stop().and(Err("lttng-sessiond did not start".into()))
    }

    fn stop(&mut self) -> Result<(), String> {
        let Some(mut child) = self.0.take() else { return Ok(()) };
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&child), Signal::TERM);
        }
        child.wait().map(drop).map_err(|cause| cause.to_string())
    }
}
