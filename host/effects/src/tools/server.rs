//! An MCP server as the operator describes it.
//!
//! Invariant: it holds references to secrets and never their values, so it is safe to show.

use std::path::{Path, PathBuf};

use plane_graph::{
    Failure,
    grants::{Access, EnvGrant, Grants, SecretGrant},
};
use url::Url;

use crate::SecretValue;

/// An argument that ends so is code that the server runs.
const SCRIPTS: [&str; 8] = ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "jar"];

#[derive(Clone, Debug, PartialEq)]
pub struct ToolServer {
    pub name: String,
    pub address: Address,
    /// A program's variables, or the headers for a URL.
    pub settings: Vec<(String, Template)>,
    /// It is sent `initialize` without first being asked which versions it speaks.
    pub needs_handshake: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Program { command: PathBuf, args: Vec<String>, directory: PathBuf },
    Url(Url, Box<OAuth>),
}

/// What a login cannot discover.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OAuth {
    pub issuer: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<Template>,
    pub scopes: Vec<String>,
    /// Of the loopback address that the browser comes back to. With 0, any that is free.
    pub port: u16,
}

/// Text in which `${NAME}`, `${file:PATH}` and `${cmd:PROGRAM}` stand for secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    /// Each with the text before it.
    secrets: Vec<(String, SecretGrant)>,
    end: String,
}

impl Template {
    /// `key` is the variable or header that it is the value of. Paths start at `directory`.
    pub fn parse(key: &str, text: &str, directory: &Path) -> Result<Self, Failure> {
        const FORMS: &str = "write `${NAME}` for a variable, `${file:PATH}` or `${cmd:PROGRAM}`";
        // A server's secret is bound to no host that a guest could reach.
        const NOWHERE: &str = "tools.invalid";
        let key = format!("_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let key = key.strip_prefix('_').filter(|key| key.starts_with(char::is_alphabetic)).unwrap_or(&key);
        let (mut secrets, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let unreadable = || Failure::invalid("its `${` starts no reference to a secret").hint(FORMS);
            let (reference, after) = after.split_once('}').ok_or_else(unreadable)?;
            let named = if reference.contains(':') { format!("{key}={reference}") } else { reference.into() };
            let secret = SecretGrant::parse(&format!("{named}@{NOWHERE}"), directory).map_err(|_| unreadable())?;
            secrets.push((before.into(), secret));
            rest = after;
        }
        if secrets.is_empty() && !text.is_empty() && EnvGrant::parse(&format!("{key}={text}"), |_| None).is_err() {
            return Err(Failure::invalid("it looks like a credential, which does not belong in this file").hint(FORMS));
        }
        Ok(Self { secrets, end: rest.into() })
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &SecretGrant> {
        self.secrets.iter().map(|(_, secret)| secret)
    }

    /// Takes one of `values` for each of its secrets.
    pub(super) fn fill<'a>(&self, values: &mut impl Iterator<Item = &'a SecretValue>) -> String {
        let parts = self.secrets.iter().zip(values).flat_map(|((before, _), value)| [before, value.text()]);
        parts.chain([self.end.as_str()]).collect()
    }
}

impl ToolServer {
    /// In the order of its settings.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretGrant> {
        self.settings.iter().flat_map(|(_, template)| template.secrets())
    }

    /// Refuses grants under which a guest could read its secrets, or start it and rewrite it.
    pub(super) fn check_exposure(&self, grants: &Grants) -> Result<(), Failure> {
        let secrets = self.secrets().cloned().collect();
        Grants { files: grants.files.clone(), secrets, ..Grants::default() }.check_exposure()?;
        let (Address::Program { command, args, directory }, true) = (&self.address, self.is_granted(grants)) else {
            return Ok(());
        };
        let scripts = args.iter().map(|arg| directory.join(arg));
        let scripts = scripts.filter(|path| SCRIPTS.iter().any(|it| path.extension().is_some_and(|end| end == *it)));
        for code in scripts.chain(command.is_absolute().then(|| command.clone())) {
            if let Some(grant) = grants.files.iter().find(|it| it.access == Access::Write && it.exposes(&code)) {
                let (name, code) = (&self.name, code.display());
                let message = format!("`{grant}` would let the plugin rewrite {code}, which the server `{name}` runs");
                return Err(Failure::invalid(message).hint("move the server out of what is granted"));
            }
        }
        Ok(())
    }

    /// Its URL, unless it is a program or the operator gives it an `Authorization` header.
    pub fn login_address(&self) -> Option<(&Url, &OAuth)> {
        let has_header = self.settings.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        match &self.address {
            Address::Url(url, oauth) if !has_header => Some((url, oauth)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(key: &str, text: &str) -> Result<Template, Failure> {
        Template::parse(key, text, Path::new("/home"))
    }

    #[test]
    fn references_are_filled_in_order() {
        let template = parse("X-Key", "a ${ONE}:${file:two}${cmd:echo a@b} z").unwrap();
        let references = Vec::from_iter(template.secrets().map(SecretGrant::reference));
        assert_eq!(references, ["ONE", "X_Key=file:/home/two", "X_Key=cmd:echo a@b"]);
        let values = ["1111", "2222", "3333"].map(|value| SecretValue::new(value.as_bytes()).unwrap());
        assert_eq!(template.fill(&mut values.iter()), "a 1111:22223333 z");
    }

    #[test]
    fn a_pasted_credential_is_refused_without_being_repeated() {
        for (key, text) in [("Authorization", "hunter22"), ("X-Api-Key", "hunter22"), ("A", "Bearer hunter22")] {
            assert!(!format!("{:?}", parse(key, text).unwrap_err()).contains("hunter22"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_reference_is_passed_on_as_text(key in "\\PC{0,4}", text in "(\\$\\{|\\}|file:|cmd:|[A=@; é]){0,8}") {
            if let Ok(template) = parse(&key, &text) {
                let value = SecretValue::new(b"value").unwrap();
                prop_assert!(!template.fill(&mut std::iter::repeat(&value)).contains("${"), "{text}");
            }
        }
    }
}
