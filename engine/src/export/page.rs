//! What the pages that we write share. Each is one file, and may fetch nothing.

use serde::Serialize;

use super::unwritable;
use crate::error::Result;

pub const FLAME_SCRIPT: &str =
    concat!(include_str!("../../web/common.js"), include_str!("../../web/flame.js"));
pub const FLAME_STYLE: &str = include_str!("../../web/flame.css");

/// JSON that can stand in a `<script>`, in HTML and in XML, whatever its texts are.
pub fn data(id: &str, value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value).map_err(unwritable)?;
    let safe = ['<', '>', '&', '\u{fffe}', '\u{ffff}']
        .into_iter()
        .fold(json, |json, c| json.replace(c, &format!("\\u{:04x}", u32::from(c))));
    Ok(format!("<script type=\"application/json\" id=\"{id}\">{safe}</script>\n"))
}

pub fn html(title: &'static str, style: &str, body: &str) -> String {
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
{body}</html>
"#
    )
}

/// Text for an element, in HTML and in XML.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            // XML cannot hold these even as references.
            _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                escaped.extend(c.escape_default())
            }
            _ => escaped.push(c),
        }
    }
    escaped
}
