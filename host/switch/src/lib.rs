//! Moves a team to another model provider, with evidence from the traces that it already has.
