use crate::support::{TestHome, guest};

#[test]
fn an_output_replaces_neither_the_store_nor_its_input() {
    let home = TestHome::new();
    home.run(&[guest("hello")]);
    home.plane(&["export", "last", "-o", "e.plane"]).ok();
    home.plane(&["export", "last", "--format", "otlp", "-o", "../home/plane.db"]).exits(1).says("inside plane's home");
    home.plane(&["export", "e.plane", "--format", "otlp", "-o", "./e.plane"]).exits(1).says("this command's input");
    home.plane(&["verify"]).ok();
    home.plane(&["verify", "e.plane"]).ok();
}
