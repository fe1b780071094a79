//! The saved queries that are built in.

use std::fs::File;
use std::path::Path;

use crate::error::{Error, Result};
use crate::script;

pub const RECIPES: &[(&str, &str)] =
    &[("slow_vs_fast", include_str!("../../queries/slow_vs_fast.sql"))];

/// The text of a file or, where there is none, of the recipe with that name.
pub fn read(name: &Path) -> Result<String> {
    let recipe = RECIPES.iter().find(|(recipe, _)| {
        name == Path::new(recipe) || name == Path::new(recipe).with_extension("sql")
    });
    match recipe {
        Some((_, text)) if !name.is_file() => Ok((*text).to_owned()),
        _ if !name.exists() => {
            let names: Vec<_> = RECIPES.iter().map(|(name, _)| *name).collect();
            Err(Error::Message(format!(
                "{} is neither a file nor a recipe; the recipes are: {}",
                name.display(),
                names.join(", ")
            )))
        }
        _ => File::open(name)
            .and_then(script::read)
            .map_err(|cause| Error::reading(name.display(), cause)),
    }
}

/// The first line of a recipe's header comment.
pub fn purpose(recipe: &str) -> &str {
    recipe.lines().next().unwrap_or_default().trim_start_matches("-- ")
}
