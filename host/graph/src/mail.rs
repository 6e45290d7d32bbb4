//! E-mail, sent through the operator's server. Guests send these as JSON.

use serde::{Deserialize, Serialize};

use crate::text::shorten;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mail {
    /// Bare addresses, each of which must have been granted.
    pub to: Vec<String>,
    pub subject: String,
    pub text: String,
}

impl Mail {
    pub fn describe(&self) -> String {
        format!("mail {}: {}", shorten(&self.to.join(", "), 200), shorten(&self.subject, 100))
    }
}
