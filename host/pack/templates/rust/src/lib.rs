use plane::{Result, call};

/// Greets someone.
#[plane::node(entry)]
fn greet(
    /// Who to greet.
    #[plane(default = "World")]
    name: String,
) -> Result<String> {
    call(compose, name)
}

/// Writes the greeting, in a sandbox of its own.
#[plane::node]
fn compose(name: String) -> String {
    format!("Hello, {name}!")
}
