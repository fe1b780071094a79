//! `monitor`, on real processes.

use std::process::Command;

use crate::support::servers::Process;
use crate::support::{Sandbox, fixture};

fn peak_mb(sandbox: &Sandbox, name: &str) -> f64 {
    let sql = format!("SELECT coalesce(max(value) / 1e6, -1) FROM counters WHERE name = '{name}'");
    sandbox.rows(&["counters.csv"], &sql)[0].parse().unwrap()
}

#[test]
fn a_command_is_measured_with_its_children_and_its_heap() {
    let sandbox = Sandbox::new();
    let compiled = Command::new("cc")
        .args(["-fno-builtin", &fixture("hoarder.c"), "-o"])
        .arg(sandbox.path("hoarder"))
        .status();
    assert!(compiled.unwrap().success());
    assert_eq!(sandbox.run(&["monitor", "--every", "50ms", "--", "./hoarder"]).code, Some(7));
    assert!((20.0..20.1).contains(&peak_mb(&sandbox, "heap_used_bytes")));
    assert!((9.0..15.0).contains(&peak_mb(&sandbox, "rss_anon_bytes")));
    assert_eq!(peak_mb(&sandbox, "threads"), 2e-6);
}

#[test]
fn a_running_process_is_left_running_and_a_file_is_continued() {
    let sandbox = Sandbox::new();
    let mut sleeper = Process(Command::new("sleep").arg("600").spawn().unwrap());
    let pid = sleeper.0.id().to_string();
    for _ in 0..2 {
        sandbox.succeed(&["monitor", "--pid", &pid, "--duration", "300ms"]);
    }
    assert!(sleeper.0.try_wait().unwrap().is_none());
    assert_eq!(sandbox.read("counters.csv").matches("timestamp").count(), 1);
    assert_eq!(sandbox.rows(&["counters.csv"], "SELECT DISTINCT pid FROM counters"), [&*pid]);
    assert_eq!(peak_mb(&sandbox, "heap_used_bytes"), -1.0);

    sandbox.write("notes", "mine\n");
    sandbox.fail(&["monitor", "--pid", &pid, "-o", "notes"], 1, "holds something else");
    assert_eq!(sandbox.read("notes"), "mine\n");
    sandbox.fail(&["monitor", "--pid", "2147483647"], 1, "there is no process");
    sandbox.fail(&["monitor", "--", "./absent"], 1, "cannot run ./absent");
    sandbox.succeed(&["monitor", "--duration", "100ms", "--", "/bin/sleep", "600"]);
}

#[test]
#[ignore = "needs a JDK"]
fn the_heap_of_a_jvm_is_what_it_reports_itself() {
    let mut sandbox = Sandbox::new();
    sandbox.variables.insert("PATH", std::env::var("PATH").unwrap());
    let main = "var kept = new byte[200_000_000]; Thread.sleep(2000); var it = Runtime.getRuntime(); System.out.print(it.totalMemory() - it.freeMemory() + kept[0]);";
    sandbox.write(
        "A.java",
        format!("class A {{ public static void main(String[] a) throws Exception {{ {main} }} }}"),
    );
    let own: f64 =
        sandbox.succeed(&["monitor", "--", "java", "-Xmx1g", "A.java"]).stdout.parse().unwrap();
    assert!((peak_mb(&sandbox, "heap_used_bytes") - own / 1e6).abs() < 10.0);
}
