//! Does what its first argument says, mostly without end.

use std::{
    collections::HashSet,
    fs::File,
    hint::black_box,
    io::{self, IsTerminal, Write},
    net::TcpStream,
    time::{Duration, Instant, SystemTime},
};

fn recurse(depth: u64) -> u64 {
    let frame = black_box([depth; 64]);
    if depth == u64::MAX { 0 } else { recurse(depth + 1) + black_box(frame)[0] }
}

/// Prints all that a program can find out about its surroundings.
fn look_around() -> io::Result<()> {
    let began = Instant::now();
    std::thread::sleep(Duration::from_millis(20));
    println!("slept: {}", began.elapsed() >= Duration::from_millis(20));
    println!("terminal: {}", io::stdout().is_terminal());
    println!("variables: {:?}", std::env::vars().collect::<Vec<_>>());
    println!("input: {}", io::read_to_string(io::stdin())?);
    let turns = (0..).take_while(|_| began.elapsed() < Duration::from_millis(50)).count();
    println!("varies: {:?} {turns} {:?}", SystemTime::now(), (0..20).collect::<HashSet<_>>());
    Ok(())
}

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments[0].as_str() {
        "look" => look_around()?,
        "connect" => println!("{:?}", TcpStream::connect(&arguments[1]).map_err(|error| error.kind())),
        "exit" => {
            eprintln!("giving up");
            std::process::exit(arguments[1].parse().unwrap())
        }
        "panic" => panic!("the books do not balance"),
        "sleep" => std::thread::sleep(Duration::from_secs(86_400)),
        "recurse" => println!("{}", recurse(0)),
        "spin" => {
            println!("spinning");
            loop {
                black_box(());
            }
        }
        "allocate" => loop {
            black_box(vec![1_u8; 1 << 20].leak());
        },
        "open" => loop {
            std::mem::forget(File::create("/tmp/file")?);
        },
        "print" => loop {
            println!("{}", "x".repeat(1000));
        },
        "write" => {
            let mut file = File::create(&arguments[1])?;
            loop {
                file.write_all(&[1; 1 << 16])?;
            }
        }
        other => panic!("no such probe: {other}"),
    }
    Ok(())
}
