//! What the names of fields mean, and the columns that they become.

use rustc_hash::FxHashSet;

use crate::class::scopes::{EVENT_HEADER, PACKET_CONTEXT, PACKET_HEADER};
use crate::class::{Members, Role, Version};

/// Where a field is: its path as written, and the name of its column.
pub struct Place {
    pub path: String,
    pub column: String,
}

/// The role that CTF 1.8 gives to a field of this name.
pub fn role_by_name(scope: &str, column: &str, is_clock: bool) -> Option<Role> {
    let innermost = column.rsplit('.').next();
    Some(match (scope, column) {
        (PACKET_HEADER, "magic") => Role::Magic,
        (PACKET_HEADER, "stream_id") => Role::StreamClass,
        (PACKET_HEADER, "stream_instance_id") => Role::StreamInstance,
        (PACKET_CONTEXT, "packet_size") => Role::PacketSize,
        (PACKET_CONTEXT, "content_size") => Role::ContentSize,
        (PACKET_CONTEXT, "timestamp_begin") => Role::Timestamp,
        (PACKET_CONTEXT, "timestamp_end") => Role::PacketEnd,
        (PACKET_CONTEXT, "packet_seq_num") => Role::Sequence,
        (PACKET_CONTEXT, "events_discarded") => Role::Discarded,
        (EVENT_HEADER, _) if innermost == Some("id") => Role::EventClass,
        (EVENT_HEADER, _) if innermost == Some("timestamp") || is_clock => Role::Timestamp,
        _ => return None,
    })
}

/// CTF 1.8's writers put an underscore before names that could be keywords, but not in every mention.
pub fn spellings(name: &str) -> [String; 3] {
    [name.to_owned(), name.strip_prefix('_').unwrap_or(name).to_owned(), format!("_{name}")]
}

/// A member with no name adds nothing to the name of its column.
pub fn member_places(members: &Members, parent: &Place, version: Version) -> Vec<Place> {
    let written: FxHashSet<&str> = members.iter().map(|(name, _)| name.as_str()).collect();
    let place = |(name, _): &(String, _)| {
        let bare = name
            .strip_prefix('_')
            .filter(|bare| version == Version::One && !written.contains(bare));
        let bare = bare.unwrap_or(name);
        let dot = if parent.column.is_empty() || bare.is_empty() { "" } else { "." };
        Place {
            path: format!("{}.{name}", parent.path),
            column: format!("{}{dot}{bare}", parent.column),
        }
    };
    members.iter().map(place).collect()
}
