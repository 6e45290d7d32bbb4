/// Greets someone.
#[plane::node]
fn hello(
    /// Who to greet.
    #[plane(default = "World", min_len = 1)]
    name: String,
) -> String {
    format!("Hello, {name}!")
}
