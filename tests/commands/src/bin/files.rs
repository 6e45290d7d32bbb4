//! Takes each argument as a file operation with its words, and prints a line for each: what it
//! gave, or the kind of its error.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    time::Duration,
};

const BUFFER: usize = 64 << 10;

fn number(text: &str) -> usize {
    text.parse().unwrap()
}

/// The size of a file and the sum of its bytes.
fn sum(path: &str, buffer: &mut [u8]) -> io::Result<(usize, u64)> {
    let (mut file, mut size, mut sum) = (File::open(path)?, 0, 0);
    while let length @ 1.. = file.read(buffer)? {
        size += length;
        sum += buffer[..length].iter().map(|byte| u64::from(*byte)).sum::<u64>();
    }
    Ok((size, sum))
}

/// Writes `count` pieces of `size` bytes, no two alike.
fn fill(path: &str, count: usize, size: usize) -> io::Result<()> {
    let (mut file, mut piece, mut state) = (File::create(path)?, vec![0; size], 1_u64);
    for _ in 0..count {
        for word in piece.chunks_mut(8) {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            word.copy_from_slice(&state.to_be_bytes()[..word.len()]);
        }
        file.write_all(&piece)?;
    }
    Ok(())
}

fn names(path: &str) -> io::Result<Vec<String>> {
    fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

fn perform(words: &[&str]) -> io::Result<String> {
    let mut buffer = vec![0; BUFFER];
    match *words {
        ["read", path] => return fs::read_to_string(path),
        ["size", path] => return Ok(fs::metadata(path)?.len().to_string()),
        ["list", path] => return Ok(names(path)?.join(" ")),
        ["sum", path] => return Ok(format!("{:?}", sum(path, &mut buffer)?)),
        ["sum-each", path] => {
            let sums = names(path)?.into_iter().map(|name| Ok(sum(&format!("{path}/{name}"), &mut buffer)?.1));
            return Ok(sums.sum::<io::Result<u64>>()?.to_string());
        }
        ["write", path, text] => fs::write(path, text)?,
        ["append", path, text] => File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())?,
        ["truncate", path] => File::options().write(true).open(path)?.set_len(0)?,
        ["fill", path, count, size] => fill(path, number(count), number(size))?,
        ["scatter", path, count] => {
            (0..number(count)).try_for_each(|index| fs::write(format!("{path}/{index}"), index.to_string()))?;
        }
        ["use-removed", path, gate] => {
            let mut file = File::options().read(true).write(true).open(path)?;
            while !fs::exists(gate)? {
                std::thread::sleep(Duration::from_millis(20));
            }
            fs::remove_file(path)?;
            file.seek(SeekFrom::End(0))?;
            file.write_all(b"-more")?;
            file.rewind()?;
            return io::read_to_string(file);
        }
        ["copy", from, to] => drop(fs::copy(from, to)?),
        ["rename", from, to] => fs::rename(from, to)?,
        ["link", from, to] => fs::hard_link(from, to)?,
        ["remove", path] => fs::remove_file(path)?,
        ["remove-all", path] => fs::remove_dir_all(path)?,
        ["mkdir", path] => fs::create_dir_all(path)?,
        _ => panic!("no such operation: {words:?}"),
    }
    Ok("ok".into())
}

fn main() {
    for operation in std::env::args().skip(1) {
        let outcome = perform(&operation.split(' ').collect::<Vec<_>>());
        println!("{}", outcome.unwrap_or_else(|error| format!("{:?}", error.kind())));
    }
}
