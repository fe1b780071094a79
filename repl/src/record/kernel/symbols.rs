//! Gathers what names the addresses in a trace, as files that `import` knows.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use procfs::process::all_processes;

/// A process is looked at this often, since a young one is still loading its libraries.
const LOOKS: u8 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// The kernel's symbols, for a trace that lists each process's files itself.
    Kernel,
    /// Each process's files, and where it has them.
    Files,
}

pub struct Gatherer {
    directory: PathBuf,
    needs: Needs,
    looks: BTreeMap<i32, u8>,
    /// The inode that each name stands for.
    files: BTreeMap<OsString, u64>,
}

impl Gatherer {
    pub fn new(directory: &Path, needs: Needs) -> Self {
        Self {
            directory: directory.join("symbols"),
            needs,
            looks: BTreeMap::new(),
            files: BTreeMap::new(),
        }
    }

    pub fn note_new_processes(&mut self) {
        if self.needs == Needs::Files {
            for pid in all_processes().into_iter().flatten().flatten().map(|process| process.pid) {
                let looks = self.looks.entry(pid).or_default();
                if *looks < LOOKS {
                    *looks += 1;
                    // It may have ended, or be another user's.
                    let _ = self.note_process(pid);
                }
            }
        }
    }

    pub fn note_all_processes(&mut self) {
        self.looks.clear();
        self.note_new_processes();
    }

    fn note_process(&mut self, pid: i32) -> std::io::Result<()> {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
        let code: Vec<_> = maps
            .lines()
            .filter(|line| line.split(' ').nth(1).is_some_and(|it| it.contains('x')))
            .collect();
        if !code.is_empty() {
            fs::create_dir_all(&self.directory)?;
            fs::write(self.directory.join(format!("{pid}.maps")), code.join("\n"))?;
        }
        for path in code.into_iter().filter_map(|line| Some(&line[line.find('/')?..])) {
            let _ = self.note_file(Path::new(path), Path::new(&format!("/proc/{pid}/root{path}")));
        }
        Ok(())
    }

    /// `seen` is the way to the file that the process knows as `path`, which in a container is another.
    fn note_file(&mut self, path: &Path, seen: &Path) -> std::io::Result<()> {
        let (name, file) = (path.file_name().unwrap_or_default(), fs::metadata(seen)?);
        let (kept, is_ours) = (self.directory.join(name), |own: fs::Metadata| {
            (own.dev(), own.ino()) == (file.dev(), file.ino())
        });
        match self.files.get(name) {
            Some(&inode) if inode == file.ino() => Ok(()),
            // Files are matched by name, and no names are better than another file's.
            Some(_) => fs::remove_file(kept),
            None if !file.is_file() => Ok(()),
            None => {
                self.files.insert(name.into(), file.ino());
                if fs::metadata(path).is_ok_and(is_ours) {
                    symlink(path, kept)
                } else {
                    fs::copy(seen, kept).map(drop)
                }
            }
        }
    }

    pub fn finish(self) {
        let _ = fs::create_dir_all(&self.directory);
        if self.needs == Needs::Kernel {
            let _ = fs::read("/proc/kallsyms")
                .and_then(|symbols| fs::write(self.directory.join("kallsyms"), symbols));
        }
        for file in fs::read_dir("/tmp").into_iter().flatten().flatten() {
            let is_map = file
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with("perf-") && name.ends_with(".map"));
            // Anyone can put a link there.
            if is_map && file.file_type().is_ok_and(|kind| kind.is_file()) {
                let _ = fs::copy(file.path(), self.directory.join(file.file_name()));
            }
        }
    }
}
