//! Finds the mistakes that show only beside a plugin: in its name, its nodes' and its keys'.
//!
//! Invariant: a plugin need not list all its keys, nor the file all plugins. So such a name is
//! refused only if it is a slip away from one that the file does not also have.

use plane_graph::{Failure, description::Description, text::suggest};

use super::{Config, values::Values};

impl Config {
    pub(super) fn check_spelling(&self, name: &str, description: &Description) -> Result<(), Failure> {
        let Some(plugin) = self.plugins.get(name) else {
            let Some((typed, near)) = self.plugins.iter().find(|(typed, _)| is_slip(typed, name)) else {
                return Ok(());
            };
            return Err(Failure::invalid(format!("{}: `plugins.{typed}` is nearly this plugin's name", near.place))
                .hint(format!("did you mean `{name}`? If it is another plugin, add an empty `[plugins.{name}]`")));
        };
        if let Some((typed, node)) = plugin.nodes.iter().find(|(typed, _)| description.node(typed).is_none()) {
            return Err(Failure::invalid(format!("{}: `{name}` has no node `{typed}`", node.place))
                .hint(suggest(typed, description.nodes.iter().map(|node| node.name.as_str()))));
        }
        let bundled = Values::bundled(description.config.as_ref());
        for written in plugin.nodes.values().map(|node| &node.values).chain([&plugin.own.values]) {
            for (typed, value) in written.0.iter().filter(|(typed, _)| !bundled.0.contains_key(*typed)) {
                if let Some(key) = bundled.0.keys().find(|key| is_slip(typed, key) && !written.0.contains_key(*key)) {
                    return Err(Failure::invalid(format!("{}: `{name}` has no setting `{typed}`", value.source))
                        .hint(format!("did you mean `{key}`? If it is another setting, set `{key}` beside it")));
                }
            }
        }
        Ok(())
    }
}

/// Whether two dotted names differ only in letter case, in `-` and `_`, or by a letter in long parts.
fn is_slip(typed: &str, known: &str) -> bool {
    const SHORTEST_WITH_SLIP: usize = 4;
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let digits = |name: &str| String::from_iter(name.matches(|c: char| c.is_ascii_digit()));
    let (typed, known) = (plain(typed), plain(known));
    let is_near = |(typed, known): (&str, &str)| {
        typed == known
            || known.len() >= SHORTEST_WITH_SLIP
                && typed.len().abs_diff(known.len()) <= 1
                && digits(typed) == digits(known)
                && strsim::osa_distance(typed, known) == 1
    };
    typed.split('.').count() == known.split('.').count() && typed.split('.').zip(known.split('.')).all(is_near)
}
