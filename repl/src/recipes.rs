//! Saved queries: those that are built in, and the user's own.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::script;

macro_rules! built_in {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../queries/", $name, ".sql")))),*] };
}

const BUILT_IN: &[(&str, &str)] = &built_in![
    "compare_ranges",
    "compare_recordings",
    "compare_requests",
    "disk_interference",
    "latency_over_time",
    "lock_contention",
    "noisy_neighbours",
    "overview",
    "repeated_calls",
    "service_dependencies",
    "slow_vs_fast",
    "states_per_operation",
    "syscalls_per_operation",
    "trace_quality",
];

pub enum Recipe {
    BuiltIn(&'static str),
    File(PathBuf),
}

impl Recipe {
    pub fn text(&self) -> Result<String> {
        match self {
            Self::BuiltIn(text) => Ok((*text).to_owned()),
            Self::File(path) => File::open(path)
                .and_then(script::read)
                .map_err(|cause| Error::reading(path.display(), cause)),
        }
    }
}

/// By name. One in `./queries` hides one in the user's configuration, which hides a built-in one.
pub fn all() -> BTreeMap<String, Recipe> {
    let directories = dirs::config_dir()
        .map(|config| config.join("tracefusion/queries"))
        .into_iter()
        .chain(["queries".into()]);
    let paths = directories
        .filter_map(|directory| directory.read_dir().ok())
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let files = paths.filter(|path| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
    });
    let own =
        files.filter_map(|path| Some((path.file_stem()?.to_str()?.to_owned(), Recipe::File(path))));
    BUILT_IN
        .iter()
        .map(|&(name, text)| (name.to_owned(), Recipe::BuiltIn(text)))
        .chain(own)
        .collect()
}

/// The text of a file or, where there is none, of the recipe with that name.
pub fn read(name: &Path) -> Result<String> {
    if name.exists() && !name.is_dir() {
        return Recipe::File(name.into()).text();
    }
    let (recipes, name) = (all(), name.to_string_lossy());
    let recipe = recipes.get(name.strip_suffix(".sql").unwrap_or(&name)).ok_or_else(|| {
        let names = Vec::from_iter(recipes.keys().map(String::as_str));
        Error::Message(format!(
            "{name} is neither a file nor a recipe; the recipes are: {}",
            names.join(", ")
        ))
    });
    recipe?.text()
}

/// The lines of the comment at the top. The first is the purpose.
pub fn header(recipe: &str) -> impl Iterator<Item = &str> {
    recipe
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map_while(|line| line.strip_prefix("--"))
        .map(str::trim)
}
