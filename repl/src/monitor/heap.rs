//! The heap of a native command, as the preloaded `heap.c` counts it.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/heap.so"));

/// A directory with the library, and with a file of counts for each process.
pub struct Preload(TempDir);

impl Preload {
    pub fn new() -> io::Result<Self> {
        // A server that changes its user must still be able to load the library.
        let preload =
            Self(tempfile::Builder::new().permissions(Permissions::from_mode(0o711)).tempdir()?);
        fs::write(preload.library(), LIBRARY).map(|()| preload)
    }

    fn library(&self) -> PathBuf {
        self.0.path().join("heap.so")
    }

    pub fn variables(&self) -> [(&'static str, OsString); 2] {
        let mut libraries = self.library().into_os_string();
        libraries
            .extend(std::env::var_os("LD_PRELOAD").into_iter().flat_map(|own| [":".into(), own]));
        [("LD_PRELOAD", libraries), ("TRACEFUSION_HEAP", self.0.path().into())]
    }

    pub fn used_bytes(&self, pid: i32) -> Option<u64> {
        // After an `exec` of a program that cannot be counted, the file is left as it was.
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
        maps.find(&format!("{}/{pid}\n", self.0.path().file_name()?.display()))?;
        let counts =
            fs::read(self.0.path().join(pid.to_string())).ok().filter(|it| !it.is_empty())?;
        let counts = counts.as_chunks().0.iter().map(|count| i64::from_ne_bytes(*count));
        counts.fold(0, i64::wrapping_add).try_into().ok()
    }

    pub fn forget_ended(&self) {
        for file in fs::read_dir(self.0.path()).into_iter().flatten().flatten() {
            let pid = file.file_name().to_str().and_then(|name| name.parse().ok());
            if pid.is_some_and(|pid| procfs::process::Process::new(pid).is_err()) {
                let _ = fs::remove_file(file.path());
            }
        }
    }
}
