//! The shell, in a pseudo-terminal.

use rexpect::session::{PtySession, spawn_command};

use crate::support::{Sandbox, fixture};

fn start(sandbox: &Sandbox) -> PtySession {
    let mut shell =
        spawn_command(sandbox.command(&[&fixture("hostile.otlp.jsonl")]), Some(60_000)).unwrap();
    shell.exp_string("hostile (0 events and 4 spans on node)").unwrap();
    shell
}

/// Types a line at a prompt, and waits for the answer. Returns what came before it.
fn enter(shell: &mut PtySession, prompt: &str, line: &str, answer: &str) -> String {
    shell.exp_string(prompt).unwrap();
    shell.send_line(line).unwrap();
    shell.exp_string(answer).unwrap()
}

#[test]
fn statements_commands_and_errors_keep_the_prompt() {
    let sandbox = Sandbox::new();
    let mut shell = start(&sandbox);
    enter(&mut shell, "tracefusion> ", "SELECT sum(duration_ns) * 7 AS product -- ;", "-- ;");
    enter(&mut shell, "... ", "FROM spans;", "70000");
    enter(&mut shell, "tracefusion> ", "FROM nowhere;", "error: table");
    enter(&mut shell, "tracefusion> ", ".schema spans", "no child covers");
    enter(&mut shell, "tracefusion> ", ".help flame_diff", "self_delta_ns");
    enter(&mut shell, "tracefusion> ", "FROM range(1000);", "200 of 1000 rows");
    enter(&mut shell, "tracefusion> ", ".mode csv", "csv");
    enter(&mut shell, "tracefusion> ", "SELECT name FROM spans;", "\\u{1b}[31mred");
    shell.exp_string("tracefusion> ").unwrap();
    shell.send_control('d').unwrap();
    shell.exp_eof().unwrap();

    // The up arrow recalls the last session's last statement.
    let mut shell = start(&sandbox);
    enter(&mut shell, "tracefusion> ", "\x1b[A", "=1+1");
    enter(&mut shell, "tracefusion> ", ".quit", "quit");
    shell.exp_eof().unwrap();
}

#[test]
fn control_c_cancels_a_query() {
    let sandbox = Sandbox::new();
    let mut shell = start(&sandbox);
    enter(
        &mut shell,
        "tracefusion> ",
        "SELECT 6 * 7 AS a; SELECT sum(value % 7) FROM range(1000000000000);",
        "42",
    );
    shell.send_control('c').unwrap();
    shell.exp_string("cancelled").unwrap();
    enter(&mut shell, "tracefusion> ", "SELECT 11 * 11;", "121");
}
