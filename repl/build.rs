//! Builds the library that `monitor` preloads to count a program's heap.

use std::env;
use std::error::Error;
use std::path::Path;

const SOURCE: &str = "src/monitor/heap.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let mut compile =
        cc::Build::new().opt_level(2).debug(false).pic(true).try_get_compiler()?.to_command();
    compile.args(["-shared", "-fno-builtin", SOURCE, "-ldl", "-pthread", "-o"]);
    match compile.arg(Path::new(&env::var("OUT_DIR")?).join("heap.so")).status()?.success() {
        true => Ok(()),
        false => Err(format!("cannot compile {SOURCE}").into()),
    }
}
