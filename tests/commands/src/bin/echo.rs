//! Prints its arguments, then copies stdin to stdout.

use std::io;

fn main() -> io::Result<()> {
    println!("{}", std::env::args().skip(1).collect::<Vec<_>>().join(" "));
    io::copy(&mut io::stdin(), &mut io::stdout()).map(drop)
}
